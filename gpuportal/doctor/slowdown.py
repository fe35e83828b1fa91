"""Tell from a series of step times that training has become slower, and stayed so."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import median

from gpuportal.doctor import amounts
from gpuportal.doctor.findings import Finding

CAUSE = "slowdown"
NOTICED = 1.5  # times the usual. A second process on a GPU costs a little more than this
CERTAIN = 2.0  # with no other evidence, since unfreezing layers or a longer input can cost less
CALM = 1.3
MEMORABLE_SHARE = 0.1  # of the training time. A slowdown that is over and cost less is forgotten
MOST_KEPT = 96


@dataclass(frozen=True)
class Report:
    """One figure for a step's time. It stands for `covers` seconds of training. `time` is in seconds since 1970."""

    seconds: float
    covers: float
    place: str
    clock: str = ""
    time: float | None = None


@dataclass
class Episode:
    unit: str
    began: Report
    usual: float
    first: float
    worst: float
    now: float
    lost: float
    until: float | None = None
    is_over: bool = False
    notes: list[str] = field(default_factory=list)  # on what was seen at its worst, and has no record of its own

    @property
    def factor(self) -> float:
        return self.worst / self.usual

    @property
    def is_recovering(self) -> bool:
        return self.is_over or self.now < self.worst / CALM

    @property
    def when(self) -> str:
        began = self.began
        clock = began.clock or (amounts.moment(began.time) if began.time else "")
        return f"{began.place} ({clock})" if began.place and clock else began.place or clock or "a point in the log"

    def course(self) -> str:
        if self.unit == "item":
            rates = (f"{1 / seconds:,.{int(seconds > 0.01)}f}" for seconds in (self.usual, self.first, self.now))
            usual, first, now = rates
            return f"It trained on {usual} samples or tokens a second until {self.when}, then {first}, and last {now}."
        text = f"It took {amounts.seconds(self.usual)} {amounts.each(self.unit)} until {self.when}, then "
        text += amounts.seconds(self.first)
        if self.worst > CALM * self.first:
            text += f", and {amounts.seconds(self.worst)} at worst"
        if self.is_over:
            return f"{text}. That is over, and cost {amounts.span(self.lost)}."
        if self.is_recovering:
            return f"{text}. It has partly recovered, to {amounts.seconds(self.now)}."
        return f"{text}."

    def finding(self, evidence: str, advice: str) -> Finding:
        title = f"Training {'was' if self.is_over else 'became'} {self.factor:,.1f} times slower."
        return Finding(CAUSE, False, title, f"{self.course()} {evidence}".strip(), advice)


@dataclass
class Watch:
    """Only reports of one `run` are compared. Each must say the same kind of thing: a "step", "epoch" or "item"."""

    unit: str
    run: str = ""
    episode: Episode | None = None
    costliest: Episode | None = None  # of those before it
    total: float = 0
    # An even sample of the run's ordinary reports: every `stride`th.
    ordinary: list[float] = field(default_factory=list)
    ordinary_covers: float = 0
    stride: int = 1
    skipped: int = 0
    usual: float = 0
    threshold: float = 0
    # Slow reports that may become an episode; within an episode, calm ones that may end it.
    streak: list[Report] = field(default_factory=list)
    latest: list[float] = field(default_factory=list)

    def add(self, report: Report, run: str, patience: float) -> None:
        if run != self.run:
            self._begin(run)
        self.total += report.covers
        self.latest = [*self.latest[-2:], report.seconds]
        if self.episode and not self.episode.is_over:
            self._follow(self.episode, report, patience)
        elif not self._has_baseline(patience) or (not self.streak and report.seconds < self.threshold):
            self._learn(report)
        else:
            self._suspect(report, patience)

    def memorable(self) -> list[Episode]:
        """One that is under way, then the costliest."""
        found = [each for each in (self.episode, self.costliest) if each]
        found = [each for each in found if not each.is_over or each.lost >= MEMORABLE_SHARE * self.total]
        return sorted(found, key=lambda each: (each.is_over, -each.lost))

    def _begin(self, run: str) -> None:
        if self.episode:
            self.episode.is_over = True
        self.run, self.ordinary, self.streak, self.latest = run, [], [], []
        self.ordinary_covers, self.stride, self.skipped = 0, 1, 0

    @property
    def _fewest(self) -> int:
        """An epoch's time is already a mean of many steps."""
        return 3 if self.unit == "epoch" else 5

    def _has_baseline(self, patience: float) -> bool:
        return len(self.ordinary) >= self._fewest and self.ordinary_covers >= patience / 4

    def _is_sustained(self, reports: list[Report], patience: float) -> bool:
        if len(reports) < self._fewest:
            return False
        # The longest is left out, so that one pause among quick steps does not pass for a long time.
        covers = [report.covers for report in reports]
        return sum(covers) - max(covers) + median(covers) >= patience or len(reports) >= MOST_KEPT

    def _learn(self, report: Report) -> None:
        self.ordinary_covers += report.covers
        self.skipped = (self.skipped + 1) % self.stride
        if self.skipped:
            return
        self.ordinary.append(report.seconds)
        if len(self.ordinary) > MOST_KEPT:
            self.ordinary, self.stride = self.ordinary[::2], 2 * self.stride
        # The early part shows a creeping loss. The whole is the better guide where caches began cold.
        early = self.ordinary[: max(2 * self._fewest, len(self.ordinary) // 3)]
        basis = sorted(min(early, self.ordinary, key=median))
        self.usual = median(basis)
        self.threshold = max(NOTICED * self.usual, 1.2 * basis[int(0.8 * (len(basis) - 1))])

    def _suspect(self, report: Report, patience: float) -> None:
        self.streak.append(report)
        slow = [each for each in self.streak if each.seconds >= self.threshold]
        if 4 * len(slow) < 3 * len(self.streak):
            passing, self.streak = self.streak, []
            for each in passing:
                self._learn(each)
        elif self._is_sustained(slow, patience):
            level, lost = median(each.seconds for each in slow), sum(map(self._lost, slow))
            self.costliest = max(filter(None, (self.costliest, self.episode)), key=lambda each: each.lost, default=None)
            self.episode = Episode(self.unit, slow[0], self.usual, level, level, level, lost, report.time)
            self.streak = []

    def _follow(self, episode: Episode, report: Report, patience: float) -> None:
        episode.now = median(self.latest)
        episode.worst = max(episode.worst, episode.now)
        if report.seconds < max(CALM * episode.usual, self.threshold / 1.2):
            self.streak.append(report)
        else:
            self.streak, episode.until = [], report.time
            episode.lost += self._lost(report)
        if self._is_sustained(self.streak, patience):
            episode.is_over, self.streak = True, []

    def _lost(self, report: Report) -> float:
        return report.covers * (1 - self.usual / report.seconds)


def episodes(watches: Mapping[str, Watch]) -> list[Episode]:
    units = [unit for unit in ("step", "epoch") if unit in watches] or list(watches)
    return [episode for unit in units for episode in watches[unit].memorable()]
