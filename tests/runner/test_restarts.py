"""When a fit's checkpoint restarts the script where chirp is off, and what a wrapper's exit 85 does to a fit."""

import types

import pytest

from gpuportal.runner.exchange import Exchange, Plan
from gpuportal.runner.hook import pacing, saving
from gpuportal.runner.hook.record import Mark
from gpuportal.runner.hook.report import Reporter
from gpuportal.runner.hook.turns import Ledger

# Stands in for a Keras script and the hook, which need TensorFlow.
FIT = """
    import json, os, pathlib, signal, sys, time
    exchange = pathlib.Path(os.getcwd() + ".runner")
    plan = json.loads((exchange / "plan.json").read_text())

    def send(event, **fields):
        line = json.dumps({"event": event, "time": time.time(), **fields})
        with (exchange / "events.jsonl").open("a") as events: print(line, file=events)

    def save(event, folder, epoch, finished=False):
        name = f"{epoch:06d}-{plan['start']:04d}" + (f"-{plan['round']:04d}" if plan["round"] else "")
        (exchange / folder / name).mkdir()
        (exchange / folder / name / "weights.npz").write_text(name)
        place = {"name": name, "epoch": epoch, "position": epoch, "needs": plan["base"]}
        send(event, **place, kind="keras", holds=[], finished=finished)

    send("export", due=True)
    send("notice", text="Said by every process.")
    done = int(pathlib.Path(plan["resume"][-1]).name[:6]) if plan["resume"] else 0
    if done:
        send("resumed", position=done)
    print("from", done)
    open("history.csv", "a").write(str(time.time()))
    """
TRAPS = "trap 'exit 85' TERM\npython train.py &\nwait $!"


def wrapped(make_job, rest):
    return make_job(TRAPS, entry="run.sh", interpreter="shell", files={"train.py": FIT + rest})


def test_a_restart_is_not_a_warning_that_the_script_could_answer(make_job):
    rest = """
    signal.signal(signal.SIGTERM, lambda *_: (send("export", due=False), sys.exit(85)))
    if done < 2:
        save("staged", "staging", done + 1)
        signal.pause()
    send("export", due=False)
    """
    start = wrapped(make_job, rest).run_without_chirp(most_restarts=3)
    assert (start.status, start.log) == (0, "from 0\nfrom 1\nfrom 2\n")
    assert start.notices.count("Said by every process.") == 1


def test_the_end_of_a_fit_restarts_nothing_until_the_next_fit_trains(make_job):
    rest = """
    if done < 2:
        save("staged", "staging", done + 1, finished=True)
        while list((exchange / "staging").iterdir()): time.sleep(0.02)
        time.sleep(0.5)
        print("after the fit")
    if done == 0:
        send("progress")
        signal.pause()
    """
    start = make_job(FIT + rest).run_without_chirp()
    assert (start.status, start.restarts, start.log) == (0, 1, "from 0\nafter the fit\nfrom 1\nafter the fit\n")


def test_a_wrapper_that_exits_85_for_a_killed_fit_does_not_cost_its_epochs(make_job):
    rest = """
    if not done:
        save("standby", "standby", 7)
        print("ready")
        signal.pause()
    """
    job = wrapped(make_job, rest)
    first = job.start()
    first.wait_for_log("ready")
    assert first.stop().names("checkpoint") == ["000007-0001"]
    assert job.run().log == "from 7\n"


@pytest.mark.full
def test_a_wrapper_that_ends_a_fit_to_exit_85_is_told_what_that_means(make_job):
    rest = """
    if not plan["round"]:
        save("standby", "standby", 7)
        os.kill(os.getpid(), signal.SIGTERM)
    """
    job = make_job("python train.py || exit 85", entry="run.sh", interpreter="shell", files={"train.py": FIT + rest})
    assert ["in the middle of a fit" in text for text in job.run().notices].count(True) == 1


@pytest.mark.parametrize(("restarts", "saved"), [(False, [3, 6]), (True, [2, 4, 6])])
def test_a_checkpoint_that_restarts_the_script_does_not_wait_for_mid_epoch(tmp_path, monkeypatch, restarts, saved):
    clock = types.SimpleNamespace(now=0, monotonic=lambda: clock.now, thread_time=lambda: 0)
    monkeypatch.setattr(saving, "time", clock)
    monkeypatch.setattr(pacing, "time", clock)
    exchange = Exchange(tmp_path / "exchange")
    exchange.create()
    plan = Plan(1, "", {}, None, checkpoint_minutes=25, resume=[], restarts=restarts)
    saver = saving.Saver(exchange, plan, Ledger(0, []), Reporter(exchange))
    monkeypatch.setattr(saver, "stand_by", lambda *_, **__: None)
    state = types.SimpleNamespace(capture=lambda *_: types.SimpleNamespace(write=lambda: None, holds=[]))
    for epoch in range(1, 7):
        clock.now += 600
        saver.save_epoch(state, Mark(1, 0, 9, epoch, epoch, False))
    assert [event["epoch"] for event in exchange.receive()] == saved
