"""Cases that need only the standard library."""

# ruff: noqa: B905

import argparse
import array
import collections
import csv
import dataclasses
import enum
import functools
import hashlib
import importlib
import io
import itertools
import logging
import math
import os
import queue
import random
import sys
import tempfile
import threading
import time
import types
import typing
import weakref
from pathlib import Path

import settings
from driver import epochs, is_new_process

Pair = collections.namedtuple("Pair", "low high")
T = typing.TypeVar("T")


class Phase(enum.Enum):
    WARM = 1
    MAIN = 2


@dataclasses.dataclass(frozen=True)
class Key:
    number: int


class Slotted(typing.Generic[T]):
    __slots__ = ("__hidden", "total", "unset")

    def add(self, amount):
        self.total = self.__hidden = getattr(self, "total", 0) + amount


class Stopper:
    made = 0

    def __init__(self):
        Stopper.made += 1
        self.best, self.waited = None, 0

    def __call__(self, loss):
        self.waited = 0 if self.best is None or loss < self.best else self.waited + 1
        self.best = min(loss, self.best or loss)

    @property
    def trap(self):
        raise AssertionError("a property was read")

    def __getattr__(self, name):
        random.random()
        raise AttributeError(name)


class Config(dict):
    def __init__(self, **values):
        super().__init__(values)
        self.__dict__ = self


def case_exact_variables():
    best, losses, odd = float("inf"), [], (float("nan"), -0.0, 1j, b"x")
    for epoch in epochs(5):
        losses.append(random.random())
        best = min(best, losses[-1])
        if epoch == 1:
            late = [epoch, odd]
    return best, losses, late


def case_exact_top_level():
    sys.modules.pop("top_level", None)
    try:
        return importlib.import_module("top_level").result
    finally:
        sys.modules.pop("top_level", None)


def case_exact_objects_and_classes():
    Stopper.made = 0
    stopper, slotted, made, phase = Stopper(), Slotted(), [], Phase.WARM
    for epoch in epochs(5):
        stopper(random.random())
        slotted.add(random.random())
        made.append((Stopper(), Slotted(), Config(epoch=epoch), phase, int, types.SimpleNamespace(a=epoch)))
        made[0][2].epoch += 1
        phase = Phase.MAIN
    return vars(stopper), slotted.total, Stopper.made, [(dict(each[2]), *each[3:]) for each in made]


def case_exact_containers():
    recent, counts = collections.deque(maxlen=3), collections.defaultdict(lambda: collections.defaultdict(list))
    seen, ordered, tally, raw = set(), collections.OrderedDict(), collections.Counter(), bytearray()
    args, numbers, text = argparse.Namespace(lr=1.0), array.array("d"), io.StringIO()
    keys = ordered.keys()
    for epoch in epochs(5):
        value = random.random()
        recent.append(Pair(value, collections.deque([epoch], 2)))
        counts[epoch % 2][Key(0)].append(value)
        seen |= {Key(epoch), frozenset([epoch]), str(epoch)}
        ordered[epoch] = value
        ordered.move_to_end(0)
        tally[epoch % 3] += 1
        raw.append(epoch)
        numbers.append(value)
        text.write(str(epoch))
        args.lr /= 2
    return list(recent), counts, len(seen), Key(1) in seen, list(keys), tally, raw, args, numbers, text.getvalue()


def case_exact_aliases_and_cycles():
    shared, other = [], [0]
    holder, chain = {"a": shared, "b": other}, None
    for epoch in epochs(5):
        if epoch == 0:
            holder["b"] = fresh = shared
            ring = [other]
            ring.append((ring,))
            stopper = Stopper()
            weak = weakref.ref(stopper)
            for link in range(3000):
                chain = [chain, link]
        fresh.append(epoch)
        ring[1][0][0].append(epoch)
    return holder, other, weak() is stopper, chain[0][0][1]


def case_exact_closures():
    total = 0.0

    def counter():
        count = 0

        def bump(history=[]):  # noqa: B006
            nonlocal count
            count += 1
            history.append(count)
            return sum(history)

        return bump

    def add(amount):
        nonlocal total
        total += amount

    bump, results = counter(), []
    for epoch in epochs(5):
        add(random.random())
        if epoch == 0:
            read, second, bound = (lambda: total), counter(), results.append
            scaled = functools.partial(round, ndigits=3)
        bound((bump(), second(), scaled(read())))
    return total, results


