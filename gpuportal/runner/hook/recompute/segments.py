"""Cut the forward pass into segments, and work out the step's peak memory with any of them recomputed."""

from __future__ import annotations

import collections
import itertools
from dataclasses import dataclass
from typing import Iterator

from .dataflow import Node, Value

SEGMENT_COUNTS = (2, 3, 4, 6, 8, 11, 16, 23, 32, 45, 64, 90, 128)
WORTHWHILE = 0.99  # where nothing fits, peaks this close count as equal


class Segment:
    """Forward ops whose results are dropped, unless a later forward op reads them, and made again at `place`."""

    def __init__(self, nodes: list[Node]) -> None:
        end = nodes[-1].place
        made = [value for node in nodes for value in node.outputs if value.buffer is value]
        self._dropped = {value for value in made if not value.is_pinned and value.last_forward <= end}
        self.saved = [value for value in made if value.is_saved and value in self._dropped]
        readers = {node for value in self.saved for node in value.readers if node.is_backward and node.reads}
        self.uses = [use for node in sorted(readers, key=_place) for use in self._uses(node)]
        self.place = self.uses[0][0].place if self.uses else 0
        wanted = {node.inputs[index].maker for node, index in self.uses}
        pending = list(wanted)
        while pending:
            makers = {value.maker for value in pending.pop().inputs if self.drops(value)} - wanted
            wanted |= makers
            pending += makers
        self.twins = sorted(wanted, key=_place)
        self.kept = {value.buffer for node in self.twins for value in node.inputs if not self.drops(value)}
        self.layers = {node.layer for node in self.twins if node.layer}
        # A step with two tapes has forward ops after its first gradients.
        self.is_possible = bool(self.uses) and self.place > max(end, self.twins[-1].place)
        self.saving = sum(value.size for value in self.saved)

    def drops(self, value: Value) -> bool:
        return value.buffer in self._dropped and not value.maker.is_backward

    def passing_bytes(self) -> int:
        """What the twins need as they run, beyond the results that they leave."""
        ends = {value.buffer: node for node in self.twins for value in node.inputs if self.drops(value)}
        level = peak = 0
        for node in self.twins:
            level += sum(value.size for value in node.outputs if value.buffer is value)
            peak = max(peak, level)
            level -= sum(
                buffer.size
                for buffer in {value.buffer for value in node.inputs}
                if ends.get(buffer) is node and not buffer.is_saved
            )
        return max(0, peak - self.saving)

    def _uses(self, node: Node) -> Iterator[tuple[Node, int]]:
        # cuDNN finds a pool's maxima by comparing its input with its result, so both must come from one pass.
        is_pool = node.kind.startswith("MaxPool") and self.drops(node.inputs[0])
        for index, value in enumerate(node.inputs):
            if self.drops(value) or (is_pool and index == 1 and value.maker.kind.startswith("MaxPool")):
                yield node, index


@dataclass(frozen=True)
class Option:
    peak: int  # bytes, without the variables
    layers: int = 0  # calls of layers that run again, whole or in part
    ops: int = 0
    segments: tuple[Segment, ...] = ()


class Load:
    """The memory in use at each op, as differences from the op before."""

    def __init__(self, flow: list[Node]) -> None:
        self._changes = [0] * (len(flow) + 1)
        self._members = set(flow)
        self._ends: dict[Value, int] = {}
        for node in flow:
            for value in node.outputs:
                if value.buffer is value:
                    self._hold(value.size, node.place, value.last)

    def copy(self) -> Load:
        other = Load([])
        other._changes, other._members = list(self._changes), self._members
        return other

    def peak(self) -> int:
        return max(itertools.accumulate(self._changes))

    def recompute(self, segment: Segment) -> None:
        for value in segment.saved:
            self._hold(-value.size, value.last_forward + 1, segment.place - 1)
        for value in segment.kept:
            end = self._ends.get(value, value.last)
            if end < segment.place and value.maker in self._members:
                self._hold(value.size, end + 1, segment.place)
                self._ends[value] = segment.place
        self._hold(segment.passing_bytes(), segment.place, segment.place)

    def _hold(self, size: int, first: int, last: int) -> None:
        self._changes[first] += size
        self._changes[last + 1] -= size


class Planner:
    def __init__(self, flow: list[Node]) -> None:
        self.flow = flow
        self._forward = [node for node in flow if node.is_forward]
        self.layers = len({node.layer for node in self._forward if node.layer and not node.is_constant})
        self._load = Load(flow)
        self.plain = Option(self._load.peak())
        self._options: list[Option] = []

    def choose(self, room: float) -> Option:
        """The fewest layers that fit, or else those that save most."""
        if self.plain.peak <= room:
            return self.plain
        self._options = self._options or [self.plain, *self._all_options()]
        least = min(option.peak for option in self._options)
        limit = room if least <= room else least / WORTHWHILE
        fitting = [option for option in self._options if option.peak <= limit]
        return min(fitting, key=lambda option: (option.layers, option.ops, option.peak))

    def _all_options(self) -> Iterator[Option]:
        weights = [sum(v.size for v in node.outputs if v.is_saved and not v.is_pinned) for node in self._forward]
        costs = self._cut_costs()
        for cuts in sorted({_cuts(weights, costs, sum(weights) / count) for count in SEGMENT_COUNTS}):
            segments = [Segment(self._forward[begin:end]) for begin, end in zip(cuts, cuts[1:])]
            segments = [each for each in segments if each.is_possible]
            yield from self._growing(segments)
            yield from self._growing(sorted(segments, key=lambda each: -each.saving / max(1, len(each.layers))))

    def _growing(self, segments: list[Segment]) -> Iterator[Option]:
        load, ops = self._load.copy(), 0
        layers: set[str] = set()
        for count, segment in enumerate(segments, 1):
            load.recompute(segment)
            layers |= segment.layers
            ops += len(segment.twins)
            yield Option(load.peak(), len(layers), ops, tuple(segments[:count]))

    def _cut_costs(self) -> list[int]:
        """The bytes that a cut after each forward op would have to keep."""
        changes = [0] * (len(self.flow) + 1)
        for node in self._forward:
            for value in node.outputs:
                if value.buffer is value and not value.is_pinned:
                    changes[node.place] += value.size
                    changes[value.last_forward] -= value.size
        crossing = list(itertools.accumulate(changes))
        return [crossing[node.place] for node in self._forward]


def _cuts(weights: list[int], costs: list[int], most: float) -> tuple[int, ...]:
    """The cheapest bounds of segments that each weigh no more than `most`, or hold one op."""
    sums = [0, *itertools.accumulate(weights)]
    totals, previous = [0], [0]
    window = collections.deque([0])  # possible beginnings, cheapest first
    for end in range(1, len(sums)):
        while len(window) > 1 and sums[end] - sums[window[0]] > most:
            window.popleft()
        previous.append(window[0])
        totals.append(totals[window[0]] + costs[end - 1] + 1)
        while window and totals[window[-1]] >= totals[end]:
            window.pop()
        window.append(end)
    cuts = [len(weights)]
    while cuts[-1]:
        cuts.append(previous[cuts[-1]])
    return tuple(reversed(cuts))


def _place(node: Node) -> int:
    return node.place
