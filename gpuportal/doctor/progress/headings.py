"""Tells a heading such as "epoch: 5" from the same words in a dump of settings."""

from dataclasses import dataclass

from gpuportal.doctor.progress import reports
from gpuportal.doctor.progress.position import Position
from gpuportal.doctor.progress.reports import Report


@dataclass
class Headings:
    waiting: str = ""  # a line that is not yet believed
    after_setting: bool = False

    def note_other(self, is_setting: bool) -> None:
        self.after_setting = is_setting
        if is_setting:
            self.waiting = ""

    def believe(self, report: Report, position: Position) -> bool:
        """A counter alone is believed if it goes on from the one before. Otherwise it waits for a result."""
        epoch: float | None = position.epoch
        step = position.step
        if self.waiting and _letters((earlier := reports.recall(self.waiting)).line) == _letters(report.line):
            epoch, step = earlier.epoch, earlier.step
        if report.epoch is not None:
            goes_on = epoch is not None and 0 <= report.epoch - epoch <= 1
        else:
            goes_on = step is not None and (report.step or 0) > step and not self.after_setting
        is_setting = self.after_setting and (report.epoch or report.step or 0) > 1 and not position.has_begun
        if not goes_on and not is_setting:
            self.waiting = report.kept()
        self.after_setting = False
        return goes_on

    def release(self, report: Report) -> Report | None:
        """The waiting heading, if this line shows it to be one and has no such counter of its own."""
        self.after_setting = False
        is_heading = report.layout.kind == "heading"
        if not self.waiting or not (report.layout.pairs or report.times or is_heading):
            return None
        heading, self.waiting = reports.recall(self.waiting), ""
        has_own = (report.step if heading.epoch is None else report.epoch) is not None
        return heading if (is_heading or not has_own) and heading.layout.phase in ("", "train") else None


def _letters(line: bytes) -> bytes:
    return line.translate(None, b"0123456789 ")
