"""What the form and the API say of a script before it runs."""

import contextlib
import re
import sys

import pytest

from gpuportal.runner.protection import Protection
from jobs.intake import forecasting
from jobs.models import Blob
from tests.jobs.test_pages import HOSTILE
from tests.people import upload

KERAS = "import keras\nmodel = keras.Sequential()\nmodel.compile('adam', 'mse')\nmodel.fit([], [], epochs=3)\n"
LINES = ("from gpuportal import epochs", "for epoch in epochs(n, net=net):")


@pytest.fixture
def asked(monkeypatch):
    """What the survey is given. It calls every script unprotected, in the script's own words."""
    calls = []

    def forecast(entry, sources):
        calls.append(dict(sources))
        return Protection("none", reason=sources[entry].decode(), place=f"{entry}:1", advice=LINES)

    monkeypatch.setattr("gpuportal.runner.survey.forecast", forecast)
    return calls


def test_a_keras_script_is_expected_to_be_protected(alice):
    previewed = alice.send("jobs/preview", script=upload(content=KERAS)).json()["forecast"]
    created = alice.send(script=upload(content=KERAS)).json()
    assert (previewed["level"], previewed["method"]) == ("exact", "keras")
    assert (created["forecast"], created["protection"]) == (previewed, {**previewed, "source": "forecast"})
    for path in (f"/jobs/{created['id']}", f"/jobs/{created['id']}/again", "/jobs/new?example"):
        assert "Expected to be protected" in alice.page(path)
    assert alice.send("jobs/preview", script=None).json()["forecast"] is None


def test_choosing_files_stores_nothing_and_quotes_them_as_text(alice, asked):
    answer = alice.browser.post("/jobs/new/forecast", {"script": upload(content=HOSTILE)}).text
    assert "Expected to be unprotected" in answer
    assert "\n".join(LINES) in answer
    assert ("&lt;script&gt;alert" in answer, "<script>" in answer, Blob.objects.count()) == (True, False, 0)


@pytest.mark.parametrize("script", [None, b"", b"PK\x03\x04"])
def test_without_a_usable_script_there_is_no_forecast(alice, asked, script):
    fields = {"files": upload("module.py")} | ({} if script is None else {"script": upload(content=script)})
    assert ("note" in alice.browser.post("/jobs/new/forecast", fields).text, asked) == (False, [])


def test_a_refused_form_keeps_its_forecast(alice, asked):
    refused = alice.browser.post("/jobs/new", {"script": upload(), "cluster": "nowhere"})
    assert (refused.status_code, refused.text.count("Expected to be unprotected")) == (422, 2)
    ticket = re.search(r'name="kept_script" value="([^"]+)"', refused.text)[1]
    assert "train.py:1" in alice.browser.post("/jobs/new/forecast", {"kept_script": ticket}).text


def test_only_a_bounded_amount_of_code_is_read(alice, asked):
    large = b"#" * forecasting.LARGEST_FILE
    files = [upload(f"part{number}.py", large) for number in range(5)]
    files += [upload("huge.py", large + b"#"), upload("data.csv", "1"), upload("run.sh", "true\r\n")]
    assert alice.submit(files=files).forecast["level"] == "none"
    assert [*asked[0]] == ["train.py", "run.sh", "part0.py", "part1.py", "part2.py"]
    assert asked[0]["run.sh"] == b"true\n"

    job = alice.submit(script=upload(content=large + b"#"))
    assert (job.forecast["level"], "too large" in job.forecast["reason"], len(asked)) == ("unknown", True, 1)


def test_a_fault_in_the_survey_does_not_block_a_submit(alice, monkeypatch):
    monkeypatch.setattr("gpuportal.runner.survey.forecast", lambda *_: 1 / 0)
    assert "Protection is not known yet" in alice.page(alice.submit().get_absolute_url())


def test_a_survey_that_never_ends_is_cut_short(alice, monkeypatch):
    def endless(*_):
        while True:
            with contextlib.suppress(Exception):
                Protection("exact")

    monkeypatch.setattr("gpuportal.runner.survey.forecast", endless)
    monkeypatch.setattr(forecasting, "MOST_SECONDS", 0.05)
    assert "takes too long" in alice.submit().forecast["reason"]
    assert sys.getprofile() is None


def test_corrected_files_get_a_new_forecast(alice, asked):
    job = alice.submit(script=upload(content="first"))
    alice.api.post(f"/api/v1/jobs/{job.pk}/pause")
    resumed = alice.send(f"jobs/{job.pk}/resume", script=upload(content="second")).json()
    assert (resumed["forecast"]["reason"], resumed["protection"]["reason"]) == ("second", "second")
