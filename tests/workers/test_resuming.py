"""A job that outlives its submission: paused, moved, corrected, or continued by the portal."""

import re
import shutil

import pytest

from gpuportal.schedulers.errors import NoRoom, Unreachable
from gpuportal.schedulers.values import Cause, Phase, Status
from jobs import actions
from tests.people import upload
from workers import control, housekeeping


def pause(run):
    run.post("pause")
    return run.leave()


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_pause_waits_for_the_scheduler_and_for_the_last_checkpoint(run):
    run.say("start")
    run.follow()
    withdrawn = []
    run.link.scheduler.withdraw = withdrawn.extend
    assert run.post("pause")["pause_requested"]
    control.send_due(run.link)
    assert withdrawn == [run.sent.handle]
    assert run.hear(Status(Phase.HELD, Cause.OTHER, "via condor_hold")).state == "running"
    assert "being paused" in run.post("resume", 409)["detail"]

    run.checkpoint(3, announced=False)
    run.say("interrupted")
    run.hear(Status(Phase.ENDED, Cause.CANCELLED))
    assert run.follow().state == "syncing"
    job = run.sync()
    assert (job.state, job.checkpoint_epoch, job.pause_requested, run.events("eviction")) == ("paused", 3, False, [])


def test_a_job_that_finishes_while_it_pauses_has_succeeded(run):
    run.post("pause")
    run.finish()
    assert run.sync().state == "succeeded"


def test_a_move_carries_the_newest_checkpoint_with_its_needs_and_keeps_one_history(run):
    for epoch in (1, 2, 3):
        run.say("epoch", epoch=epoch, position=epoch, metrics={"loss": 1 / epoch})
        run.checkpoint(epoch, needs=["000001-0001"] * (epoch > 1))
    run.print(b"here\n")
    pause(run)
    old = run.folder
    assert run.post("resume", cluster="practice-htcondor")["pools"] == ["gpulab"]
    assert run.submit().state == "queued"
    assert names(run.folder / "checkpoints") == ["000001-0001", "000003-0001"]
    assert (run.folder / "checkpoints/000003-0001/weights").read_bytes() == b"www"
    assert (run.spec["first_start"], run.spec["access"], run.spec["seed"]) == (2, "chirp", run.job.seed)

    run.say("start", 2)
    run.say("epoch", 2, epoch=4, position=4, metrics={"loss": 0.25})
    run.print(b"there\n", 2)
    run.keep_house()
    assert not old.exists()
    run.finish(2)
    assert run.sync().state == "succeeded"
    assert run.log == b"here\n--- start 2 ---\nthere\n"
    assert [x for x, _ in run.get("metrics").json()["loss"]] == [1, 2, 3, 4]
    assert [start["cluster"] for start in run.get("starts").json()] == ["practice-slurm", "practice-htcondor"]


def test_a_held_job_is_submitted_again_only_once_the_old_one_is_gone(run):
    run.checkpoint(1)
    run.follow()
    run.hear(Status(Phase.HELD, Cause.MEMORY))
    run.post("resume", memory_mb=4096)
    assert run.sent.leaving
    assert run.submit().state == "submitting"
    assert run.hear(Status(Phase.UNKNOWN)).state == run.submit().state == "submitting"
    run.leave()
    job = run.submit()
    assert (job.state, job.findings, len({row.folder for row in job.submissions.all()})) == ("queued", [], 1)
    assert "--mem=4096M" in (run.folder / "job.sbatch").read_text()


@pytest.mark.job(files=[upload("old.txt")])
def test_a_failed_job_resumes_with_another_script_and_forgets_its_old_result(run):
    run.write("inputs/train.py", b"old")
    run.checkpoint(2)
    run.finish(exit_code=1, model=None)
    run.leave(Cause.EXITED)
    assert (run.job.state, run.job.exit_code) == ("failed", 1)
    answer = run.post("resume", script=upload("fixed.sh", "echo fixed"))
    assert (answer["state"], answer["finished"], answer["exit_code"]) == ("submitting", None, None)
    run.submit()
    assert names(run.folder / "inputs") == ["fixed.sh", "old.txt"]
    assert (run.spec["entry"], run.spec["interpreter"]) == ("fixed.sh", "shell")
    run.print(b"from a start that was given up\n", 1)
    assert (run.follow().state, run.log) == ("queued", b"")
    run.finish(2)
    assert run.sync().state == "succeeded"


def test_a_model_that_never_came_is_replaced_by_the_next(run):
    run.finish(model={"size": 5, "sha256": "0" * 64})
    assert run.leave(Cause.EXITED).state == "failed"
    run.post("resume")
    run.submit()
    run.finish(2)
    assert run.sync().state == "succeeded"
    assert run.get("artifacts/model.tar.gz").getvalue() == b"model"


