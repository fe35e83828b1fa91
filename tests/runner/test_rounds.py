"""Scripts that checkpoint themselves and exit 85."""

import json
import signal
import sys
import threading
import time

import pytest

from gpuportal.runner import own_files, uploads
from gpuportal.runner.workspace import Workspace
from tests.runner.counting import COUNTS, counts, held_at
from tests.runner.harness import wait_for

SAVES_ON_SIGTERM = """
    import os, signal, sys, time

    def save(*_):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        with open("state", "w", buffering=1) as state:
            state.write("first half\\n")
            time.sleep(float(sys.argv[1]))
            state.write("second half\\n")
        sys.exit(85)

    if not os.path.exists("state"):
        signal.signal(signal.SIGTERM, save)
        print("ready")
        signal.pause()
    """
WRITES_IN_ROUND_2 = """
    import os, signal, sys, time
    if not os.path.exists("state"):
        open("state", "w").write("round 1")
        sys.exit(85)
    if os.getcwd().endswith("0001"):
        log = open("log", "a", buffering=1)
        {}
        print("ready")
        while True: log.write("line\\n"); time.sleep(0.01)
    """


def test_rounds_run_in_one_start_and_the_model_holds_them_all(either_job):
    job = either_job(COUNTS, arguments=["3"])
    start = job.run()
    assert start.model_files() == {"count": b"3", "round-1": b"", "round-2": b"", "round-3": b""}
    assert (counts(start), len(start.events("start")), start.events("resumed")) == ([1, 2, 3], 1, [])
    described = [(event["name"], event["kind"], event["round"], event["epoch"]) for event in start.events("checkpoint")]
    assert described == [("000000-0001-0001", "files", 1, None), ("000000-0001-0002", "files", 2, None)]
    assert [(job.folder / "checkpoints" / name / "files/count").read_text() for name in job.checkpoints()] == ["1", "2"]
    sizes = [(start.folder / name).stat().st_size for name in ("log-0.txt", "journal-0.jsonl")]
    assert [start.result["log_size"], start.result["journal_size"]] == sizes


def test_a_later_start_goes_on_from_the_last_sound_round(either_job):
    job = either_job(COUNTS, arguments=["4"])
    held_at(job, 4).stop(signal.SIGKILL)
    (job.folder / "checkpoints/000000-0001-0003/files/count").write_text("9")
    second = job.run()
    assert (second.names("damaged"), second.names("resumed")) == (["000000-0001-0003"], ["000000-0001-0002"])
    assert (counts(second), len(second.model_files())) == ([3, 4], 5)


def test_every_kind_of_change_is_restored(either_job):
    script = r"""
        import os, sys
        def show():
            for folder, folders, files in sorted(os.walk(".")):
                for path in sorted(os.path.join(folder, name) for name in folders + files):
                    content = open(path, "rb").read() if os.path.isfile(path) else None
                    print(ascii((path, oct(os.lstat(path).st_mode), content)))
            print(os.stat("old").st_mtime_ns)
        if os.path.exists("old"):
            show()
            os.getcwd().endswith("0001") and (print("waiting"), __import__("signal").pause())
            sys.exit(0)
        os.makedirs("empty/deeper"), os.mkdir("locked"), os.remove("gone.txt")
        os.remove("data/a"), os.rmdir("data"), os.remove("swapped"), os.mkdir("swapped")
        odd = ["a b, é", "new\nline", "back\\slash", os.fsdecode(b"\xff"), "manifest.json", "tree.json", "x" * 255]
        for name in [*odd, "locked/file", "swapped/file", "data", "old"]:
            open(name, "w").write(ascii(name))
        open("notes.txt", "a").write(" changed")
        os.symlink(os.path.abspath("old"), "latest"), os.symlink("absent", "broken")
        os.chmod("tool.sh", 0o755), os.chmod("old", 0o400), os.chmod("locked", 0o555), os.utime("old", ns=(5, 7))
        sys.exit(85)
        """
    job = either_job(script, files=dict.fromkeys(["gone.txt", "data/a", "swapped", "notes.txt", "tool.sh"], "given"))
    first = job.start()
    first.wait_until(lambda: first.log.endswith("waiting\n") and first.events("checkpoint"), "the checkpoint")
    first.stop(signal.SIGKILL)
    second = job.run()
    assert second.log + "waiting\n" == first.log
    assert "'./empty/deeper'" in second.log and "'./gone.txt'" not in second.log
    assert "tool.sh" not in second.model_files()


