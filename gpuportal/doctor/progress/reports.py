"""Reads the values at the places that a line's layout names."""

import re
from dataclasses import dataclass, field

from gpuportal.doctor.progress import names
from gpuportal.doctor.progress.layouts import layout_of
from gpuportal.doctor.progress.sheet import Layout

_ESCAPES = re.compile(rb"\x1b\[[0-?]{0,32}[ -/]{0,4}(?:[@-~]|$)")
_DRAWING = re.compile(
    rb"\xe2(?:\x96.|\x94[\x80\x81]|\x95[\xb8\xba])(?:\xe2(?:\x96.|\x94[\x80\x81]|\x95[\xb8\xba]))*+ *"
)
_UPRIGHT = re.compile(rb"\xe2\x94[\x82\x83]")
_UNPRINTABLE = bytes([*range(9), *range(11, 32), 127])
_MASK = bytes(range(256)).lower().translate(bytes.maketrans(b"123456789", b"0" * 9))
_TERM = re.compile(rb"([\d.]+(?:e[-+]?\d+)?) ?(ms|mil|us|\xc2|[smhd]|)")
_SECONDS = {b"ms": 1e-3, b"mil": 1e-3, b"us": 1e-6, b"\xc2": 1e-6, b"s": 1, b"m": 60, b"h": 3600, b"d": 86400}
_MULTIPLES = {b"k": 1e3, b"m": 1e6, b"g": 1e9}
_TIME_OF_DAY = re.compile(r"(\d\d?):(\d\d):(\d\d(?:\.\d+)?)$")
LONGEST_TIME = 1e9


@dataclass(slots=True)
class Report:
    layout: Layout
    line: bytes
    epoch: float | None = None  # an int, unless it was printed with a fraction
    epochs: int | None = None
    step: int | None = None
    steps: int | None = None
    times: dict[str, float] = field(default_factory=dict)

    def count(self, role: str) -> int | None:
        span = self.layout.counts.get(role)
        if span is None:
            return None
        text = self.line[span[0] : span[1]].replace(b",", b"")
        if text.isdigit():
            return int(text)
        if multiple := _MULTIPLES.get(text[-1:].lower()):
            return int(float(text[:-1]) * multiple)
        return int(float(text)) if text[:1].isdigit() else None

    def metrics(self, phase: str) -> list[tuple[names.Name, float]]:
        line = self.line
        return [
            (name, float(line[begin:stop].replace(b",", b"")))
            for (start, end), (begin, stop), own in self.layout.pairs
            if (name := names.describe(line[start:end], own or phase))
        ]

    def kept(self) -> str:
        """The line as text for the reader's state. `recall` reads it again."""
        return self.line[:400].decode("latin-1")

    @property
    def throughput(self) -> float:
        return float(self.line[slice(*self.layout.throughput)].replace(b",", b"")) if self.layout.throughput else 0

    @property
    def clock(self) -> str:
        return self.line[slice(*self.layout.clock)].decode() if self.layout.clock else ""

    @property
    def time_of_day(self) -> float | None:
        found = _TIME_OF_DAY.search(self.clock.replace(",", ".")) if self.layout.clock else None
        return int(found[1]) * 3600 + int(found[2]) * 60 + float(found[3]) if found else None


def clean(line: bytes) -> bytes:
    """Without colours and control characters, and with ## for the drawing of a bar."""
    if b"\x1b" in line:
        line = _ESCAPES.sub(b"", line)
    line = line.translate(None, _UNPRINTABLE)
    if b"\xe2" in line:
        line = _UPRIGHT.sub(b"|", _DRAWING.sub(b"## ", line))
    return line.removeprefix(b"\xef\xbb\xbf").rstrip()


def read(line: bytes) -> Report:
    layout = layout_of(line.translate(_MASK))
    report = Report(layout, line)
    if layout.kind in ("", "setting", "foreign"):
        return report
    if span := layout.counts.get("epoch"):
        text = line[span[0] : span[1]]
        report.epoch = int(text) if text.isdigit() else float(text)
        report.epochs = report.count("epochs") or None
    if layout.counter:
        report.step, report.steps = report.count("step"), report.count("steps") or None
    for role, ((start, end), unit) in layout.times.items():
        seconds = _seconds(line[start:end], abs(unit))
        if unit < 0:
            seconds = 1 / seconds if seconds > 0 else -1
        if 0 <= seconds < LONGEST_TIME:
            report.times[role] = round(seconds, 9)
    return report


def recall(kept: str) -> Report:
    return read(kept.encode("latin-1"))


def _seconds(text: bytes, unit: float) -> float:
    """Takes 0.4, 12ms, 1h 5m, 03:20 and "2 days, 1:03:20". `unit` is for a bare number."""
    if text[-1:].isdigit():
        if b":" not in text:
            return float(text.replace(b",", b"")) * unit
        days, _, clocked = text.rpartition(b", ")
        total = 0.0
        for part in clocked.split(b":"):
            total = total * 60 + float(part)
        return total + (int(days.split()[0]) * 86400 if days else 0)
    terms = _TERM.findall(text.lower().replace(b",", b""))
    return sum(float(number) * _SECONDS.get(suffix, unit) for number, suffix in terms if number.count(b".") < 2)
