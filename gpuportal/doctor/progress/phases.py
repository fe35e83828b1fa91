"""Tells training from validation, prediction and chores, where the line itself does not say."""

from dataclasses import dataclass, field

from gpuportal.doctor.progress.position import Position
from gpuportal.doctor.progress.reports import Report


@dataclass
class Phases:
    evaluating: str = ""  # "val" or "test", from a line that announced it until training goes on
    bar_total: int | None = None  # of the training's bar; 0 if it has no total
    after_heading: bool = False  # an epoch has been announced, and nothing counted since
    is_keras_done: bool = False  # the bar of the announced epoch is over
    # Bars that do not say what they count: the latest one's line, and the totals before and since the last loss.
    unclaimed: str = ""
    earlier_totals: list[int] = field(default_factory=list)
    totals: list[int] = field(default_factory=list)

    def judge(self, report: Report, position: Position, has_loss: bool, all_steps: int | None) -> str:
        """Returns "train", "val", "test", or "" for a line to pass over."""
        layout = report.layout
        if layout.phase:
            return "" if layout.phase == "other" else layout.phase
        is_turn = report.epoch is not None and report.epoch != position.epoch
        is_fresh = is_turn or not position.has_stepped or position.replays_step
        has_other_total = bool(report.steps and position.steps and report.steps != position.steps)
        if layout.bar == "keras":
            return self._judge_keras(report, position, has_other_total)
        if layout.bar and not has_loss and report.epoch is None:
            total = report.steps or 0
            if total == self.bar_total or (not layout.is_titled and (self.after_heading or total == all_steps)):
                return "train"
            self.unclaimed = report.kept()
            if total not in self.totals:
                self.totals = [*self.totals[-3:], total]
            return ""
        if report.step is None:
            is_aside = report.epoch is None and position.has_begun
            return self.evaluating if self.evaluating and is_aside else "train"
        if is_fresh:
            return self.evaluating if self.evaluating and has_other_total and not is_turn else "train"
        is_back = report.step < (position.step or 0)
        if has_other_total and (self.evaluating or position.epoch is not None or layout.bar):
            is_shorter = (report.steps or 0) < (position.steps or 0)
            if is_shorter and (is_back or self.evaluating) and not (position.is_closed and report.epoch is None):
                return self.evaluating or "val"
        if self.evaluating and is_back and not report.steps and position.epoch is not None and not position.is_closed:
            return self.evaluating
        return "train"

    def _judge_keras(self, report: Report, position: Position, has_other_total: bool) -> str:
        """Keras announces each epoch, unless there is only one. So any further bar is that of `evaluate`."""
        if self.after_heading or position.step is None or position.replays_step:
            self.is_keras_done = False
        elif has_other_total:
            return "test"
        elif position.epoch is not None and (report.step or 0) < position.step == position.steps:
            self.is_keras_done = True
        elif position.epoch is None:
            self.is_keras_done = False
        elif position.number == position.total and not any(mark in report.line for mark in (b"val_", b"##", b"[=")):
            # A full bar is drawn a second time, but a line without a drawing is printed once.
            self.is_keras_done |= position.is_closed
        return "test" if self.is_keras_done else "train"

    def claim(self, bar: Report, report: Report) -> str:
        """What a loss printed now shows the latest unclaimed bar to count: "epochs", "steps" or "".

        It is the training's if it is under way, or if it comes again before each summary and no longer one does.
        """
        repeated = max((total for total in self.totals if total in self.earlier_totals), default=None)
        self.earlier_totals, self.totals, self.unclaimed = self.totals, [], ""
        if isinstance(report.epoch, int) and bar.step != bar.steps and 0 <= report.epoch - (bar.step or 0) <= 1:
            return "epochs" if report.epochs in (None, bar.steps) else ""
        if report.step is not None:
            is_claimed = abs(report.step - (bar.step or 0)) <= 1
        elif repeated is not None:
            self.bar_total = repeated
            return "steps" if repeated == (bar.steps or 0) else ""
        else:
            is_claimed = (bar.step or 0) < 0.9 * (bar.steps or 0) or isinstance(report.epoch, float)
        if is_claimed:
            self.bar_total = bar.steps or 0
        return "steps" if is_claimed else ""
