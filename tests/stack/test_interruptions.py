"""No training lost, from the API down to the real schedulers."""

import contextlib
import json
import re
import time

import pytest

from gpuportal.practice.processes import wait_until
from tests.stack.harness import CLUSTERS, SLEEPER

pytestmark = pytest.mark.slow
both = pytest.mark.parametrize("cluster", CLUSTERS)
HTCONDOR, SLURM = CLUSTERS

# Waits in the epoch that its argument names, so that a test knows where an interruption finds it.
KERAS = """
import json, os, sys, time, keras, numpy
class Wait(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        print("in epoch", epoch + 1)
        while str(epoch + 1) in sys.argv[2:] and not os.path.exists(f"{sys.argv[1]}.{epoch + 1}"):
            time.sleep(0.1)
model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
model.compile("adam", "mse")
model.fit(numpy.ones((8, 2)), numpy.ones(8), batch_size=2, epochs=9, callbacks=[Wait()], verbose=0)
json.dump(int(model.optimizer.iterations), open("steps.json", "w"))
"""
# Checkpoints itself as CHTC's templates do, and ends once its gate is open.
COUNTER = """
import os, sys, time
count = int(open("count").read()) if os.path.exists("count") else 0
print("round", count)
if os.path.exists(sys.argv[1]):
    sys.exit(0)
time.sleep(1)
open("count.new", "w").write(str(count + 1))
os.replace("count.new", "count")
sys.exit(85)
"""


@pytest.fixture
def gate(portal, request):
    """A file that jobs wait for: `inside` is their path to it."""

    class Gate:
        name = re.sub(r"\W", "_", request.node.name)
        inside = f"/practice/data/{name}"

        def open(self, suffix=""):
            (portal.data / f"{self.name}{suffix}").touch()

    return Gate()


@contextlib.contextmanager
def chirp(portal, on):
    extra = portal.data / "htcondor/extra.conf"
    extra.write_text(f"ENABLE_CHIRP = {on}\n")
    portal.login("condor_reconfig")
    try:
        yield
    finally:
        extra.unlink()
        portal.login("condor_reconfig")


def rounds(api, job):
    return [int(number) for number in re.findall(r"^round (\d+)$", api.log(job), re.MULTILINE)]


def resumed_from(api, job):
    return [int(re.search(r"epoch (\d+)", text)[1]) for text in api.events(job, "resume")]


@pytest.mark.full
@pytest.mark.parametrize(("cluster", "chirp_on"), [(HTCONDOR, True), (HTCONDOR, False), (SLURM, True)])
def test_a_warning_loses_no_finished_epoch_and_none_loses_one_interval(api, portal, gate, cluster, chirp_on):
    # Without chirp the script is stopped for checkpoint 6, and if it has finished epoch 7 by then, that is kept too.
    kept = (6,) if chirp_on else (6, 7)
    with chirp(portal, chirp_on):
        job = api.submit(cluster, KERAS, arguments=f"{gate.inside} 3 8 9", checkpoint_epochs=4)
        for epoch, hard in ((3, False), (8, True)):
            api.wait_for_output(job, f"in epoch {epoch}")
            if hard:
                api.wait(job, lambda job: job["checkpoint_epoch"] in kept)
            api.call("POST", f"jobs/{job}/interrupt", json={"hard": hard})
            api.wait_for_output(job, f"in epoch {epoch}", times=2)
            gate.open(f".{epoch}")
        api.wait_for_output(job, "in epoch 9")
        assert api.pause(job)["checkpoint_epoch"] == 8
        gate.open(".9")
        api.resume(job, cluster=SLURM if cluster == HTCONDOR else HTCONDOR)
        assert api.wait(job, "succeeded")["starts"] == 4
    assert resumed_from(api, job) in [[2, epoch, 8] for epoch in kept]
    assert json.loads(api.model(job)["steps.json"]) == 9 * 4
    assert [x for x, _ in api.get(f"jobs/{job}/metrics").json()["loss"]] == list(range(1, 10))


