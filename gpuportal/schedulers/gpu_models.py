"""What a GPU's name tells of it. Slurm knows neither a GPU's memory nor its compute capability."""

import re
from dataclasses import dataclass

# NVIDIA's compute capability, and the memory in GB of the smallest variant.
_MODELS = {
    "p100": (6.0, 12),
    "1080": (6.1, 8),
    "1080ti": (6.1, 11),
    "v100": (7.0, 16),
    "v100s": (7.0, 32),
    "t4": (7.5, 16),
    "2080": (7.5, 8),
    "2080ti": (7.5, 11),
    "a30": (8.0, 24),
    "a100": (8.0, 40),
    "a10": (8.6, 24),
    "a40": (8.6, 48),
    "a5000": (8.6, 24),
    "a6000": (8.6, 48),
    "3090": (8.6, 24),
    "l4": (8.9, 24),
    "l40": (8.9, 48),
    "l40s": (8.9, 48),
    "4090": (8.9, 24),
    "h100": (9.0, 80),
    "h200": (9.0, 141),
    "b200": (10.0, 180),
}


@dataclass(frozen=True)
class Facts:
    """0 for what the name does not tell."""

    capability: float
    memory_mb: int


def facts(name: str) -> Facts:
    words = _words(re.sub(r"(?i)[gr]tx", " ", re.sub(r"(?i)(?<=\d)[ _-]ti", "ti", name)))
    capability, gigabytes = next((_MODELS[word] for word in words if word in _MODELS), (0.0, 0))
    # In a slice such as "a100_3g.20gb", 3g counts compute units.
    stated = [word.rstrip("gb") for word in words if re.fullmatch(r"\d{1,3}gb|\d{2,3}g", word)]
    return Facts(capability, (int(stated[-1]) if stated else gigabytes) * 1024)


def is_slice(name: str) -> bool:
    """A MIG instance, such as "a100_1g.10gb"."""
    return re.search(r"(?i)\dg\.\d+gb", name) is not None


def is_model(wanted: str, name: str) -> bool:
    """By whole words, so that "A10" is no "NVIDIA A100"."""
    return f" {' '.join(_words(wanted))} " in f" {' '.join(_words(name))} "


def pattern(wanted: str) -> str:
    """`is_model` for HTCondor's `regexp`, with the option "i". It needs no backslash."""
    return f"(?<![a-z0-9]){'[^a-z0-9]+'.join(_words(wanted))}(?![a-z0-9])"


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", name.lower())
