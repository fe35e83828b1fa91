import pytest

from tests.people import upload


@pytest.mark.parametrize(
    ("given", "budget"),
    [("", None), (" Auto ", "auto"), ("12000", 12000), ("12 GB", 12288), ("1.5GiB", 1536), ("800mb", 800), ("1", 1)],
)
def test_a_budget_is_read_as_people_write_it_and_kept_by_a_rerun(alice, given, budget):
    job = alice.send(memory_budget=given).json()
    again = alice.api.post(f"/api/v1/jobs/{job['id']}/rerun").json()
    assert job["memory_budget"] == again["memory_budget"] == budget


@pytest.mark.parametrize("given", ["0", "-5", "lots", "80%", "9999999 GB", "1e3"])
def test_what_is_no_budget_is_refused(alice, given):
    assert "GPU memory budget: give “auto” or an amount" in alice.refusal(memory_budget=given)


def test_a_script_that_does_not_use_keras_is_warned(alice):
    script = upload(content="import torch\nfor epoch in range(3):\n    loss.backward()\n    optimizer.step()\n")
    assert "applies only to Keras" in alice.submit(script=script, memory_budget="auto").warnings[0]
