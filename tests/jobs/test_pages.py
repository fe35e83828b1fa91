import html
import re

import pytest

from clusters.models import Account
from jobs import logs, series, units
from jobs.models import Job
from jobs.transitions import locked
from tests.people import upload

HOSTILE = "<script>alert(\"x\")</script> $(id) 100% 'é'"


def poll_url(page):
    return html.unescape(re.search(r'hx-get="([^"]+/live[^"]+)"', page)[1])


def test_the_list_filters(alice):
    first = alice.submit(name="100% dropout")
    second = alice.submit(name="baseline", cluster="practice-slurm")
    alice.api.post(f"/api/v1/jobs/{second.pk}/cancel")
    for query, wanted in {
        "": [second, first],
        "state=active": [first],
        "state=cancelled": [second],
        "cluster=practice-slurm": [second],
        "q=%25": [first],
        "q=BASE": [second],
        "q=%00'": [],
        "q=" + "9" * 50: [],
    }.items():
        ids = [job.pk for job in wanted]
        assert [int(pk) for pk in re.findall(r'id="job-(\d+)"', alice.page(f"/jobs?{query}"))] == ids
        assert [item["id"] for item in alice.get(f"jobs?{query}").json()["items"]] == ids


def test_lists_take_a_fixed_number_of_queries(alice, django_assert_max_num_queries):
    for _ in range(12):
        alice.submit()
    with django_assert_max_num_queries(6):
        alice.page("/jobs")
    with django_assert_max_num_queries(4):
        answer = alice.get("jobs?limit=10&offset=5").json()
    assert (answer["count"], len(answer["items"])) == (12, 7)


def test_a_poll_writes_nothing_and_gets_only_what_changed(alice, django_assert_max_num_queries):
    job = alice.submit()
    url = poll_url(alice.page(job.get_absolute_url()))
    with django_assert_max_num_queries(3) as captured:
        assert alice.browser.get(url).status_code == 204
    assert all(query["sql"].lstrip("(").startswith("SELECT") for query in captured)

    with locked(job.pk) as current:
        current.epoch, current.epochs = 3, 20
    update = alice.page(url)
    assert re.findall(r"innerHTML:#(\w+)", update) == ["status"]
    assert "Epoch 3 of 20" in update

    Account.objects.update(problem="The host did not answer.")
    assert "No contact with practice-htcondor" in alice.page(poll_url(update))


def test_user_text_stays_text(alice):
    job = alice.submit(name=HOSTILE, arguments=f"'{HOSTILE}'", script=upload("<img src=x>.py", "def <b>"))
    with locked(job.pk) as current:
        current.epoch, current.metrics, current.reason = 1, {HOSTILE: 1.0}, HOSTILE
        logs.append(current, HOSTILE.encode())
    for path in ("/jobs", f"/jobs/{job.pk}", f"/jobs/{job.pk}/live", f"/jobs/{job.pk}/again"):
        page = alice.page(path)
        assert "&lt;script&gt;alert" in page
        assert "<script>alert" not in page
        assert "<img src=x>" not in page
    log = alice.browser.get(f"/jobs/{job.pk}/log")
    assert (log["Content-Type"], log["X-Content-Type-Options"]) == ("text/plain; charset=utf-8", "nosniff")
    assert log.getvalue().decode() == HOSTILE


def test_run_again_keeps_what_is_not_changed(alice):
    fields = {"arguments": "--a 'b c'", "pools": ["campus"], "memory_mb": 999, "checkpoint_minutes": 12.345678}
    fields |= {"outputs": ["*.keras, my results/", "!./cache"], "sync_checkpoints": "last", "keep_checkpoints": 2}
    job = alice.submit(files=[upload("data.csv", "1")], **fields)
    response = alice.api.post(f"/api/v1/jobs/{job.pk}/rerun", {"cpus": 2}, content_type="application/json")
    copy = Job.objects.get(pk=response.json()["id"])
    for name in ("arguments", "pools", "memory_mb", "checkpoint_minutes", "checkpoint_epochs", "code_hash"):
        assert getattr(copy, name) == getattr(job, name)
    assert (copy.cpus, copy.sync_checkpoints, copy.keep_checkpoints) == (2, "last", 2)
    assert copy.outputs == ["*.keras", "my results/", "!/cache"]

    moved = alice.send(f"jobs/{job.pk}/rerun", cluster="practice-slurm", script=upload("new.py")).json()
    assert (moved["pools"], moved["entry"], moved["name"]) == (["normal"], "new.py", "new.py")


def test_the_log_view_redraws_its_last_line_and_skips_what_is_too_much(alice):
    job = alice.submit()
    logs.append(job, b"one\n 10%\r 20%")
    first = logs.view(job)
    assert (first.lines, first.pending, first.cut) == ("one\n", " 20%", False)
    logs.append(job, b"\r100%\n")
    assert logs.view(job, first.offset).lines == "100%\n"
    logs.append(job, b"a line\n" * 100_000)
    tail = logs.view(job, first.offset)
    assert (tail.cut, set(tail.lines.splitlines()), tail.offset) == (True, {"a line"}, job.log_size)


def test_bytes_that_were_never_committed_are_overwritten(alice):
    job = alice.submit()
    logs.append(Job.objects.get(), b"from a transaction that failed")
    assert b"".join(logs.chunks(job)) == b""
    logs.append(job, b"kept")
    assert b"".join(logs.chunks(job)) == b"kept"


def test_a_thinned_chart_keeps_its_ends_and_its_spike():
    points = [(x, 99.0 if x == 7777 else None if x < 500 else 1 / x) for x in range(10_000)]
    thinned = series.thin(points, 100)
    assert len(thinned) <= 102
    assert {points[0], points[7777], points[-1]} <= set(thinned)


@pytest.mark.parametrize(
    ("seconds", "text"), [(0.2, "0 s"), (59.6, "1 min"), (3725, "1 h 2 min"), (86400, "24 h"), (7 * 86400, "7 days")]
)
def test_durations(seconds, text):
    assert units.duration(seconds) == text
