"""A page that only polls comes to show what a reload would, though few of its sections are rendered again."""

import re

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
    with django_assert_max_num_queries(11):
        assert "innerHTML" not in run.person.page(url)