def test_very_many_files_travel_in_one_archive(tmp_path):
    (tmp_path / "inputs").mkdir()
    old, new = (Workspace(tmp_path / "inputs", tmp_path / name, ()) for name in ("old", "new"))
    for workspace in (old, new):
        workspace.copy_uploads()
        workspace.mark_inputs()
    contents = {f"shard-{number}": str(number) for number in range(own_files.MOST_PLAIN_FILES + 1)}
    for name, content in contents.items():
        (old.folder / name).write_text(content)
    own_files.stage(old, own_files.changes(old), own_files.Progress(), tmp_path / "checkpoint", bool)
    assert sorted(path.name for path in (tmp_path / "checkpoint").iterdir()) == ["files.tar", "tree.json"]
    own_files.restore(tmp_path / "checkpoint", new)
    assert {path.name: path.read_text() for path in new.folder.iterdir()} == contents


def test_a_corrected_upload_wins_over_the_scripts_version(make_job):
    script = """
        import os, sys
        if not os.path.exists("made"):
            for name in ("config", "notes", "made", "later"): open(name, "a").write(" by the script")
            os.remove("data")
            sys.exit(85)
        print([open(name).read() for name in ("config", "notes", "later", "data")])
        """
    job = make_job(script, files={"config": "wrong", "notes": "given", "data": "bad"})
    assert job.run().result["exit_code"] == 1
    for name in ("config", "later", "data"):
        job.write_input(name, "corrected")
    job.change_spec(first_start=5)
    second = job.run()
    assert (second.folder.name, second.log) == (
        "0005",
        "['corrected', 'given by the script', 'corrected', 'corrected']\n",
    )
    assert second.notices[0].startswith("data, config, later: the new upload is used")


@pytest.mark.parametrize(
    "script", [pytest.param("exit(85)", marks=pytest.mark.full), "open('same', 'w').write('same'); exit(85)"]
)
def test_exiting_85_without_progress_fails(make_job, script):
    start = make_job(script).run()
    assert (start.status, start.result["exit_code"]) == (1, 85)
    assert "without changing any file" in start.result["error"]


@pytest.mark.parametrize(
    ("shell", "stop", "seconds"),
    [
        pytest.param(None, "stop", "2.5", marks=pytest.mark.full),
        ("python train.py $@\necho done", "stop", "0.3"),
        ("#!/bin/sh\ntimeout 600 python3 train.py $@\nexit $?", "stop_everything", "0.3"),
        ("trap 'exit 85' TERM\npython train.py $@ &\nwait $!", "stop", "0.3"),
    ],
    ids=["slowly", "its shell dies", "under timeout", "its shell exits 85 first"],
)
def test_a_script_that_saves_on_sigterm_is_waited_for(make_job, shell, stop, seconds):
    options = {"entry": "run.sh", "interpreter": "shell", "files": {"train.py": SAVES_ON_SIGTERM}} if shell else {}
    job = make_job(shell or SAVES_ON_SIGTERM, arguments=[seconds], **options)
    first = job.start()
    first.wait_for_log("ready")
    getattr(first, stop)()
    assert (first.status, first.names("checkpoint")) == (75, ["000000-0001-0001"])
    assert job.run().model_files() == {"state": b"first half\nsecond half\n"}


@pytest.mark.full
def test_a_shell_template_that_turns_a_timeout_into_exit_85(make_job):
    shell = """\
        #!/bin/bash
        timeout "$(test -e state && echo 600 || echo 0.2)" sh -c 'test -e state || exec sleep 600'
        [ $? -eq 124 ] && echo saved > state && exit 85
        python -c 'import sys; print(sys.prefix)'
        """
    start = make_job(shell, entry="run.sh", interpreter="shell").run()
    assert (start.model_files(), start.log) == ({"state": b"saved\n"}, f"{sys.prefix}\n")


def looked_at(start, times):
    """Wait for the runner to have looked at the script's open files."""
    clock, seen = start.working_folder.with_suffix(".runner") / "private/clock", set()
    wait_for(lambda: seen.add(clock.stat().st_mtime_ns) or len(seen) > times, "the runner's looks")


@pytest.mark.parametrize(
    ("line", "kept", "rounds"),
    [
        ("open('state', 'w').write('round 2')", b"round 2", 2),
        ("state = open('state', 'w'); state.write('rou'); state.flush()", b"round 1", 1),
        pytest.param("pass", b"round 1", 1, marks=pytest.mark.full),
    ],
    ids=["whole", "half written", "only a log"],
)
def test_a_warning_keeps_what_is_whole_since_the_last_exit_85(make_job, line, kept, rounds):
    job = make_job(WRITES_IN_ROUND_2.format(line))
    first = job.start()
    first.wait_for_log("ready")
    looked_at(first, 4)
    assert len(first.stop_everything().events("checkpoint")) == rounds
    assert job.run().model_files()["state"] == kept


