"""What a traced TensorFlow function does."""

from __future__ import annotations

import sys
from typing import Any, Iterator

RANDOM_OPS = frozenset(
    {
        "FractionalAvgPool",
        "FractionalMaxPool",
        "Multinomial",
        "ParameterizedTruncatedNormal",
        "RandomCrop",
        "RandomGamma",
        "RandomPoisson",
        "RandomPoissonV2",
        "RandomShuffle",
        "RandomStandardNormal",
        "RandomUniform",
        "RandomUniformInt",
        "SampleDistortedBoundingBox",
        "SampleDistortedBoundingBoxV2",
        "TruncatedNormal",
    }
)
PYTHON_OPS = frozenset({"EagerPyFunc", "PyFunc", "PyFuncStateless"})


def internal(name: str) -> Any:
    return sys.modules[f"tensorflow.python.{name}"]


def nodes(function: Any) -> list[Any]:
    """A concrete function's ops and those of all that it calls, once for each call: each has a kernel of its own."""
    graph = function.graph.as_graph_def()
    library = {each.signature.name: each.node_def for each in graph.library.function}

    def walk(body: Any, callers: tuple[str, ...]) -> Iterator[Any]:
        for node in body:
            yield node
            for name in _called(node):
                if name in library and name not in callers:
                    yield from walk(library[name], (*callers, name))

    return list(walk(graph.node, ()))


def is_random(node: Any) -> bool:
    return node.op in RANDOM_OPS or node.op.endswith("CandidateSampler")


def is_seeded(node: Any) -> bool:
    return any(name in node.attr and node.attr[name].i for name in ("seed", "seed2"))


def _called(node: Any) -> Iterator[str]:
    # Reading every attribute of a large model's ops would take seconds.
    if node.op.endswith(("Call", "If", "While", "Case")) or "Dataset" in node.op:
        for value in node.attr.values():
            yield value.func.name
            yield from (each.name for each in value.list.func)
    yield node.op
