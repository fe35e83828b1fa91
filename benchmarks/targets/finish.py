"""Script exits to model ready: from the end of a small Keras script's process until `model.tar.gz` has been downloaded.

The end is when its lock on a file falls. The job is watched through the API, as its page would be.
"""

import fcntl
import statistics
import time
from pathlib import Path

from benchmarks.targets import rig
from benchmarks.targets.row import Row
from tests.stack.harness import CLUSTERS, Api, Portal

ROUNDS = 5
SCRIPT = """
import fcntl, os, sys, time, keras, numpy
fcntl.flock(os.open(sys.argv[1], os.O_RDWR), fcntl.LOCK_EX)
print("locked", flush=True)
model = keras.Sequential([keras.Input((64,)), keras.layers.Dense(128, "relu"), keras.layers.Dense(1)])
model.compile("adam", "mse")
model.fit(numpy.ones((256, 64)), numpy.ones(256), epochs=3, verbose=0)
time.sleep(2)  # for the benchmark to hear of the lock
open("ended", "w").write(repr(time.time()))
"""


def once(portal: Portal, api: Api, cluster: str) -> tuple[float, float]:
    """The seconds since its exit, and since its last line."""
    with (portal.data / "lock").open("w") as lock:
        job = api.submit(cluster, SCRIPT, arguments=f"{rig.SHARED}/lock")
        api.wait_for_output(job, "locked")
        fcntl.flock(lock, fcntl.LOCK_EX)
        exited = time.time()
    api.wait(job, "succeeded")
    model = api.model(job)
    assert "model.keras" in model and exited > float(model["ended"])
    return time.time() - exited, time.time() - float(model["ended"])


def measure(folder: Path) -> list[Row]:
    rows = []
    with rig.started(folder) as portal:
        api = portal.client("admin")
        for cluster, title in zip(CLUSTERS, ("HTCondor", "Slurm"), strict=True):
            times, longer = zip(*(once(portal, api, cluster) for _ in range(ROUNDS)), strict=True)
            measured = f"{statistics.median(times):.2f} s (slowest {max(times):.2f})"
            beside = f"from its last line {statistics.median(longer):.2f} s"
            rows.append(Row(f"Script exits to model here, {title}", measured, beside, "3 s", max(times) <= 3))
    return rows
