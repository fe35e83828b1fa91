"""What is kept of one start's telemetry. Its size does not grow with the start's length."""

from dataclasses import dataclass, field

from gpuportal.doctor import slowdown
from gpuportal.doctor.telemetry import Gpu, Pace, Process, Sample

MEMORY = 3  # a mean forgets over this many times the patience
IDLE_PERCENT = 5.0
IDLE_CORES = 0.05
BLOCKED_SHARE = 0.2
MOST_NODES, MOST_GUESTS = 64, 8
PAUSE, GAPS_KEPT = 4, 6  # a gap this many times the longest of the last few is other work, and no slow step
HARMFUL_THROTTLES = ("thermal", "hardware")  # a GPU under full load is often at its power cap


@dataclass
class Mean:
    """Weighted by time, with the older part fading. `seconds` counts all that went in."""

    total: float = 0
    weight: float = 0
    seconds: float = 0

    @property
    def value(self) -> float | None:
        return self.total / self.weight if self.weight else None

    def add(self, value: float | None, seconds: float, memory: float | None = None) -> None:
        if value is not None:
            fading = 0.5 ** (seconds / memory) if memory else 1
            self.total, self.weight = self.total * fading + value * seconds, self.weight * fading + seconds
            self.seconds += seconds


@dataclass
class TrainingMean:
    """A sample counts once a later step has shown that it was taken during training."""

    counted: Mean = field(default_factory=Mean)
    pending: Mean = field(default_factory=Mean)

    def settle(self, was_training: bool, memory: float) -> None:
        if was_training:
            self.counted.add(self.pending.value, self.pending.seconds, memory)
        self.pending = Mean()


@dataclass
class Stay:
    """From the first to the last sample that showed something, and how much of that time showed it."""

    first: float
    last: float
    seconds: float = 0

    def extend(self, sample: Sample) -> None:
        self.last, self.seconds = sample.time, self.seconds + sample.seconds


@dataclass
class Guest:
    process: Process
    stay: Stay


@dataclass
class GpuRecord:
    latest: Gpu
    utilisation: TrainingMean = field(default_factory=TrainingMean)
    idle_seconds: float = 0  # up to now, without a break
    was_opened: bool | None = None
    has_worked: bool = False  # for the job, and no one else
    guests: list[Guest] = field(default_factory=list)
    throttled: Stay | None = None
    throttled_as: Gpu | None = None

    def add(self, gpu: Gpu, sample: Sample, patience: float) -> None:
        self.latest = gpu
        self.utilisation.pending.add(gpu.utilisation, sample.seconds)
        is_idle = gpu.utilisation is not None and gpu.utilisation < IDLE_PERCENT
        self.idle_seconds = self.idle_seconds + sample.seconds if is_idle else 0
        self.was_opened = self.was_opened or gpu.ours
        self.has_worked |= bool(gpu.ours and not gpu.foreign and gpu.utilisation and not is_idle)
        for process in gpu.foreign or ():
            self._host(process, sample)
        if {*(gpu.throttle or ())} & {*HARMFUL_THROTTLES}:
            if not self.throttled or sample.time - self.throttled.last > MEMORY * patience:
                self.throttled = Stay(sample.time, sample.time)
            self.throttled.extend(sample)
            self.throttled_as = gpu

    def _host(self, process: Process, sample: Sample) -> None:
        guest = next((each for each in self.guests if each.process.pid == process.pid), None)
        if guest is None:
            guest = Guest(process, Stay(sample.time, sample.time))
            longest_first = sorted(self.guests, key=lambda each: -each.stay.seconds)
            self.guests = [*longest_first[: MOST_GUESTS - 1], guest]
        guest.process = process
        guest.stay.extend(sample)


@dataclass
class NodeRecord:
    latest: Sample
    gpus: list[GpuRecord] = field(default_factory=list)
    cpus: TrainingMean = field(default_factory=TrainingMean)
    io_wait: TrainingMean = field(default_factory=TrainingMean)
    peak_cpus: float | None = None
    peak_memory_mb: float | None = None
    memory: Mean = field(default_factory=Mean)  # over the last few samples
    still_seconds: float = 0  # up to now, with no CPU and no GPU known to be at work

    @property
    def name(self) -> str:
        return self.latest.node

    def add(self, sample: Sample, patience: float) -> None:
        self.latest = sample
        self.cpus.pending.add(sample.cpus, sample.seconds)
        self.io_wait.pending.add(sample.io_wait, sample.seconds)
        self.memory.add(sample.memory_mb, sample.seconds, sample.seconds)
        if sample.cpus is not None:
            self.peak_cpus = max(self.peak_cpus or 0, sample.cpus)
        if sample.memory_mb is not None:
            self.peak_memory_mb = max(self.peak_memory_mb or 0, sample.memory_mb)
        known = {(each.latest.uuid, each.latest.index): each for each in self.gpus}
        for gpu in sample.gpus or ():
            if (gpu.uuid, gpu.index) not in known and len(self.gpus) < len(sample.gpus or ()):
                self.gpus.append(known.setdefault((gpu.uuid, gpu.index), GpuRecord(gpu)))
            if record := known.pop((gpu.uuid, gpu.index), None):
                record.add(gpu, sample, patience)
        for record in known.values():
            record.add(Gpu(record.latest.index, record.latest.uuid, record.latest.name), sample, patience)
        is_still = sample.cpus is not None and sample.cpus < IDLE_CORES
        is_still &= all((gpu.utilisation or 0) < IDLE_PERCENT or gpu.foreign for gpu in sample.gpus or ())
        self.still_seconds = self.still_seconds + sample.seconds if is_still else 0