# Stands in for the hook, whose own tests need TensorFlow.
FIT = """
    import json, os, pathlib, signal, sys
    exchange = pathlib.Path(os.getcwd() + ".runner")
    plan = json.loads((exchange / "plan.json").read_text())
    print(json.dumps({**{key: plan[key] for key in ("round", "position", "base")}, "resume": len(plan["resume"])}))

    def send(event, folder, position):
        name = f"{position:06d}-{plan['start']:04d}" + (f"-{plan['round']:04d}" if plan["round"] else "")
        (exchange / folder / name).mkdir()
        (exchange / folder / name / "weights.npz").write_text(name)
        fields = {"event": event, "name": name, "epoch": position, "position": position, "needs": plan["base"]}
        fields.update(kind="keras", holds=[])
        with (exchange / "events.jsonl").open("a") as events: print(json.dumps(fields), file=events)

    if not plan["resume"]:
        send("staged", "staging", plan["position"] + 2)
        open("state", "w").write(str(plan["round"]))
        if plan["round"] == 0: sys.exit(85)
        send("standby", "standby", plan["position"] + 3)
    signal.signal(signal.SIGTERM, %s)
    print("ready")
    while True: signal.pause()
    """


def plans(start):
    return [json.loads(line) for line in start.log.splitlines() if line.startswith("{")]


def test_a_round_has_its_own_fit_checkpoints_and_a_warning_stores_the_standby(make_job):
    job = make_job(FIT % "signal.SIG_DFL")
    first = job.start()
    first.wait_for_log("ready")
    first.stop()
    base = ["000002-0001-0001"]
    assert plans(first)[1] == {"round": 1, "position": 2, "base": base, "resume": 0}
    assert first.names("checkpoint") == ["000002-0001", *base, "000004-0001-0001", "000005-0001-0001"]
    second = job.start()
    second.wait_for_log("ready")
    assert plans(second) == [{"round": 1, "position": 2, "base": base, "resume": 1}]
    assert (second.working_folder / "state").read_text() == "0"


@pytest.mark.full
def test_the_standby_does_not_wait_for_a_script_that_outlives_sigterm(make_job):
    start = make_job(FIT % "lambda *_: None").start()
    start.wait_for_log("ready")
    start.process.terminate()
    start.wait_until(lambda: 5 in start.positions("checkpoint"), "the standby")
    assert start.process.poll() is None


@pytest.mark.full
def test_after_a_warning_slow_uploads_skip_to_the_newest(chirp_job):
    backlog = "\n    [send('staged', 'staging', position) for position in (6, 7)]"
    script = (FIT % "signal.SIG_DFL").replace('    print("ready")', backlog + '\n    print("ready")')
    job, proxy = chirp_job(script.replace('if plan["round"] == 0: sys.exit(85)', ""))
    warned = threading.Event()

    def dawdle(command, path):
        if command == "rename" and path == "incoming/000002-0001":
            warned.wait(60)
            time.sleep(uploads.SLOW_SECONDS)

    proxy.fault = dawdle
    start = job.start(cwd=proxy.announce(job.scratch()))
    start.wait_for_log("ready")
    start.process.terminate()
    wait_for((start.working_folder.with_suffix(".runner") / "stopping").exists, "the runner to hear")
    warned.set()
    assert start.wait().positions("checkpoint") == [2, 7]


@pytest.mark.slow
@pytest.mark.full
def test_a_keras_script_repeats_its_fit_in_every_round(make_job):
    script = """
        import keras, numpy, os, sys
        model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
        model = keras.models.load_model("own.keras") if os.path.exists("own.keras") else model
        model.optimizer if model.compiled else model.compile("sgd", "mse")
        model.fit(numpy.ones((8, 2)), numpy.ones(8), epochs=2, verbose=0)
        model.save("own.keras")
        print("steps", int(model.optimizer.iterations))
        sys.exit(85 if model.optimizer.iterations < 4 else 0)
        """
    start = make_job(script).run()
    assert ("steps 4" in start.log, start.positions("epoch")) == (True, [1, 2, 3, 4])
    assert sorted(start.model_files()) == ["model.keras", "own.keras"]