def test_a_shell_script_that_exits_85_moves_there_and_back_and_is_pruned(api, portal, gate):
    script = f'#!/bin/bash\r\npython counter.py "{gate.inside}"\r\n'
    job = api.submit(HTCONDOR, script, "run.sh", [("counter.py", COUNTER)], keep_checkpoints=2)
    for reached, cluster in ((2, SLURM), (5, HTCONDOR)):
        api.wait(job, lambda _, reached=reached: max(rounds(api, job), default=0) >= reached)
        api.pause(job)
        api.resume(job, cluster=cluster)
    gate.open()
    assert api.wait(job, "succeeded")["starts"] == 3
    seen = rounds(api, job)
    assert seen == sorted(seen)
    assert set(seen) == set(range(int(api.model(job)["count"]) + 1))
    assert [row["kind"] for row in api.get(f"jobs/{job}/artifacts").json()] == ["model", "checkpoint", "checkpoint"]
    first = api.get(f"jobs/{job}/submissions").json()[0]["folder"].rpartition("/")[2]
    wait_until(lambda: not (portal.data / "jobs" / first).exists(), 60, "the folder that it left to go")


@pytest.mark.full
@pytest.mark.parametrize("site", ["htcondor", "htcondor without chirp", "slurm", "slurm without requeue"])
def test_a_job_goes_on_past_its_time_limit(api, portal, gate, site):
    by_portal = site == "slurm without requeue"
    with chirp(portal, site != "htcondor without chirp"):
        job = api.submit(
            SLURM if "slurm" in site else HTCONDOR,
            COUNTER.replace("sleep(1)", "sleep(70 if count == 2 and time.time() < float(sys.argv[2]) else 1)"),
            arguments=f"{gate.inside} {time.time() + 40}",
            minutes=1,
        )
        first = api.wait_for_output(job, "round 0")
        if by_portal:
            portal.login(f"scontrol update JobId={first['scheduler_id']} Requeue=0")
            api.wait(job, lambda job: job["needs_portal"])
        api.wait(job, lambda job: job["starts"] == 2, 240)
        gate.open()
        last = api.wait(job, "succeeded")
    assert (last["scheduler_id"] != first["scheduler_id"]) == by_portal
    assert "just before its time limit" in api.events(job, "stop")[0]
    assert rounds(api, job) == sorted(rounds(api, job))
    assert int(api.model(job)["count"]) >= 2


@both
def test_a_job_over_its_memory_is_held_and_resumes_with_more(api, gate, cluster):
    script = f"import os, time\nx = b'x' * 300_000_000\nwhile not os.path.exists({gate.inside!r}): time.sleep(0.1)"
    job_id = api.submit(cluster, script, memory_mb=128)
    job = api.wait(job_id, "held")
    assert "more than the 128 MB" in job["reason"]
    assert job["findings"][0]["cause"] == "host-oom"
    gate.open()
    api.resume(job_id, memory_mb=1024)
    assert api.wait(job_id, "succeeded")["findings"] == []


@pytest.mark.full
@both
def test_a_job_that_restarts_without_progress_stops(api, cluster):
    job = api.submit(cluster, SLEEPER)
    for times in range(1, 6):
        api.wait_for_output(job, "awake", times)
        api.call("POST", f"jobs/{job}/interrupt")
    assert "5 times in a row without progress" in api.wait(job, "failed")["reason"]
    assert api.log(job).count("awake") == 5


@both
def test_files_are_fetched_while_it_runs_and_those_not_chosen_stay(api, gate, cluster):
    script = (
        "import os, time\nos.mkdir('cache')\nopen('cache/é 1.bin', 'w').write('early')\nopen('a.csv', 'w').write('1')\n"
        f"while not os.path.exists({gate.inside!r}): time.sleep(0.1)\nopen('cache/é 1.bin', 'w').write('late')"
    )
    job = api.submit(cluster, script, outputs="*.csv")

    def fetch(size):
        def listed():
            return {item["path"]: item for item in api.get(f"jobs/{job}/files").json()["items"]}.get("cache/é 1.bin")

        wait_until(lambda: (listed() or {}).get("size") == size, 60, "the file to be listed")
        name = api.call("POST", f"jobs/{job}/files", json={"path": "cache/é 1.bin"}).json()["name"]
        wait_until(lambda: listed()["copy"]["state"] != "fetching", 60, "the file to come")
        return api.get(f"jobs/{job}/artifacts/{name}").text

    assert fetch(5) == "early"
    gate.open()
    api.wait(job, "succeeded")
    assert api.model(job) == {"a.csv": b"1"}
    assert fetch(4) == "late"
