"""A slowdown as plain text, for the administrators of a site."""

import textwrap
from collections.abc import Mapping, Sequence

from gpuportal.doctor import amounts
from gpuportal.doctor.running.suspects import Suspect
from gpuportal.doctor.running.vitals import GpuRecord, Vitals
from gpuportal.doctor.slowdown import Episode


def write(facts: Mapping[str, str], vitals: Vitals, episode: Episode, suspects: Sequence[Suspect]) -> str:
    """`facts` tell the site which job this is."""
    lines = [f"A training job slowed down {episode.factor:,.1f} times", ""]
    lines += [f"{name + ':':<15}{value}" for name, value in facts.items() if value]
    lines += ["", *_wrapped(episode.course())]
    if not episode.is_over:
        lines.append(f"Time lost so far: {amounts.span(episode.lost)}.")
    lines += ["", "Seen at that time:"]
    for text in [suspect.text for suspect in suspects] or ["Nothing that explains it."]:
        lines += _wrapped(f"- {text}", "  ")
    if vitals.gpus:
        lines += ["", f"Its GPUs by nvidia-smi, at {amounts.moment(vitals.now)}:"]
        lines += [f"- {node.name}, {_describe(gpu)}" for node, gpu in vitals.gpus]
    return "\n".join(lines) + "\n"


def _wrapped(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(text, 100, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False)


def _describe(record: GpuRecord) -> str:
    gpu = record.latest
    utilisation = "unknown" if gpu.utilisation is None else f"{gpu.utilisation:.0f}%"
    memory = "unknown" if gpu.memory_mb is None else amounts.megabytes(gpu.memory_mb)
    others = "unknown" if gpu.foreign is None else len(gpu.foreign)
    named = ", ".join(filter(None, (gpu.name, gpu.uuid)))
    return f"{gpu} ({named}): utilisation {utilisation}, memory {memory}, other processes {others}"
