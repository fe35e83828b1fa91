"""A copy of the state in memory, and its two files."""

from __future__ import annotations

import pickle
from pathlib import Path
from typing import Any

from . import digests
from .errors import Mismatch
from .nodes import Graph

GRAPH = "variables.pickle"
DATA = "variables.bin"
_FORMAT = 1
_NODE_BYTES = 80


def pack(graph: Graph) -> bytes:
    return pickle.dumps((graph.nodes, graph.parents), 4)


def _unpack(content: bytes) -> Graph:
    graph = Graph()
    graph.nodes, graph.parents = pickle.loads(content)
    return graph


class Snapshot:
    """Shares nothing mutable with the script, so another thread can write it while training goes on."""

    def __init__(
        self, entry: Graph, graph: Graph, data: dict[int, bytes], facts: dict[str, Any], holds: list[str]
    ) -> None:
        self._entry, self._graph, self._data, self._facts = entry, graph, data, facts
        self.holds = holds
        self.inexact: list[str] = facts["inexact"]
        values = sum(len(node.items) for node in graph.nodes.values())
        self.size = sum(map(len, data.values())) + _NODE_BYTES * (len(entry.nodes) + len(graph.nodes)) + 8 * values

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / DATA).open("wb") as file:
            file.writelines(self._data.values())
        index = [(number, len(data), digests.crc32(data)) for number, data in self._data.items()]
        content = pickle.dumps((_FORMAT, pack(self._entry), pack(self._graph), index, self._facts), 4)
        (folder / GRAPH).write_bytes(digests.crc32(content).to_bytes(4, "big") + content)


def load(folder: Path) -> tuple[Graph, Graph, dict[str, Any]]:
    """The graph at the loop's entry, the one at the capture with its data, and the other facts."""
    content = (folder / GRAPH).read_bytes()
    if digests.crc32(content[4:]).to_bytes(4, "big") != content[:4]:
        raise Mismatch(f"{GRAPH} is damaged")
    version, entry, packed, index, facts = pickle.loads(content[4:])
    if version != _FORMAT:
        raise Mismatch(f"{GRAPH} was written by another version of the runner")
    graph = _unpack(packed)
    with (folder / DATA).open("rb") as file:
        for number, size, checksum in index:
            graph.nodes[number].data = file.read(size)
            if digests.crc32(graph.nodes[number].data) != checksum:
                raise Mismatch(f"the saved values of `{graph.path(number)}` are damaged")
    return _unpack(entry), graph, facts