def case_exact_callers_and_methods():
    class Trainer:
        def __init__(self):
            self.step, self.rng = 0, random.Random(5)

        def fit(self):
            for _ in epochs(5):
                self.step += self.rng.gauss(0, 1)
                report(self.step)

    def report(value):
        nonlocal last
        last += value

    last, trainer = 0, Trainer()
    trainer.fit()
    return trainer.step, last


def case_exact_modules():
    settings.step, settings.seen[:] = 0, []
    sys.modules.pop("imported_late", None)
    for epoch in epochs(5):
        import imported_late

        settings.advance()
        imported_late.call(epoch)
    sys.modules.pop("imported_late")
    return settings.step, settings.seen, [note.text for note in imported_late.calls]


def case_exact_iterators():
    rates, ring, count = iter([5, 4, 3, 2, 1]), itertools.cycle("abc"), itertools.count(10)
    both, keys, drawn = enumerate(zip(range(9), "abcdefgh")), iter(dict.fromkeys("vwxyz")), []
    idle = (item for item in range(3))
    next(idle)
    for _ in epochs(5):
        drawn.append((next(rates), next(ring), next(count), next(both), next(keys)))
        spent = (item for item in range(3))
        drawn.append(sum(spent))
    return drawn, next(idle)


def case_exact_endless_generators():
    def batches(samples):
        passes = 0
        while True:
            random.shuffle(samples)
            passes += 1
            for start in range(0, len(samples), 2):
                yield passes, samples[start : start + 2]

    def noise(level):
        while True:
            level += random.random()
            yield level

    feed, begun, drawn = batches(list(range(14))), noise(0), []
    next(begun)
    for _ in epochs(5):
        drawn += [next(begun), *itertools.islice(feed, 5)]
    return drawn


def case_exact_handles():
    logger, log = logging.getLogger("training"), open(os.devnull, "w")  # noqa: PTH123, SIM115
    writer, digest_before = csv.writer(log), hashlib.md5()
    source, read = Path(__file__).open("rb"), []  # noqa: SIM115
    digest_before.update(b"the loop never mentions it")
    for epoch in epochs(5):
        with Path("scratch.csv").open("w") as file:
            rows = csv.DictWriter(file, ["epoch"])
            rows.writeheader()
        inner = logging.getLogger("inner")
        writer.writerow([epoch])
        logger.debug(inner.name)
        read.append(source.read(7))
    return read


def case_exact_values_that_came_out_differently():
    entropy = random.Random(is_new_process())
    order, rate, labels = (
        entropy.sample(range(5000), 5000),
        entropy.random(),
        dict(enumerate(entropy.sample("abcde", 5))),
    )
    nested, total = [[entropy.random()] for _ in range(2000)], []
    for epoch in epochs(5):
        row = nested[epoch]
        total.append((order[epoch] * rate, labels[epoch], row[0]))
    return total


def case_exact_places():
    pid, scratch, start = os.getpid(), tempfile.mkdtemp(dir=Path.cwd().parent), time.time()
    out = Path.cwd() / "runs" / ("second" if is_new_process() else "first")
    out.mkdir(parents=True, exist_ok=True)
    paths, saved = [f"{Path.cwd()}/{number}.jpg" for number in range(100_000)], []
    began = start
    for epoch in epochs(5):
        saved.append(str(out / str(epoch)))
    is_here = all(path.startswith(f"{Path.cwd()}/") for path in [*saved, paths[7]])
    return pid == os.getpid(), Path(scratch).exists(), began == start, out.name, is_here


def case_exact_clocks():
    gaps, start, workers = [], time.perf_counter(), os.getpid() % 1000

    def describe():
        return time.perf_counter() - start >= 0, workers == os.getpid() % 1000

    for epoch in epochs(5):
        gaps.append(describe())
        if epoch:
            gaps.append(0 <= time.time() - stamp < 500 and 0 <= time.perf_counter() - t0 < 500)  # noqa: F821
        stamp, t0 = time.time(), time.perf_counter()  # noqa: F841
    return gaps


def case_exact_large_data():
    samples, total = [([number, number + 1], {"label": number % 7}) for number in range(30_000)], 0
    for _ in epochs(5):
        for sample in samples[:3]:
            total += sample[0][1]
    return total, sample is samples[2]


def case_exact_large_data_that_changes():
    samples, edited = [[number] for number in range(2000)], [{"seen": 0} for _ in range(2000)]
    twin, vocabulary = list(samples), {str(number) for number in range(2000)}
    for epoch in epochs(5):
        random.shuffle(samples)
        edited[epoch]["seen"] += epoch
        if epoch == 3:
            samples[0].append("through the alias")
    return samples, twin, edited, len(vocabulary)


