"""What the page, the list and the API say that an eviction would do."""

import html
import re
from datetime import timedelta

import pytest
from django.utils import timezone

from clusters.models import Account
from gpuportal.runner.protection import advice
from gpuportal.schedulers.values import Cause, Phase, Status
from jobs.models import Job
from tests.jobs.test_pages import HOSTILE, poll_url
from tests.people import upload

LINES = ["from gpuportal import epochs", "for turn in epochs(args.turns, net=net):"]
UNPROTECTED = {
    "level": "none",
    "method": "",
    "reason": "It trains in a while loop.",
    "place": "a.py:4",
    "advice": LINES,
}
PROTECTED = {"level": "exact", "method": "loop", "reason": "", "place": "a.py:9", "advice": []}


@pytest.fixture(autouse=True)
def started(run):
    Job.objects.update(forecast=PROTECTED)
    run.say("start", python="3")
    run.follow()


def tell(run, start=1, **fields):
    run.say("protection", start, **fields)
    run.follow()


def shown(run):
    return run.person.get(f"jobs/{run.job_id}").json()["protection"]


def is_marked(run):
    return ">unprotected</span>" in run.person.page("/jobs")


def wait_minutes(count):
    Job.objects.update(silent_since=timezone.now() - timedelta(minutes=count))


def test_the_forecast_stands_until_the_runner_speaks_and_then_its_latest_word(run):
    page = run.page()
    assert "Expected to be protected" in page
    assert shown(run) == {**PROTECTED, "source": "forecast"}

    tell(run, **PROTECTED)
    update = run.person.page(poll_url(page))
    assert "<strong>Protected.</strong> The runner saves its training loop" in update
    assert (shown(run), is_marked(run), "anyway?" in run.page()) == ({**PROTECTED, "source": "runner"}, False, False)

    tell(run, **PROTECTED | {"level": "inexact", "reason": "Its data order is new."})
    assert re.search("Resumes, but not to the same bits.*Its data order is new", run.page(), re.DOTALL)

    tell(run, **UNPROTECTED)
    assert re.search(r"Unprotected\..*while loop.*a\.py:4.*>" + re.escape("\n".join(LINES)), run.page(), re.DOTALL)
    assert (shown(run), is_marked(run)) == ({**UNPROTECTED, "source": "runner"}, True)

    tell(run, 2, **UNPROTECTED)
    tell(run, 1, **PROTECTED)  # from a node that was given up
    assert run.events("protection") == [
        "Protected (a.py:9). The runner saves its training loop, and a resume restores it bit for bit.",
        "Resumes, but not to the same bits (a.py:9). Its data order is new.",
        "Unprotected (a.py:4). It trains in a while loop.",
    ]

    run.finish(2)
    assert run.sync().state == "succeeded"
    assert (LINES[1] in run.page(), is_marked(run)) == (True, False)


def test_a_pause_or_a_rehearsal_warns_that_it_starts_over(run):
    tell(run, **UNPROTECTED)
    warned = re.findall(r'id="(\w+)"[^>]+data-confirm="Unprotected: [^"]+ starts over', run.page())
    assert warned == ["pause", "interrupt"]
    run.post("interrupt")
    run.post("pause")
    assert [text.endswith("Unprotected: it starts over.") for text in run.events("request")[1:]] == [True, True]


def test_protection_that_is_lost_later_keeps_what_was_saved(run):
    run.checkpoint(1)
    tell(run, **UNPROTECTED)
    assert ("loses all since its last checkpoint" in run.page(), "starts over" in run.page()) == (True, False)


def test_a_long_silence_is_told_without_any_write(run):
    page, jobs = run.page(), run.person.page("/jobs")
    list_url = html.unescape(re.search(r'id="jobs" hx-get="([^"]+)"', jobs)[1])
    wait_minutes(4)
    assert run.person.browser.get(poll_url(page)).status_code == 204

    wait_minutes(6)
    update = run.person.page(poll_url(page))
    assert "no training that it can follow so far" in update
    assert "\n".join(advice()) in update
    assert ">unprotected<" in run.person.browser.get(list_url, headers={"HX-Request": "true"}).text
    assert (shown(run)["level"], shown(run)["source"]) == ("none", "silence")

    Job.objects.update(forecast=UNPROTECTED)
    assert (shown(run)["reason"].endswith("so far. It trains in a while loop."), shown(run)["advice"]) == (True, LINES)

    Account.objects.update(problem="The host did not answer.")
    assert shown(run)["source"] == "forecast"


def test_a_runner_that_never_speaks_of_protection_is_judged_by_what_it_does(run):
    Job.objects.update(forecast={})
    wait_minutes(60)
    run.say("progress", epoch=1, epochs=3, step=5)
    run.follow()
    assert shown(run) is None

    run.checkpoint(1)
    run.follow()
    assert (shown(run)["level"], shown(run)["source"], is_marked(run)) == ("unknown", "checkpoints", False)
    assert "<strong>Checkpointed.</strong>" in run.page()


def test_a_script_that_exits_85_protects_itself(run):
    tell(run, **UNPROTECTED)
    for name in ("000000-0001-0001", "000000-0001-0002"):
        run.save(name, kind="files", epoch=None)
    tell(run, 2, **UNPROTECTED)
    assert (shown(run)["method"], is_marked(run)) == ("own", False)
    assert [re.split(r" \(|\.", text)[0] for text in run.events("protection")] == ["Unprotected", "Protects itself"]


def test_a_verdict_outlasts_a_resume_unless_the_files_change(run):
    tell(run, **UNPROTECTED)
    run.post("pause")
    run.leave()
    run.post("resume", memory_mb=3000)
    assert shown(run)["source"] == "runner"

    run.post("pause")
    run.post("resume", script=upload(content="print('corrected')"))
    assert (run.job.protection, shown(run)["source"]) == ({}, "forecast")


def test_the_last_words_about_the_old_files_do_not_count(run):
    assert run.hear(Status(Phase.HELD, Cause.MEMORY)).state == "held"
    run.post("resume", script=upload(content="print('corrected')"))
    tell(run, **UNPROTECTED)
    assert run.job.protection == {}


def test_what_the_runner_says_is_bounded_and_stays_text(run):
    for level in (None, ["none"], {}, "perfect", "unknown"):
        tell(run, level=level)
    assert shown(run)["source"] == "forecast"

    tell(run, level="none", method={}, reason="\0\ud800" + "x" * 9999, place=7, advice=["a\nb", "c"])
    cleaned = {"method": "", "reason": "  " + "x" * 1998, "place": "", "advice": list(advice())}
    assert shown(run) == {"level": "none", "source": "runner", **cleaned}

    tell(run, level="none", method=HOSTILE, reason=HOSTILE, place=HOSTILE, advice=[HOSTILE, HOSTILE])
    assert (run.page().count("&lt;script&gt;alert"), "<script>alert" in run.page()) == (6, False)

    tell(run, level="none", reason="`<b>` is rebound.")
    assert run.page().count("<code>&lt;b&gt;</code> is rebound.") == 2

    for number in range(80):
        run.say("protection", **UNPROTECTED | {"reason": str(number)})
    run.follow()
    assert (len(run.events("protection")), shown(run)["reason"]) == (50, "79")
