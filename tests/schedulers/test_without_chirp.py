"""A pool that has chirp off. Nothing is collected but where a test says so, as if the portal were down."""

import json
import re

import pytest

from gpuportal.schedulers.htcondor import scheduler, spool
from gpuportal.schedulers.values import Cause, Phase
from tests.schedulers.conftest import TRAINER, wait_for

pytestmark = [
    pytest.mark.slow,
    pytest.mark.parametrize("site", ["htcondor-ssh"], indirect=True),
    pytest.mark.usefixtures("chirp"),
]

PROTECTED_SPOOL = "condor_config_val() { echo /protected/spool; }"


def log(site, handle, start):
    return site.text(handle, f"starts/{start:04d}/log-0.txt")


def on_node(site, handle, start):
    """A start's log as it is on the node, which the practice login can see."""
    scratch = f"$(dirname $(grep -l {handle.token} $(condor_config_val EXECUTE)/*/.job.ad | tail -n 1))"
    return site.transport.run(f"cat {scratch}/outbox/starts/{start:04d}/log-0.txt").text


def train(site, handle, start, epoch):
    site.allow(handle, epoch)
    wait_for(lambda: f"{'epoch' if epoch % 2 else 'from'} {epoch}\n" in on_node(site, handle, start))


def watch(site, handle, start, text):
    wait_for(lambda: site.scheduler.collect([handle], watched=True) or text in log(site, handle, start))


def test_a_warning_loses_nothing_and_a_sudden_loss_one_interval(site):
    handle = site.submit(site.stage(TRAINER))
    train(site, handle, 1, 3)

    site.scheduler.interrupt(handle, hard=False)
    wait_for(lambda: on_node(site, handle, 2))  # until the warning arrives, the first start would train on
    train(site, handle, 2, 5)
    site.allow(handle, 0)
    site.scheduler.interrupt(handle, hard=True)
    wait_for(lambda: on_node(site, handle, 3))
    site.allow(handle, "end")

    status = site.wait(handle, Phase.ENDED)
    assert (status.cause, status.exit_code) == (Cause.EXITED, 0)
    assert [log(site, handle, start) for start in (1, 2, 3)] == [
        "from 0\nepoch 1\nepoch 2\nfrom 2\nepoch 3\n",
        "from 3\nepoch 4\n",
        "from 4\n",
    ]
    assert site.events(handle, 1) == ["start", "notice", "packages", "checkpoint", "checkpoint", "interrupted"]
    assert site.names(handle, "starts") == ["0001", "0002", "0003"]
    assert site.names(handle, "checkpoints") == ["000002-0001", "000003-0001", "000004-0002"]
    assert json.loads(site.text(handle, "starts/0003/result.json"))["model"]
    assert site.sh(f"tar -xOf {handle.folder}/starts/0003/model.tar.gz trained") == "4"


@pytest.mark.full
def test_progress_is_live_for_a_watched_job_and_an_older_copy_never_shortens_it(site):
    handle = site.submit(site.stage(TRAINER))
    train(site, handle, 1, 2)

    site.scheduler.collect([handle], watched=False)
    assert (site.names(handle, "checkpoints"), log(site, handle, 1)) == (["000002-0001"], "from 0\nepoch 1\nepoch 2\n")

    site.allow(handle, "say 30000")  # more than the first window
    wait_for(lambda: "line 29999" in on_node(site, handle, 1))
    whole = on_node(site, handle, 1)
    watch(site, handle, 1, "line 29999")
    site.scheduler.interrupt(handle, hard=True)
    watch(site, handle, 2, "from 2")
    site.allow(handle, "end")

    assert site.wait(handle, Phase.ENDED).exit_code == 0
    assert log(site, handle, 1) == whole