@pytest.mark.parametrize("harm", ["damaged", "purged"])
def test_the_portals_copy_replaces_one_that_the_cluster_lost(run, harm):
    weights = run.checkpoint(2) / "weights"
    pause(run)
    weights.write_bytes(b"xx") if harm == "damaged" else shutil.rmtree(run.folder)
    run.post("resume")
    assert run.submit().state == "queued"
    assert weights.read_bytes() == b"ww"
    assert any("has replaced it" in text for text in run.events("notice")) == (harm == "damaged")


@pytest.mark.job(sync_checkpoints="last")
def test_a_corrupt_last_checkpoint_falls_back_at_a_pause(run):
    run.checkpoint(1)
    run.checkpoint(2)
    (run.checkpoint(3) / "weights").write_bytes(b"xxx")
    pause(run)
    assert (run.sync().state, run.offered()) == ("paused", [2])
    assert "000003-0001.tar was not synced" in run.events("notice")[0]


@pytest.mark.job(sync_checkpoints="last")
def test_a_held_job_moves_with_a_checkpoint_that_was_not_here(run):
    run.checkpoint(2)
    run.follow()
    run.hear(Status(Phase.HELD, Cause.MEMORY))
    run.post("resume", cluster="practice-htcondor")
    run.leave()
    assert (run.submit().state, run.job.reason) == ("submitting", "Fetching its checkpoint of epoch 2.")
    run.sync()
    assert run.submit().state == "queued"
    assert names(run.folder / "checkpoints") == ["000002-0001"]


def test_a_start_that_is_first_heard_after_a_move_is_not_in_the_new_clusters_pool(run):
    run.hear(Status(Phase.HELD, Cause.MEMORY))
    run.post("resume", cluster="practice-htcondor")
    run.say("start")
    assert list(run.follow().starts.values_list("cluster__name", "pool")) == [("practice-slurm", "")]


def test_a_job_with_no_checkpoint_is_told_that_it_starts_over(run, alice):
    run.say("start")
    pause(run)
    assert "no checkpoint" in alice.page(f"/jobs/{run.job_id}/resume")
    run.post("resume")
    assert "starts from the beginning" in run.events("state")[-1]


@pytest.mark.parametrize("fault", [NoRoom("Disk quota exceeded"), Unreachable("The connection was lost.")])
def test_a_delivery_that_breaks_off_goes_on(run, monkeypatch, fault):
    def broken(*_):
        raise fault

    run.checkpoint(2)
    pause(run)
    run.post("resume", cluster="practice-htcondor")
    with monkeypatch.context() as patch:
        patch.setattr(type(run.link.folders), "send", broken)
        job = run.submit()
    assert job.state == "submitting"
    assert str(fault) in job.reason
    assert (run.submit().state, run.job.reason) == ("queued", "")


def test_the_portal_continues_a_job_as_often_as_it_gets_further(run, alice):
    for start in range(1, 9):
        run.say("start", start)
        run.checkpoint(start, start=start)
        run.say("interrupted", start, cause="time")
        assert run.leave(Cause.TIME).state == "submitting"
        assert run.submit().state == "queued"
    assert (run.spec["first_start"], run.events("eviction")) == (9, [])
    assert len({row.token for row in run.job.submissions.all()}) == 9
    assert "depends on the portal being up" in alice.page(f"/jobs/{run.job_id}")


def test_the_page_says_beforehand_that_a_job_depends_on_the_portal(run, alice):
    for requeues in (True, False):
        run.hear(Status(Phase.RUNNING, requeues=requeues))
        assert alice.get(f"jobs/{run.job_id}").json()["needs_portal"] is not requeues
        assert ("depends on the portal" in alice.page(f"/jobs/{run.job_id}")) is not requeues


@pytest.mark.parametrize("began", [True, False])
def test_a_job_that_gets_nowhere_stops_and_a_resume_counts_afresh(run, began):
    states = []
    for start in range(1, 6):
        if began:
            run.say("start", start)
        states.append(run.leave(Cause.EVICTED).state)
        run.submit()
    assert states == ["submitting"] * 4 + ["failed"]
    assert "5 times in a row without progress" in run.job.reason
    run.post("resume")
    run.submit()
    assert run.leave(Cause.EVICTED).state == "submitting"


@pytest.mark.parametrize("when", ["running", "pausing", "paused", "resuming", "continuing", "held"])
def test_a_cancelled_job_never_comes_back(run, when):
    run.checkpoint(1)
    run.follow()
    if when == "pausing":
        run.post("pause")
    elif when == "paused":
        pause(run)
    elif when == "resuming":
        run.hear(Status(Phase.HELD, Cause.MEMORY))
        run.post("resume")
    elif when != "running":
        run.leave(Cause.TIME if when == "continuing" else Cause.MEMORY)
    run.post("cancel")
    run.leave(Cause.EVICTED)
    job = run.submit()
    assert (job.state, job.checkpoint_epoch) == ("cancelled", 1)
    assert job.submissions.filter(attempted=True).count() == 1
    assert not job.submissions.filter(closed=False).exists()
    for action in ("resume", "pause", "cancel"):
        run.post(action, 409)


def test_a_pause_before_the_submit_needs_no_cluster(run):
    pause(run)
    run.post("resume")
    assert "already been resumed" in run.post("resume", 409)["detail"]
    assert run.post("pause")["state"] == "paused"
    run.post("resume")
    assert run.submit().state == "queued"