def case_exact_objects_in_sets_and_behind_proxies():
    agents, phases, stopper, local = {Stopper(), Stopper()}, {Phase.WARM}, Stopper(), threading.local()
    rounding, local.count = math.floor if is_new_process() else math.ceil, 0
    for epoch in epochs(5):
        for agent in agents:
            agent(rounding(epoch + 0.5))
        phases.add(Phase.MAIN)
        local.count += 1
        if epoch == 0:
            proxy, source = weakref.proxy(stopper), Path("settings.py").open()  # noqa: SIM115
        proxy(ord(source.read(1)))
    return [vars(agent) for agent in agents], len(phases), vars(stopper), local.count, rounding(0.5)


def case_exact_many_objects_that_change():
    agents, slotted = [Stopper() for _ in range(1500)], [Slotted() for _ in range(1500)]
    for epoch in epochs(5):
        agents[700].waited += epoch
        slotted[700].add(epoch)
    return agents[700].waited, slotted[700].total


def case_exact_named():
    class Counter:
        def __init__(self):
            self.count, self.digest = 0, hashlib.md5()

        def state_dict(self):
            return {"count": self.count}

        def load_state_dict(self, state):
            self.count = state["count"]

    counter, best, kept, unnamed = Counter(), 0.0, {"history": []}, (item for item in itertools.count())
    for _ in epochs(5, names={"counter": counter, "best": best, "history": kept["history"]}):
        next(unnamed)
        counter.count += 1
        best = max(best, random.random())
        kept["history"].append(best)
    return counter.count, best, kept


def case_obstacle_generator():
    def forever():
        while True:
            yield from "abc"

    batches, total = forever(), ""
    next(batches)
    for _ in epochs(5):
        total += next(batches)


def case_obstacle_c_object():
    state = {"digest": hashlib.md5()}
    for _ in epochs(5):
        state["digest"].update(b"x")


def case_obstacle_queue():
    inbox = queue.Queue()
    for epoch in epochs(5):
        inbox.put(epoch)


def case_obstacle_class():
    for _ in epochs(5):

        class Local:
            pass


def case_obstacle_named_number():
    lowest = 1.0
    for _ in epochs(5, names={"best": lowest}):
        lowest /= 2


def case_mismatch_split():
    split = random.Random(is_new_process()).sample(range(300_000), 200_000)
    for epoch in epochs(5):
        split[epoch]


def _flip(name):
    def tamper(folder):
        content = bytearray((folder / name).read_bytes())
        content[len(content) // 2] ^= 1
        (folder / name).write_bytes(content)

    return tamper


def case_mismatch_damaged_data():
    weights = bytearray(100_000)
    for epoch in epochs(5, tamper=_flip("variables.bin")):
        weights[epoch] = 1


def case_mismatch_damaged_graph():
    for _ in epochs(5, tamper=_flip("variables.pickle")):
        pass


def _break(kind, method, replacement):
    """Makes one step of the restore go wrong, once."""

    def tamper(folder):
        from gpuportal.runner.hook.state.kinds.base import KINDS

        def once(*arguments):
            delattr(KINDS[kind], method)
            return replacement(*arguments)

        setattr(KINDS[kind], method, once)

    return tamper


def case_mismatch_value_not_restored():
    stopper = Stopper()
    for epoch in epochs(5, tamper=_break("Instance", "fill", lambda *_: None)):
        stopper(epoch + 1)


def case_mismatch_alias_not_restored():
    def copy_members(value, node, rebuild):
        value.extend(list(item) for item in rebuild.items(node))

    pair = collections.deque()
    for _ in epochs(5, tamper=_break("Deque", "fill", copy_members)):
        pair.extend([[]] * 2)


def case_corrected():
    args = argparse.Namespace(epochs=6, rate=10) if is_new_process() else argparse.Namespace(epochs=4, rate=1)
    total, per_epoch, state = 0, [None] * args.epochs, {"rate": args.rate, "steps": 0}
    order = list(range(args.epochs))
    if is_new_process():
        added = "new"
    else:
        removed = 0
    for epoch in epochs(args.epochs, corrected=True):
        total += state["rate"]
        state["steps"] += 1
        order.append(order.pop(0))
        per_epoch[epoch] = total
        if not is_new_process():
            removed += 1
    return per_epoch, state, is_new_process() and added, sorted(order)
