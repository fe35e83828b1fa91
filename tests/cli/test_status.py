import json
from pathlib import Path

from gpuportal.cli.client import status
from jobs.models import Job
from tests.cli.serving import change


def test_jobs_are_listed_in_pages_and_shown(server, alice, run, monkeypatch):
    jobs = [alice.submit(name=name) for name in ("first", "模型", "third")]
    change(jobs[0], state="running", epoch=2, epochs=10, seconds_left=600, metrics={"loss": 0.25, "nan": None})
    monkeypatch.setattr(status, "PAGE", 2)
    listed = json.loads(run("status", "--limit", 0, "--json").out)
    assert ([job["name"] for job in listed["items"]], listed["count"]) == (["third", "模型", "first"], 3)
    assert "newest 1 of 3" in run("status", "--limit", 1).err
    heading, row = run("status", "--state", "running").out.splitlines()
    assert heading.index("PROGRESS") == row.index("epoch 2/10, 10 min left")
    assert "loss 0.25, nan not finite" in run("status", f"#{jobs[0].pk}").out
    assert "Choose active or one of" in run("status", "--state", "asleep", code=5).err


def test_text_from_the_portal_stays_text(server, alice, run):
    text = "a\x1b[2J\x1b]0;b\x07\x9b1m\r\u202e\nfake row"
    job = alice.submit(name=text, arguments=f"'{text}'")
    finding = {"cause": "c", "fatal": True, "title": text, "advice": text}
    change(job, state="failed", reason=text, metrics={text: 1}, findings=[finding])
    for words, code in [((), 0), ((job.pk,), 0), ((job.pk, "--json"), 0)]:
        said = run("status", *words, code=code)
        assert all(line.isprintable() and not line.startswith("fake") for line in (said.out + said.err).split("\n"))
    assert run("logs", job.pk, "-f", code=10).err.replace("\n", "").isprintable()
    assert r"a\x1b[2J" in run("status").out


def test_jobs_are_paused_resumed_with_changes_and_cancelled(server, alice, bob, run):
    first, second, foreign = alice.submit(arguments="--lr 1"), alice.submit(), bob.submit()
    assert "Pause it first" in run("resume", first.pk, code=5).err
    change(first, state="failed")
    first.submissions.update(closed=True, settled=first.created)
    Path("fixed.py").write_text("print('fixed')\n")
    resumed = json.loads(run("resume", first.pk, "--memory-mb", 4096, "--script", "fixed.py", "--json").out)
    assert (resumed["memory_mb"], resumed["entry"], resumed["arguments"]) == (4096, "fixed.py", ["--lr", "1"])

    server.faults["/pause"] = [server.after(lambda: change(second, state="paused", pause_requested=False))]
    assert run("pause", second.pk, "--wait").out == f"Job {second.pk}: paused.\n"
    run("resume", second.pk)

    said = run("cancel", first.pk, foreign.pk, second.pk, code=4)
    assert f"job {foreign.pk}: " in said.err and len(said.out.splitlines()) == 2
    assert set(Job.objects.filter(cancel_requested=True)) == {first, second}
    run("cancel", code=2)
