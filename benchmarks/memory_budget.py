"""Compares the peak memory and the time of a deep model under the runner, without a memory budget and with one.

From the checkout's root, with 4 GB of memory free: .venv/bin/python -m benchmarks.memory_budget
"""

import argparse
import contextlib
import json
import statistics
import sys
import tempfile
from pathlib import Path

from tests.runner.harness import Job

TARGET = 0.6
SCRIPT = """
import json, resource, sys, time
import keras, numpy

blocks, steps = map(int, sys.argv[1:])
keras.utils.set_random_seed(0)
x = numpy.random.rand(64 * steps, 64, 64, 3).astype("float32")
images = keras.Input(x.shape[1:])
hidden = keras.layers.Conv2D(16, 3, padding="same")(images)
for _ in range(blocks):
    block = keras.layers.Conv2D(16, 3, padding="same", kernel_regularizer="l2")(hidden)
    block = keras.layers.ReLU()(keras.layers.BatchNormalization()(block))
    hidden = keras.layers.Add()([hidden, keras.layers.Dropout(0.1)(block)])
model = keras.Model(images, keras.layers.Dense(1)(keras.layers.GlobalAveragePooling2D()(hidden)))
model.compile(keras.optimizers.SGD(1e-5), "mse")


class Clock(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        marks.append((time.process_time(), time.perf_counter()))


marks = [(time.process_time(), time.perf_counter())]
loss = model.fit(x, x.mean(axis=(1, 2, 3)), batch_size=64, verbose=0, callbacks=[Clock()]).history["loss"][0]
cpu, wall = numpy.diff(marks, axis=0).T.tolist()
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
print("MEASURED", json.dumps({"peak": peak, "cpu": cpu, "wall": wall, "loss": loss}))
"""


def measure(budget: int | None, blocks: int, steps: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        job = Job(Path(folder), SCRIPT, arguments=[str(blocks), str(steps)], memory_budget=budget)
        with contextlib.closing(job):
            start = job.start()
            if start.process.wait():
                sys.exit(f"The script failed:\n{start.story}")
        found = json.loads(start.log.partition("MEASURED")[2].splitlines()[0])
        result = {name: statistics.median(found[name][1:]) for name in ("cpu", "wall")}
        print(
            f"{'plain ' if budget is None else 'budget'}: peak {found['peak']:,.0f} MB; a step takes "
            f"{result['cpu']:.1f} s of CPU time ({result['wall']:.1f} s of wall time), the first "
            f"{found['cpu'][0]:.1f} s; loss {found['loss']:.7g}",
            *start.notices,
            sep="\n  ",
            flush=True,
        )
    return {**result, "peak": found["peak"]}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.memory_budget", description=__doc__)
    parser.add_argument("--budget", type=int, default=600, help="in MB (default: 600)")
    parser.add_argument("--blocks", type=int, default=32, help="residual blocks (default: 32)")
    parser.add_argument("--steps", type=int, default=4, help="the first is timed apart (default: 4)")
    options = parser.parse_args()
    if options.steps < 2 or options.blocks < 1 or options.budget < 1:
        parser.error("--steps must be 2 or more, and --blocks and --budget 1 or more.")
    plain, budgeted = (measure(budget, options.blocks, options.steps) for budget in (None, options.budget))
    peak, cpu, wall = (budgeted[name] / plain[name] for name in ("peak", "cpu", "wall"))
    print(f"budget / plain: peak memory {peak:.2f}, a step's CPU time {cpu:.2f}, its wall time {wall:.2f}")
    if peak > TARGET:
        sys.exit(f"The peak is over {TARGET} of plain.")


if __name__ == "__main__":
    main()
