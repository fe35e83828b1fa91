"""Interrupt several kinds of loader in their second epoch, and print what follows a replay."""

import copy
import json
import os
import random

import numpy as np
import torch
from gpuportal.runner.hook.budget import Budget
from gpuportal.runner.hook.trainers.replay import Replay
from gpuportal.runner.hook.trainers.tape import Tape
from torch.utils.data import DataLoader

from bits import Noisy, Stream


class Counted(Noisy):
    reads = 0

    def __getitem__(self, index):
        Counted.reads += 1
        return {**super().__getitem__(index), "index": index}


class InPlace:
    def __init__(self):
        self.order = list(range(96))

    def __iter__(self):
        random.shuffle(self.order)
        return iter(self.order)


class Unseeded(InPlace):
    def __iter__(self):
        return iter(random.SystemRandom().sample(self.order, 96))


LOADERS = {
    "plain": lambda: DataLoader(Counted(96), 2, shuffle=True),
    "workers": lambda: DataLoader(Counted(96), 2, shuffle=True, num_workers=1),
    "persistent": lambda: DataLoader(Counted(96), 2, shuffle=True, num_workers=1, persistent_workers=True),
    "calm": lambda: DataLoader(Counted(96, 0), 2, shuffle=True, num_workers=1, persistent_workers=True),
    "sampler": lambda: DataLoader(Counted(96), 2, sampler=InPlace()),
    "unseeded": lambda: DataLoader(Counted(96), 2, sampler=Unseeded()),
    "stream": lambda: DataLoader(Stream(), 1),
}


def train(tape, iterator, count):
    return [(tape.fetch(iterator.__next__), torch.rand(()), np.random.rand())[0] for _ in range(count)]


def compare(make, seconds):
    loader = make()
    tape = Tape([loader])
    for count in (48, 30):
        iterator = tape.open(0, loader.__iter__)
        train(tape, iterator, count)
    saved, final = copy.deepcopy(tape.save()), tape.generators.read()
    expected = train(tape, iterator, 18)

    loader, iterators, Counted.reads = make(), [], 0
    tape = Tape([loader])
    os.environ["GPUPORTAL_REPLAY_SECONDS"] = str(seconds)
    replay = Replay(tape, lambda _: iterators.append(iter(loader)) or iterators[-1], bool, Budget())
    doubt, reads = replay.run(saved, True, final, None), Counted.reads
    tape.generators.write(final)
    found = train(tape, iterators[-1], 18)
    same = [
        name
        for name in ("index", "x")
        if name in found[0] and all(a[name].equal(b[name]) for a, b in zip(expected, found))
    ]
    return {"doubt": doubt, "same": same, "reads": reads}


print(
    json.dumps({f"{name} {seconds}": compare(make, seconds) for name, make in LOADERS.items() for seconds in (600, 0)})
)
