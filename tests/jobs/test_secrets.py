import sys

import pytest
from django.core.signals import got_request_exception
from django.test import Client
from django.views.debug import ExceptionReporter

from clusters import sealing
from jobs.models.secrets import Secret
from jobs.secrets import vault

VALUE = "hf_" + "q7" * 17


def put(person, name="HF_TOKEN", value=VALUE):
    return person.api.post("/api/v1/secrets", {"name": name, "value": value}, content_type="application/json")


def test_a_secret_is_set_replaced_and_deleted_by_its_owner_alone(alice, bob, staff):
    made = put(alice)
    assert (made.status_code, alice.get("secrets").json()) == (201, [made.json()])
    assert put(alice).json() == made.json() != put(alice, value=VALUE + "2").json()
    assert "HF_TOKEN</code>" in alice.page("/secrets") and "HF_TOKEN" in alice.page("/jobs/new")
    assert VALUE not in made.text + alice.page("/secrets?replace=HF_TOKEN") + repr(list(Secret.objects.values()))

    for other in (bob, staff):
        assert (other.get("secrets").json(), other.api.delete("/api/v1/secrets/HF_TOKEN").status_code) == ([], 404)
        assert "no secret HF_TOKEN" in other.refusal(secrets="HF_TOKEN")
        other.browser.post("/secrets/HF_TOKEN/delete")
    assert "/secret/" not in staff.page("/admin/")
    assert (Client().get("/secrets").status_code, Client().get("/api/v1/secrets").status_code) == (302, 401)
    assert [alice.api.delete("/api/v1/secrets/HF_TOKEN").status_code for _ in range(2)] == [204, 404]


def test_a_paste_does_no_harm(alice):
    for pasted, kept in {
        "token\r\n": "token",
        "\ufeff token \n\n": "token",
        "a key\r\nend\r\n\r\n": "a key\nend\n",
    }.items():
        alice.browser.post("/secrets", {"name": " KEY ", "value": pasted})
        assert vault.read(alice.user.pk, ["KEY"]) == {"KEY": kept}


def test_a_refusal_never_echoes_the_value(alice):
    wrong = [("two words", VALUE), ("PATH", VALUE), ("GPUPORTAL_SEED", VALUE), (f"A={VALUE}", ""), ("A", f"{VALUE}\0")]
    for name, value in [*wrong, ("A", VALUE * 1000), ("A", "abc")]:
        for answer in (put(alice, name, value), alice.browser.post("/secrets", {"name": name, "value": value})):
            assert answer.status_code == 422 and VALUE not in answer.text
    bare = alice.api.post("/api/v1/secrets", VALUE, content_type="application/x-www-form-urlencoded")
    assert bare.status_code == 422 and VALUE not in bare.text + alice.refusal(secrets=VALUE)
    assert not Secret.objects.exists()


def test_an_error_report_leaves_the_value_out(alice, monkeypatch):
    reports = []

    def report(request, **_):
        reports.append(ExceptionReporter(request, *sys.exc_info()).get_traceback_html())

    monkeypatch.setattr(sealing, "_box", None)
    got_request_exception.connect(report)
    for client, path in ((alice.api, "/api/v1/secrets"), (alice.browser, "/secrets")):
        client.raise_request_exception = False
        assert client.post(path, {"name": "A", "value": VALUE}).status_code == 500
    got_request_exception.disconnect(report)
    assert ["q7q7q7q7" in text for text in reports] == [False, False]


def test_a_job_cannot_lose_a_secret_unnoticed(alice, settings):
    put(alice)
    job = alice.submit(secrets="HF_TOKEN")
    alice.api.post(f"/api/v1/jobs/{job.pk}/pause")
    Secret.objects.update(sealed="AAAA")
    assert "cannot be decrypted" in alice.api.post(f"/api/v1/jobs/{job.pk}/resume").text
    vault.delete(alice.user.pk, "HF_TOKEN")
    assert "no secret HF_TOKEN: it was deleted" in alice.api.post(f"/api/v1/jobs/{job.pk}/resume").text
    assert 'value="HF_TOKEN" checked' in alice.page(f"/jobs/{job.pk}/resume")
    assert alice.api.post(f"/api/v1/jobs/{job.pk}/resume", {"secrets": ""}).json()["secrets"] == []


@pytest.mark.parametrize(
    ("fields", "warning"),
    [
        ({"secrets": "HF_TOKEN"}, "All users share this account"),
        ({"secrets": "HF_TOKEN", "variables": "HF_TOKEN=no"}, "The script gets the secret"),
        ({"variables": "WANDB_API_KEY=0123456789"}, "WANDB_API_KEY looks like a secret"),
        ({"variables": f"HF={VALUE}"}, "HF looks like a secret"),
        ({"variables": "PAD_TOKEN=<pad>\nMAX_TOKENS=512\nTOKENIZERS_PARALLELISM=false\nTOKEN=/a/file"}, ""),
    ],
)
def test_the_form_warns(alice, fields, warning):
    put(alice)
    said = " ".join(alice.send("jobs/preview", **fields).json()["warnings"])
    assert warning in said and bool(said) == bool(warning) and VALUE not in said
