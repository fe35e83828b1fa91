"""A page that only polls comes to show what a reload would, though few of its sections are rendered again."""

import re

import pytest

from jobs.models import Artifact
from jobs.transitions import locked
from jobs.views import sections
from tests.jobs.test_pages import poll_url


def test_polls_keep_every_section_up_to_date(run, django_assert_max_num_queries):
    path = run.job.get_absolute_url()
    url = poll_url(run.person.page(path))
    news = [
        lambda: run.say("start", node="n1", python="3.11", packages={"torch": "2"}),
        lambda: run.print(b"one\n"),
        lambda: run.say("epoch", epoch=1, epochs=9, metrics={"loss": 0.5}),
        lambda: run.say("progress", epoch=2, epochs=9, step=3, steps=10),
        lambda: run.say("sample", node="n1", seconds=5, gpus=[{"name": "A100", "utilisation": 50}]),
        lambda: run.say("sample", node="n1", seconds=5, gpus=[{"name": "A100", "utilisation": 70}]),
        lambda: run.say("notice", text="Mind this."),
        lambda: run.checkpoint(1),
        lambda: run.post("pause"),
        lambda: run.print(b"two\n"),
    ]
    touched = set()
    for each in news:
        each()
        run.follow()
        update = run.person.page(url)
        touched |= {*re.findall(r"innerHTML:#(\w+)", update)}
        url, reloaded = poll_url(update), run.person.page(path)
        poller = re.compile(r'<div id="poller"[^>]*>')  # its address has a digest of each section
        assert poller.search(update)[0] == poller.search(reloaded)[0]
    assert touched >= {*sections.NAMES} - {"findings", "protection"}

    run.print(b"three\n")
    run.follow()
    with django_assert_max_num_queries(5):
        assert "innerHTML" not in run.person.page(url)


@pytest.mark.parametrize(
    ("state", "fields", "wanted"),
    [
        ("queued", {"stage": "ready"}, "to resume from its last checkpoint"),
        ("running", {"stage": "ready", "round": 2}, "at each exit 85"),
        ("syncing", {"stage": "ready", "kind": "model"}, 'id="get-model"'),
        ("syncing", {"problem": "The transfer broke off."}, "Stop waiting"),
    ],
)
def test_a_change_of_its_files_alone_reaches_the_other_sections_that_tell_of_them(run, state, fields, wanted):
    run.checkpoint(1)
    run.follow()
    with locked(run.job_id) as job:
        job.state, job.outcome = state, "succeeded" if state == "syncing" else ""
    update = run.person.page(f"/jobs/{run.job_id}/live?stamp=old")
    assert wanted not in update
    with locked(run.job_id):
        Artifact.objects.update(**fields)
    assert wanted in run.person.page(poll_url(update))


def test_a_change_within_the_model_reaches_the_status(run):
    run.finish()
    assert run.sync().state == "succeeded"
    url = f"/jobs/{run.job_id}/live?stamp=old"
    assert "is empty" not in run.person.page(url)
    with locked(run.job_id):
        Artifact.objects.update(empty=True)
    assert "is empty" in run.person.page(url)