@dataclass
class Cost:
    seconds: float = 0
    times: int = 0  # the reports that had any

    def add(self, seconds: float | None) -> None:
        if seconds:
            self.seconds, self.times = self.seconds + seconds, self.times + 1


@dataclass
class Vitals:
    """A symptom must last for `patience` seconds, or some multiple of that, to count."""

    patience: float
    nodes: list[NodeRecord] = field(default_factory=list)
    now: float = 0  # of the latest sample
    began: float | None = None  # of the first

    advances: int = 0
    advanced: float | None = None
    gaps: list[float] = field(default_factory=list)  # before the latest steps
    longest_gap: float = 0
    is_between_calls: bool = False
    printed: float | None = None

    watches: dict[str, slowdown.Watch] = field(default_factory=dict)
    step_seconds: Mean = field(default_factory=Mean)
    waiting: Mean = field(default_factory=Mean)  # a share of the steps' time
    usual_waiting: float | None = None  # before any slowdown
    paced_seconds: float = 0
    saving: Cost = field(default_factory=Cost)
    script_saving: Cost = field(default_factory=Cost)
    summaries: Cost = field(default_factory=Cost)

    nan_reports: int = 0
    nan_since: str = ""

    @property
    def gpus(self) -> list[tuple[NodeRecord, GpuRecord]]:
        return [(node, gpu) for node in self.nodes for gpu in node.gpus]

    @property
    def silence(self) -> float:
        """For how long there has been no step and no output."""
        return self.now - max(self.began or self.now, self.advanced or 0, self.printed or 0)

    @property
    def stillness(self) -> float:
        return min([self.silence, *(node.still_seconds for node in self.nodes)])

    def add_sample(self, sample: Sample) -> int | None:
        """Returns the node's position among the start's."""
        names = [node.name for node in self.nodes]
        if sample.node not in names:
            if len(names) >= MOST_NODES:
                return None
            names.append(sample.node)
            self.nodes.append(NodeRecord(sample))
        self.began, self.now = self.began or sample.time - sample.seconds, max(self.now, sample.time)
        self.nodes[names.index(sample.node)].add(sample, self.patience)
        return names.index(sample.node)

    def add_pace(self, pace: Pace) -> None:
        self.paced_seconds += pace.seconds
        self.is_between_calls = pace.is_last
        self.saving.add(pace.saving_seconds)
        self.script_saving.add(pace.script_saving_seconds)
        self.summaries.add(pace.summary_seconds)
        if not pace.steps or not pace.step_seconds:
            return
        seconds, covers = pace.step_seconds / pace.steps, pace.step_seconds
        watch = self.watches.setdefault(pace.unit, slowdown.Watch(pace.unit))
        watch.add(slowdown.Report(seconds, covers, pace.place, time=pace.time - covers), pace.call, self.patience)
        if pace.unit == "step":
            self.step_seconds.add(seconds, covers, self.patience / 2)
        if pace.data_seconds is not None:
            self.waiting.add(min(1, pace.data_seconds / covers), covers, self.patience / 2)
            if not watch.streak and (not watch.episode or watch.episode.is_over):
                self.usual_waiting = self.waiting.value

    def advance(self, time: float, reports: int = 1) -> None:
        """Training has made steps. The first two may hold its compilation, in which a GPU is rightly idle."""
        time = max(time, self.advanced or time)
        gap = (time - (self.advanced or time)) / reports
        was_training = self.advances >= 2 and gap <= max(self.patience / 4, PAUSE * max(self.gaps))
        for node in self.nodes:
            for mean in (node.cpus, node.io_wait, *(gpu.utilisation for gpu in node.gpus)):
                mean.settle(was_training, MEMORY * self.patience)
        self.gaps, self.longest_gap = [*self.gaps[1 - GAPS_KEPT :], gap], max(self.longest_gap, gap)
        self.advances, self.advanced = self.advances + 1, time

    def add_loss(self, is_finite: bool, place: str) -> None:
        self.nan_since = "" if is_finite else self.nan_since or place
        self.nan_reports = 0 if is_finite else self.nan_reports + 1