@pytest.mark.full
def test_a_job_alternates_between_pools_with_and_without_chirp(site, chirp):
    handle = site.submit(site.stage(TRAINER))
    train(site, handle, 1, 1)

    chirp(True)
    site.scheduler.interrupt(handle, hard=False)
    site.wait_for_log(handle, 2, "from 1")
    site.allow(handle, 4)
    wait_for(lambda: "000004-0002" in site.names(handle, "checkpoints"))
    assert (log(site, handle, 1), site.events(handle, 1)[-1]) == ("from 0\nepoch 1\n", "interrupted")

    chirp(False)
    site.scheduler.interrupt(handle, hard=True)  # the spool still holds the first start's outbox
    wait_for(lambda: on_node(site, handle, 3))
    train(site, handle, 3, 5)

    assert site.withdraw(handle).cause is Cause.CANCELLED
    assert log(site, handle, 2).startswith("from 1\n")
    assert log(site, handle, 3) == "from 4\nepoch 5\n"
    assert site.names(handle, "checkpoints") == ["000001-0001", "000002-0002", "000004-0002", "000005-0003"]


def test_a_protected_spool_costs_a_withdrawn_job_one_short_start_and_no_training(site):
    site.scheduler = site.with_setup(PROTECTED_SPOOL)
    first = site.stage(TRAINER)
    handle = site.submit(first)
    train(site, handle, 1, 3)
    watch(site, handle, 1, "epoch 3")
    assert site.names(handle, "checkpoints") == []

    assert site.withdraw(handle).cause is Cause.CANCELLED

    assert (site.names(handle, "starts"), site.events(handle, 1)[-1]) == (["0001"], "interrupted")
    assert site.names(handle, "checkpoints") == ["000002-0001", "000003-0001"]

    corrected = TRAINER.replace("from {", "corrected, from {")
    site.allow(handle, "end")
    again = site.submit(site.stage(corrected, spec={"first_start": 2}, folder=first.folder))
    assert site.wait(again, Phase.ENDED).exit_code == 0
    assert log(site, again, 2) == "corrected, from 3\n"


@pytest.mark.full
def test_a_cancel_keeps_the_last_checkpoint_and_the_log(site):
    handle = site.submit(site.stage(TRAINER))
    train(site, handle, 1, 1)

    site.scheduler.cancel([handle])

    assert site.wait(handle, Phase.ENDED).cause is Cause.CANCELLED
    assert (site.names(handle, "checkpoints"), log(site, handle, 1)) == (["000001-0001"], "from 0\nepoch 1\n")


@pytest.mark.full
def test_a_hold_by_the_user_and_a_stop_by_the_node_lose_nothing(site):
    handle = site.submit(site.stage(TRAINER))
    train(site, handle, 1, 1)

    site.sh(f"condor_hold {handle.id}")
    assert site.wait(handle, Phase.HELD).cause is Cause.OTHER
    site.scheduler.collect([handle], watched=True)
    assert site.names(handle, "checkpoints") == ["000001-0001"]
    site.sh(f"condor_release {handle.id}")
    train(site, handle, 2, 3)
    site.sh(f"kill $(cat {handle.folder}/runner)")

    wait_for(lambda: on_node(site, handle, 3) == "from 3\n")


@pytest.mark.full
def test_a_killed_starter_loses_one_interval(site):
    request = site.stage(TRAINER, setup="echo $PPID > $JOB_FOLDER/starter")
    site.sh(f"sed -i '1i job_lease_duration = 20' {request.folder}/job.sub")
    handle = site.submit(request)
    train(site, handle, 1, 3)
    site.allow(handle, 0)

    site.sh(f"kill -KILL $(cat {handle.folder}/starter)")

    wait_for(lambda: site.scheduler.collect([handle], watched=True) or len(site.names(handle, "starts")) == 2, 120)
    watch(site, handle, int(site.names(handle, "starts")[1]), "from 2\n")


