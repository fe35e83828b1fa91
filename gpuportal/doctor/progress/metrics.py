"""The latest value of each metric, which of them is the training loss, and whether that is still a number."""

import math
from dataclasses import dataclass, field

from gpuportal.doctor import terminal
from gpuportal.doctor.progress.names import Name

MOST_METRICS = 100


@dataclass
class Metrics:
    values: dict[str, float] = field(default_factory=dict)
    # Second names, not charted: "loss" for the only loss there is, and a validation's metrics as they were printed.
    aliases: dict[str, str] = field(default_factory=dict)
    stand_in: str = ""  # what is watched for NaN where nothing is called plainly the loss
    nan_reports: int = 0
    nan_since: str = ""
    nan_line: str = ""
    nan_place: str = ""

    def record(self, found: list[tuple[Name, float]], is_bar: bool) -> tuple[dict[str, float], float | None]:
        """Returns what is to be charted, and the training loss."""
        values = self.values
        main = self._main(found)
        charted: dict[str, float] = {}
        for name, value in found:
            key = "loss" if name is main else name.text
            if key in charted or (key not in values and len(values) >= MOST_METRICS - (key != "loss")):
                continue
            # A bar goes on showing the last validation's results.
            if not (is_bar and name.is_evaluation and repr(values.get(key)) == repr(value)):
                charted[key] = value
            values[key] = value
            if name.printed != name.text and name.printed != "loss" and len(self.aliases) < MOST_METRICS:
                self.aliases[name.printed] = key
        if charted.get("loss") == 0 and math.isnan(charted.get("grad_norm", 0)):
            return charted, math.nan  # Trainer leaves a NaN loss out of the mean that it prints
        if "loss" in values:
            return charted, charted.get("loss")
        losses = [name for name, _ in found if name.rank == 2] or [name for name, _ in found if name.rank]
        if losses and not self.stand_in:
            self.stand_in = losses[0].text
            if len(losses) == 1:
                self.aliases["loss"] = self.stand_in
        if self.stand_in not in charted:
            return charted, None
        parts = [charted[name.text] for name in losses if name.text in charted]
        return charted, next((part for part in parts if not math.isfinite(part)), charted[self.stand_in])

    def _main(self, found: list[tuple[Name, float]]) -> Name | None:
        best = None
        for name, _ in found:
            # A name that was once printed beside the loss is not the loss.
            if name.rank > (best.rank if best else 2) and (name.text == "loss" or name.text not in self.values):
                best = name
        return best

    def watch(self, loss: float, place: str, is_counted: bool, line: bytes) -> None:
        """A redrawn bar, or the same step from another process, is not one more report."""
        if math.isfinite(loss):
            self.forget_nan()
        elif not self.nan_reports:
            self.nan_reports, self.nan_since = 1, place
            self.nan_line = terminal.render(line).strip()[:300]
        elif place != self.nan_place or not is_counted:
            self.nan_reports += 1
        self.nan_place = place

    def forget_nan(self) -> None:
        self.nan_reports, self.nan_since, self.nan_line = 0, "", ""

    def latest(self) -> dict[str, float]:
        shown = dict(self.values)
        for alias, key in self.aliases.items():
            if len(shown) < MOST_METRICS and key in self.values:
                shown.setdefault(alias, self.values[key])
        return shown
