"""Data for the scripts, and the lines by which two of their runs are compared."""

import hashlib
import random

import numpy as np
import torch

torch.set_num_threads(1)


def show(name, *values):
    print(f"\nRESULT {name} {' '.join(map(describe, values))}", flush=True)


def describe(value):
    if hasattr(value, "state_dict"):
        return hashlib.sha256(describe(value.state_dict()).encode()).hexdigest()[:16]
    if isinstance(value, dict):
        return describe(sorted(value.items(), key=lambda item: str(item[0])))
    if isinstance(value, (list, tuple)):
        return f"[{','.join(map(describe, value))}]"
    return str(value.tolist() if hasattr(value, "tolist") else value)


class Noisy(torch.utils.data.Dataset):
    """Augments from all three global generators."""

    def __init__(self, count=48, noise=0.1):
        self.x = torch.randn(count, 4, generator=torch.Generator().manual_seed(count))
        self.noise = noise

    def __len__(self):
        return len(self.x)

    def __getitem__(self, index):
        x = self.x[index]
        noisy = x + self.noise * (torch.randn(4) + random.random() + np.random.rand()) if self.noise else x
        return {"x": noisy, "labels": int(x.sum() > 0)}


class Stream(torch.utils.data.IterableDataset):
    """Shuffles through a buffer, with the generator that dropout uses too, and differs from pass to pass."""

    def __init__(self):
        self.samples, self.passes = Noisy(), 0

    def __iter__(self):
        self.passes += 1
        buffer = []
        for index in range(len(self.samples)):
            buffer.append(self.samples[(index + self.passes) % len(self.samples)])
            if len(buffer) > 6:
                yield buffer.pop(int(torch.randint(len(buffer), ())))
        yield from buffer


def net():
    layers = torch.nn
    return layers.Sequential(
        layers.Linear(4, 8), layers.BatchNorm1d(8), layers.ReLU(), layers.Dropout(0.2), layers.Linear(8, 2)
    )