@pytest.mark.full
def test_old_checkpoints_leave_the_spool_and_the_job_folder_unless_pinned(site):
    handle = site.submit(site.stage(TRAINER, spec={"keep_checkpoints": 2}))
    site.sh(f"touch {handle.folder}/keep/000002-0001")

    for epoch in (2, 4, 6, 8, 10):
        train(site, handle, 1, epoch)
        site.scheduler.collect([handle], watched=False)

    assert site.names(handle, "checkpoints") == ["000002-0001", "000008-0001", "000010-0001"]
    spooled = site.sh(f"ls $(condor_config_val SPOOL)/{handle.id}/0/*.subproc0/outbox/checkpoints")
    assert spooled.split() == ["000008-0001", "000010-0001"]


@pytest.mark.full
def test_a_script_that_exits_85_keeps_its_own_files(site):
    script = (
        "import pathlib\n"
        "count = pathlib.Path('count')\n"
        "count.write_text(count.read_text() + '.' if count.exists() else '.')\n"
        "print(count.read_text())\n"
        "raise SystemExit(85 if len(count.read_text()) < 3 else 0)\n"
    )
    handle = site.submit(site.stage(script))

    assert site.wait(handle, Phase.ENDED).exit_code == 0
    assert (site.names(handle, "starts"), log(site, handle, 1)) == (["0001"], ".\n..\n...\n")


@pytest.mark.full
def test_a_start_that_is_out_of_time_loses_nothing(site):
    request = site.stage(TRAINER)
    site.sh(f"sed -i '1i allowed_job_duration = 25' {request.folder}/job.sub")
    handle = site.submit(request)
    train(site, handle, 1, 3)

    wait_for(lambda: on_node(site, handle, 2) == "from 3\n", 90)

    assert re.findall(r"return value (\d+)", site.text(handle, f"submits/{handle.token}/events.log")) == ["76"]


@pytest.mark.full
def test_keras_goes_on_through_restarts_and_a_warning(site):
    script = (
        "import keras, numpy, os, time\n"
        "def wait(epoch, logs):\n"
        "    while epoch == 3 and not os.path.exists(os.environ['JOB_FOLDER'] + '/gate'):\n"
        "        print('waiting')\n"
        "        time.sleep(1)\n"
        "model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])\n"
        "model.compile('adam', 'mse')\n"
        "callbacks = [keras.callbacks.LambdaCallback(on_epoch_begin=wait)]\n"
        "model.fit(numpy.ones((8, 2)), numpy.ones(8), epochs=5, verbose=0, callbacks=callbacks)\n"
    )
    handle = site.submit(site.stage(script, spec={"checkpoint_epochs": 2}, memory_mb=2048))
    wait_for(lambda: "waiting" in on_node(site, handle, 1), 180)

    site.scheduler.interrupt(handle, hard=False)
    wait_for(lambda: "waiting" in on_node(site, handle, 2), 180)
    site.allow(handle, "open")

    assert site.wait(handle, Phase.ENDED, 180).exit_code == 0
    events = [json.loads(line) for line in site.sh(f"cat {handle.folder}/starts/*/journal-0.jsonl").splitlines()]
    assert [event["epoch"] for event in events if event["event"] == "resumed"] == [3]
    assert sorted({event["epoch"] for event in events if event["event"] == "epoch"}) == [1, 2, 3, 4, 5]
    assert "model.keras" in site.sh(f"tar -tf {handle.folder}/starts/0002/model.tar.gz")


def test_of_many_jobs_only_those_that_have_started_cost_a_script(site, monkeypatch):
    monkeypatch.setattr(scheduler, "FEW_JOBS", 1)
    stuck, started = site.submit(site.stage_stuck()), site.submit(site.stage(TRAINER))
    train(site, started, 1, 1)
    asked, saved = set(), spool.saved
    monkeypatch.setattr(spool, "saved", lambda handle: asked.add(handle) or saved(handle))

    wait_for(lambda: site.scheduler.collect([stuck, started], watched=True) or "epoch 1" in log(site, started, 1))

    assert asked == {started}
