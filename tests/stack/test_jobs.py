"""Jobs through the API, on both real schedulers."""

import hashlib
import io
import json
import shlex

import numpy
import pytest

from gpuportal.practice.processes import wait_until
from tests.stack.harness import CLUSTERS, SLEEPER, unpack

pytestmark = pytest.mark.slow
both = pytest.mark.parametrize("cluster", CLUSTERS)


@both
def test_awkward_text_arrives_as_it_was(api, cluster):
    words = ["it's", 'a "b"', "two\nlines", "$(touch x)", "`id`", "$ENV(HOME)", "100%j", "<script>", "é", "", "\\"]
    script = (
        "# coding: utf-8\r\nimport json, sys, helper\r\n"
        "json.dump([sys.argv[1:], helper.VALUE, open('a, b%.txt').read()], open('out.json', 'w'))\r\nprint('é %s')\r\n"
    )
    files = [("helper.py", "VALUE = 7".encode("utf-16")), ("a, b%.txt", b"data")]
    job = api.submit(cluster, script.encode("utf-8-sig"), "mön modèle, $(v2).py", files, arguments=shlex.join(words))
    assert api.wait(job, "succeeded")["starts"] == 1
    assert api.log(job) == "é %s\n"
    assert json.loads(api.model(job)["out.json"]) == [words, 7, "data"]


@both
def test_a_scripts_own_archive_comes_back_byte_for_byte(api, cluster):
    script = (
        "import hashlib, os, tarfile\nopen('w', 'wb').write(os.urandom(30_000_000))\n"
        "with tarfile.open('model.tar.gz', 'w:gz', compresslevel=1) as archive: archive.add('w')\n"
        "print(hashlib.sha256(open('model.tar.gz', 'rb').read()).hexdigest())"
    )
    job = api.submit(cluster, script)
    api.wait(job, "succeeded")
    assert hashlib.sha256(api.get(f"jobs/{job}/artifacts/model.tar.gz").content).hexdigest() == api.log(job).strip()


@both
def test_a_silent_script_succeeds(api, cluster):
    job = api.submit(cluster, "open('empty', 'w').close()", gpus=0)
    api.wait(job, "succeeded")
    assert (api.log(job), api.model(job)) == ("", {"empty": b""})


@both
def test_a_failed_job_returns_its_log_and_last_checkpoint(api, cluster):
    script = """
import keras, numpy
class Crash(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        if epoch == 5:
            raise RuntimeError("in epoch six")
model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
model.fit(numpy.ones((8, 2)), numpy.ones(8), epochs=9, callbacks=[Crash()])
"""
    job_id = api.submit(cluster, script, checkpoint_epochs=2)
    job = api.wait(job_id, "failed")
    assert (job["exit_code"], job["checkpoint_epoch"], job["epochs"]) == (1, 4, 9)
    assert "RuntimeError: in epoch six" in job["reason"]
    assert "Traceback" in api.log(job_id)
    assert [x for x, _ in api.get(f"jobs/{job_id}/metrics").json()["loss"]] == [1, 2, 3, 4, 5]
    artifacts = api.get(f"jobs/{job_id}/artifacts").json()
    assert [artifact["epoch"] for artifact in artifacts] == [4, 2]
    files = unpack(api.get(f"jobs/{job_id}/artifacts/{artifacts[0]['name']}").content)
    with numpy.load(io.BytesIO(files["000004-0001/weights.npz"])) as saved:
        assert [saved[name].shape for name in saved.files] == [(2, 1), (1,)]


@both
@pytest.mark.parametrize("code", [3, 75])
def test_no_exit_code_of_a_script_passes_for_success_or_an_eviction(api, cluster, code):
    job = api.wait(api.submit(cluster, f"open('model.tar.gz', 'w').close()\nraise SystemExit({code})"), "failed")
    assert (job["exit_code"], job["starts"]) == (code, 1)


@both
def test_evictions_then_a_cancel_then_a_delete(api, portal, cluster):
    job_id = api.submit(cluster, SLEEPER)
    first = api.wait_for_output(job_id, "awake")
    for starts, hard in ((2, False), (3, True)):
        api.call("POST", f"jobs/{job_id}/interrupt", json={"hard": hard})
        api.wait_for_output(job_id, "awake", times=starts)
        job = api.get(f"jobs/{job_id}").json()  # the wait read the job before its log
        assert (job["starts"], job["scheduler_id"]) == (starts, first["scheduler_id"])
    assert api.cancel(job_id)["starts"] == 3
    assert [event["kind"] for event in api.get(f"jobs/{job_id}/events").json()].count("eviction") == 2

    (folder,) = portal.home.glob(f"practice/*/data/jobs/{job_id}-*")
    api.call("DELETE", f"jobs/{job_id}")
    wait_until(lambda: not folder.exists(), 30, "the job folder to go")


def test_each_pool_flag_routes_and_counts(api):
    pools = {pool["name"]: cluster["name"] for cluster in api.get("clusters").json() for pool in cluster["pools"]}
    assert list(pools) == ["gpulab", "backfill", "campus", "ospool", "normal", "preempt"]
    jobs = {pool: api.submit(cluster, SLEEPER, pools=pool) for pool, cluster in pools.items()}
    for pool, job in jobs.items():
        api.wait_for_output(job, "awake")
        assert [start["pool"] for start in api.get(f"jobs/{job}/starts").json()] == [pool]

    def usage():
        return {
            row["pool"]: (row["gpus"], row["in_use"]) for row in api.get("usage").json()["pools"] if row["gpu_hours"]
        }

    counts = {"gpulab": 4, "backfill": 2, "campus": 1, "ospool": 1, "normal": 4, "preempt": 4}
    wait_until(lambda: usage() == {pool: (gpus, 1) for pool, gpus in counts.items()}, 30, "one GPU in use in each pool")

    # Its one pool is full, and the idle GPUs of the others are not for it.
    waiting = api.submit("practice-htcondor", "print('ran')", pools="campus")
    api.wait(api.submit("practice-htcondor", "print('ran')"), "succeeded")
    assert api.wait(waiting, "queued")["starts"] == 0
    for job in jobs.values():
        api.cancel(job)
    api.wait(waiting, "succeeded")
    assert [start["pool"] for start in api.get(f"jobs/{waiting}/starts").json()] == ["campus"]


def test_jobs_go_on_when_each_part_of_the_portal_is_killed(api, portal):
    script = "import time\nfor n in range(100):\n    print(n)\n    time.sleep(0.1)"
    jobs = [api.submit(cluster, script) for cluster in CLUSTERS]
    api.wait_for_output(jobs[0], "0\n")
    redis = next(process for process in portal.family() if process.name() == "redis-server")
    for process in (portal.part("gpuportal.cli", "worker"), portal.part("gunicorn"), redis):
        process.kill()
    wait_until(lambda: portal.output.count("again after exit code") == 3 and portal.is_healthy(), 60, "the portal")
    for job in jobs:
        assert api.wait(job, "succeeded")["starts"] == 1
        assert api.log(job).split() == [str(n) for n in range(100)]
