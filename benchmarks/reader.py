"""Measures how many megabytes of log the doctor reads per second of CPU time, for progress and causes together.

From the checkout's root: .venv/bin/python -m benchmarks.reader
"""

import argparse
import json
import random
import time
from collections.abc import Callable, Iterator

from gpuportal.doctor.reading import Reading

STEPS = 500
PIECE = 1 << 20
RUNS = 3


def keras(epoch: int, step: int, loss: float) -> str:
    full = 20 * step // STEPS
    line = (
        f"\x1b[1m{step:3}/{STEPS}\x1b[0m \x1b[32m{'━' * full}\x1b[0m\x1b[37m{'━' * (20 - full)}\x1b[0m "
        f"\x1b[1m{(STEPS - step) // 20 if step < STEPS else 25}s\x1b[0m 50ms/step"
        f" - accuracy: {1 - loss:.4f} - loss: {loss:.4f}"
    )
    heading = f"Epoch {epoch}/100000\n" if step == 1 else "\b" * 75
    return f"{heading}\r{line}" + (f" - val_loss: {loss + 0.1:.4f}\n" if step == STEPS else "")


def tqdm(epoch: int, step: int, loss: float) -> str:
    opening = f"\rEpoch {epoch}:   0%|          | 0/{STEPS} [00:00<?, ?it/s]" if step == 1 else ""
    return (
        f"{opening}\rEpoch {epoch}: {step // 5:3}%|{'█' * (step // 50):10}| {step}/{STEPS} "
        f"[00:{step // 10:02}<00:{(STEPS - step) // 10:02}, {10 + loss:.2f}it/s, loss={loss:.3g}]"
    ) + ("\n" if step == STEPS else "")


def short_lines(epoch: int, step: int, loss: float) -> str:
    return f"step {(epoch - 1) * STEPS + step} loss {loss:.4f}\n"


def slow_lines(epoch: int, step: int, loss: float) -> str:
    return f"iter {(epoch - 1) * STEPS + step}: loss {loss:.4f} ({12 + loss:.2f} s/it)\n"


def headings(epoch: int, step: int, loss: float) -> str:
    return f"Epoch {(epoch - 1) * STEPS + step}/9000000\n9/9 - 1s - 99ms/step - loss: {loss:.4f} - val_loss: 0.5000\n"


def logged(epoch: int, step: int, loss: float) -> str:
    now = time.strftime("%m/%d %H:%M:%S", time.gmtime((epoch * STEPS + step) * 0.4))
    return (
        f"{now} - mmengine - INFO - Epoch(train)  [{epoch}][{step:3}/{STEPS}]  lr: 2.0000e-03  eta: 9:41:07  "
        f"time: 0.4127  data_time: 0.0094  memory: 6214  loss: {loss:.4f}  loss_cls: {loss / 3:.4f}\n"
    )


def json_lines(epoch: int, step: int, loss: float) -> str:
    return json.dumps({"epoch": epoch, "step": step, "loss": loss, "lr": 1e-4, "grad_norm": loss * 7}) + "\n"


def no_training(epoch: int, step: int, loss: float) -> str:
    return f"  inflating: data/class_{step % 17}/{int(loss * 1e15):x}.jpg\n"


Style = Callable[[int, int, float], str]
STYLES: list[Style] = [keras, tqdm, short_lines, slow_lines, headings, logged, json_lines, no_training]


def epochs_of(style: Style) -> Iterator[bytes]:
    chance = random.Random(0)
    for epoch in range(1, 1_000_000):
        yield "".join(style(epoch, step, chance.random()) for step in range(1, STEPS + 1)).encode()


def log_of(style: Style, size: int) -> bytes:
    log = bytearray()
    for epoch in epochs_of(style):
        log += epoch
        if len(log) >= size:
            break
    return bytes(log)


def measure(log: bytes) -> tuple[float, int]:
    """CPU seconds, and points. As in the portal, the reader is rebuilt from its state for each piece."""
    began = time.process_time()
    state, points = None, 0
    for start in range(0, len(log), PIECE):
        reader = Reading(state)
        points += len(reader.feed(log[start : start + PIECE]))
        assert reader.progress
        state = reader.save()
    return time.process_time() - began, points


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=50)
    arguments = parser.parse_args()
    for style in STYLES:
        log = log_of(style, arguments.megabytes * 1_000_000)
        runs = sorted(measure(log) for _ in range(RUNS))
        best, median, worst = (len(log) / 1e6 / runs[index][0] for index in (0, RUNS // 2, -1))
        print(f"{style.__name__:12} {median:4.0f} MB/s ({worst:.0f} to {best:.0f}), {runs[0][1]} points")


if __name__ == "__main__":
    main()