def test_a_refused_resume_changes_nothing(run):
    assert "Pause it first" in run.post("resume", 409)["detail"]
    pause(run)
    for fields in ({"gpus": 99}, {"script": upload(content=b"")}, {"cluster": "x"}, {"start_from": "1"}, {"memory": 1}):
        assert list(run.post("resume", 422, **fields)["errors"]) == list(fields)
    assert (run.job.state, run.job.submissions.count()) == ("paused", 1)


def test_a_script_killed_for_its_memory_is_held(run):
    run.finish(exit_code=137, model=None)
    assert run.follow().state == "queued"
    job = run.leave(Cause.MEMORY)
    assert (job.state, job.findings[0]["cause"]) == ("held", "host-oom")


@pytest.mark.parametrize(("cause", "amounts"), [(Cause.MEMORY, ["4096", "2048"]), (Cause.DISK, ["2048", "4096"])])
def test_the_resume_form_asks_for_what_was_suggested_and_the_api_does_not(run, cause, amounts):
    assert "such as 4,096 MB" in run.leave(cause).reason
    form = run.person.page(f"/jobs/{run.job_id}/resume")
    assert re.findall(r'name="(?:memory|disk)_mb" value="(\d+)"', form) == amounts
    resumed = run.post("resume")
    assert (resumed["memory_mb"], resumed["disk_mb"]) == (2048, 2048)


def test_a_result_waits_for_the_log_that_it_announces(run):
    run.print(b"half")
    run.finish(log_size=10, journal_size=0)
    assert run.follow().state == "queued"
    run.print(b" a log")
    assert (run.sync().state, run.log) == ("succeeded", b"half a log")


def test_an_owner_can_stop_waiting_for_a_cluster_that_is_gone(run):
    run.checkpoint(1)
    run.sync()
    run.checkpoint(2)
    run.follow()
    assert "Cancel it first" in run.post("abandon", 409)["detail"]
    run.post("cancel")
    assert (run.post("abandon")["state"], run.offered()) == ("cancelled", [1])
    assert run.sent.unwanted  # still to be sent
    assert run.leave().state == "cancelled"
    assert run.sent.closed


def test_a_success_whose_model_is_given_up_is_a_failure(run):
    run.finish()
    run.follow()
    assert "could not be fetched" in run.post("abandon")["reason"]
    assert run.sync().state == "failed"


def test_a_success_that_comes_after_a_passing_hold_counts(run):
    run.say("start")
    run.follow()
    assert run.hear(Status(Phase.HELD, Cause.FAULT)).state == "submitting"
    run.finish()
    run.leave()
    assert (run.submit().state, run.job.submissions.count()) == ("succeeded", 1)


def test_last_words_that_come_late_correct_the_timeline(run):
    run.say("start")
    run.follow()
    run.hear(Status(Phase.QUEUED))
    run.say("interrupted", cause="time")
    assert not run.follow().starts.get().evicted
    assert (run.events("eviction"), run.events("stop")) == ([], ["Start 1 stopped, just before its time limit."])


def test_a_checkpoint_whose_folder_was_away_for_long_is_found_by_a_resume(run, settings):
    run.checkpoint(2)
    run.follow()
    settings.MISSING_SECONDS = 0
    away = run.folder.rename(run.folder.with_name("away"))
    assert (pause(run).state, run.offered()) == ("paused", [])
    away.rename(run.folder)
    run.post("resume", cluster="practice-htcondor")
    run.submit()
    run.sync()
    assert run.submit().state == "queued"
    assert names(run.folder / "checkpoints") == ["000002-0001"]


@pytest.mark.job(sync_checkpoints="last")
def test_a_checkpoint_that_was_given_up_is_found_when_a_start_resumes_from_it(run, settings):
    run.checkpoint(2)
    run.follow()
    run.hear(Status(Phase.ENDED, Cause.TIME))
    settings.MISSING_SECONDS = 0
    away = run.folder.rename(run.folder.with_name("away"))
    run.sync()
    assert run.submit().state == "queued"
    shutil.copytree(away, run.folder, dirs_exist_ok=True)
    run.say("resumed", 2, name="000002-0001", epoch=2)
    assert pause(run).checkpoint_epoch == 2


def test_an_odd_folder_does_not_keep_a_job_from_going_on(run):
    run.say("start")
    run.write("checkpoints", b"a file")
    assert run.leave(Cause.EVICTED).state == "submitting"


def test_a_job_that_is_deleted_in_doubt_is_still_cancelled(run):
    link, submission, cancelled = run.link, run.sent, []
    run.write(f"submits/{submission.token}/receipt", b"77\n")
    run.job.submissions.update(scheduler_id="")
    run.post("cancel")
    run.post("abandon")
    actions.delete(run.job_id)
    link.scheduler.cancel = cancelled.extend
    housekeeping.do_due(link)
    assert [handle.id for handle in cancelled] == ["77"]
