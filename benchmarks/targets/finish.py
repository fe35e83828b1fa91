"""Script exits to model ready: from a small Keras script's last line until `model.tar.gz` has been downloaded.

That includes exporting the model and TensorFlow's own shutdown. The job is watched, as its page would.
"""

import statistics
import time
from pathlib import Path

from benchmarks.targets import rig
from benchmarks.targets.row import Row
from tests.stack.harness import CLUSTERS, Api

ROUNDS = 5
SCRIPT = """
import time, keras, numpy
model = keras.Sequential([keras.Input((64,)), keras.layers.Dense(128, "relu"), keras.layers.Dense(1)])
model.compile("adam", "mse")
model.fit(numpy.ones((256, 64)), numpy.ones(256), epochs=3, verbose=0)
open("ended", "w").write(repr(time.time()))
"""


def once(api: Api, cluster: str) -> float:
    job = api.submit(cluster, SCRIPT)
    api.wait(job, "succeeded")
    model = api.model(job)
    assert len(model) > 1, "The trained model is missing."
    return time.time() - float(model["ended"])


def measure(folder: Path) -> list[Row]:
    rows = []
    with rig.started(folder) as portal:
        api = portal.client("admin")
        for cluster, title in zip(CLUSTERS, ("HTCondor", "Slurm"), strict=True):
            times = [once(api, cluster) for _ in range(ROUNDS)]
            measured = f"{statistics.median(times):.2f} s (slowest {max(times):.2f})"
            rows.append(Row(f"Script ends to model here, {title}", measured, "", "3 s", max(times) <= 3))
    return rows
