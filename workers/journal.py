"""Turn a start's journal into progress, metrics, telemetry, checkpoints to fetch and the timeline."""

from collections import defaultdict
from datetime import datetime

from django.conf import settings

from gpuportal.runner.protection import UNKNOWN
from jobs import metric_limits, prepared, protection, series, units
from jobs.doctoring.examining import Exam
from jobs.models import Artifact, Event, Job, Submission
from jobs.states import State
from jobs.transitions import move, record
from workers import discovery, measurements, records, starts, trials
from workers.records import Fields, count, number, text

_RESUMED_SINCE = prepared.Query(
    lambda job, submission: Submission.objects.filter(job=job, pk__gt=submission, automatic=False).values_list("pk")
)
MAX_NOTICES = 200
MAX_VERDICTS = 50


def take_in(submission: Submission, folder: str, lines: bytes, exam: Exam) -> None:
    """Call with the job locked. Lines that make no sense are passed over."""
    reader = None
    for line in lines.split(b"\n"):
        try:
            fields = records.fields(line)
        except records.Unreadable:
            continue
        reader = reader or _Reader(submission, folder, records.moment(fields.get("time")), exam)
        reader.read(fields)
    if reader:
        reader.finish()


class _Reader:
    def __init__(self, submission: Submission, folder: str, time: datetime | None, exam: Exam) -> None:
        self.submission = submission
        self.job = submission.job
        self.start = starts.find_or_open(submission, folder, time)
        self.exam = exam
        exam.keep_up()
        self.time = self.start.last_seen
        self.points: dict[str, list[series.Point]] = defaultdict(list)
        self.has_more_metrics = False
        # After a node is lost, its start can go on writing beside the next one.
        self.is_newest = self.start.number == self.job.start_count
        # The last words of a held job can be read after its owner has resumed it with other files.
        self.runs_present_code = not _RESUMED_SINCE.tuples(self.job.pk, submission.pk)

    def read(self, fields: Fields) -> None:
        self.time = records.moment(fields.get("time")) or self.time
        self.start.last_seen = max(self.start.last_seen, self.time)
        if self.is_newest and self.runs_present_code:
            measurements.take_in(self.exam, fields, self.time.timestamp())
        match fields.get("event"):
            case "start" if not self.start.python:
                self._start(fields)
            case "sample":
                measurements.count_idle(self.start, self.job.gpus, fields)
            case "packages":
                listed = records.items(fields.get("packages"), 5000)
                self.start.packages = {name: text(version, 100) for name, version in listed}
            case "progress" if self.is_newest:
                self._progress(fields)
            case "epoch" if self.is_newest:
                self._epoch(fields)
            case "checkpoint":
                self._checkpoint(fields)
            case "resumed":
                self._resumed(fields)
            case "protection" if self.is_newest and self.runs_present_code:
                self._protection(fields)
            case "notice" if self.job.events.filter(kind=Event.Kind.NOTICE).count() < MAX_NOTICES:
                record(self.job, Event.Kind.NOTICE, text(fields.get("text"), 2000), self.time)
            case "interrupted":
                starts.interrupt(self.submission, self.start, self.time, timed_out=fields.get("cause") == "time")
            case "trial" if self.is_newest:
                trials.take_in(self.job, fields, self.time)
            case "pruned":
                discovery.note_pruned(self.job, text(fields.get("name"), 40))
            case "damaged":
                discovery.note_lost(self.job, text(fields.get("name"), 40), Artifact.Stage.UNUSABLE, "It is damaged.")

    def finish(self) -> None:
        self.start.save()
        metric_limits.append(self.job, self.points)
        if self.has_more_metrics:
            metric_limits.note_more_names(self.job, settings.MAX_METRICS)

    def _start(self, fields: Fields) -> None:
        start, job, gpus = self.start, self.job, fields.get("gpus")
        nodes = fields.get("nodes")
        names = [text(name, 255) for name in nodes[: job.nodes]] if isinstance(nodes, list) else []
        start.node = self.submission.node = _listed(names) or text(fields.get("node"), 255)
        start.gpus = job.gpus * (len(names) or 1)  # a trial run has one node, whatever the job asks for
        start.python = text(fields.get("python"), 100) or "unknown"
        start.direct = fields.get("direct") is not False
        start.gpu_models = [text(model, 100) for model in gpus[:64]] if isinstance(gpus, list) else []
        if pool := text(fields.get("pool"), 100):
            by_partition = self.submission.account.cluster.pools.filter(partition=pool, name__in=job.pools).first()
            # A site such as CHTC gives all its slots one PoolName, which tells less than the job's only pool does.
            cluster = self.submission.account.cluster
            if (
                cluster.scheduler == cluster.Scheduler.SLURM
                or not start.pool
                or cluster.pools.filter(name=pool).exists()
            ):
                start.pool = by_partition.name if by_partition else pool
        if job.state == State.QUEUED:
            move(job, State.RUNNING, "Running.")
        where = f" on {start.node}" * bool(start.node) + f", in {start.pool}" * bool(start.pool)
        record(job, Event.Kind.START, f"Start {start.number} began{where}.", self.time)
        starts.head_log(self.submission, start)

    def _progress(self, fields: Fields) -> None:
        job, start = self.job, self.start
        if not (epoch := count(fields.get("epoch"))):
            return
        step = count(fields.get("step"))
        if step == 0 or epoch != job.epoch or start.epoch_began is None:
            start.epoch_began = self.time
        job.epoch, job.epochs = epoch, count(fields.get("epochs"))
        job.step, job.steps, job.silent_since = step, count(fields.get("steps")), None
        part = min(1, job.step / job.steps) if job.step and job.steps else 0
        job.epochs_done = epoch - 1 + part
        job.metrics = dict(list((job.metrics | self._metrics(fields)).items())[: settings.MAX_METRICS])
        so_far = (self.time - start.epoch_began).total_seconds()
        part_here = part - self._inherited_part()
        self._estimate(start.epoch_seconds or (so_far / part_here if part_here > 0 else None))

    def _epoch(self, fields: Fields) -> None:
        job, start = self.job, self.start
        if not (epoch := count(fields.get("epoch"))):
            return
        job.epoch, job.epochs, job.epochs_done = epoch, count(fields.get("epochs")), epoch
        job.step, job.silent_since = job.steps, None
        job.metrics = self._metrics(fields)
        for name, value in job.metrics.items():
            self.points[name].append((count(fields.get("position")) or epoch, value))
        part_here, start.inherited_steps = 1 - self._inherited_part(), 0
        if (seconds := number(fields.get("seconds"))) and 0 < seconds < 1e9 and part_here > 0:
            seconds /= part_here
            # A start's first epoch includes tracing, so it must soon lose its weight.
            start.epoch_seconds = (seconds + (start.epoch_seconds or seconds)) / 2
        self._estimate(start.epoch_seconds)

    def _inherited_part(self) -> float:
        """Of the epoch under way, what an earlier start trained. All of it, if that cannot be told."""
        inherited, steps = self.start.inherited_steps, self.job.steps
        return inherited / steps if steps else min(1, inherited)

    def _estimate(self, epoch_seconds: float | None) -> None:
        job = self.job
        if job.epochs and epoch_seconds and job.state == State.RUNNING:
            job.seconds_left = max(0, (job.epochs - job.epochs_done) * epoch_seconds)
        elif not job.epochs:
            job.seconds_left = None

    def _metrics(self, fields: Fields) -> dict[str, float | None]:
        found = records.items(fields.get("metrics"), settings.MAX_METRICS + 1)
        self.has_more_metrics |= len(found) > settings.MAX_METRICS
        return {name: number(value) for name, value in found[: settings.MAX_METRICS]}

    def _protection(self, fields: Fields) -> None:
        job, said = self.job, protection.read(fields)
        if said is None or said.level == UNKNOWN:
            return
        before = protection.of(job)
        job.protection = said.event_fields()
        if (verdict := protection.of(job)) != before:
            self._record_verdict(verdict)

    def _note_saving(self, checkpoint: records.Checkpoint) -> None:
        job = self.job
        if job.saves == Job.Saves.FILES or not self.runs_present_code:
            return
        job.saves = Job.Saves.FILES if checkpoint.is_own_files else Job.Saves.TRAINING
        if checkpoint.is_own_files and (verdict := protection.of(job)) and verdict.source == protection.CHECKPOINTS:
            self._record_verdict(verdict)

    def _record_verdict(self, verdict: protection.Verdict | None) -> None:
        if verdict and self.job.events.filter(kind=Event.Kind.PROTECTION).count() < MAX_VERDICTS:
            record(self.job, Event.Kind.PROTECTION, str(verdict), self.time)

    def _checkpoint(self, fields: Fields) -> None:
        if checkpoint := records.checkpoint(fields.get("name"), fields):
            discovery.note(self.submission, checkpoint)
            self._note_saving(checkpoint)
            self.start.last_save = self._dated(checkpoint)
            measurements.note_save(self.start, self.time)
            if checkpoint.is_own_files:
                saved = f"Checkpoint saved of the script's own files, in round {checkpoint.round}."
            else:
                saved = f"Checkpoint saved at {units.place(checkpoint.epoch, checkpoint.step)}."
            record(self.job, Event.Kind.CHECKPOINT, saved, self.time)

    def _dated(self, checkpoint: records.Checkpoint) -> datetime:
        """An epoch's end may be stored well into the next epoch, whose work it does not save."""
        is_behind = not checkpoint.step and checkpoint.epoch is not None and checkpoint.epoch + 1 == self.job.epoch
        return self.start.epoch_began if is_behind and self.is_newest and self.start.epoch_began else self.time

    def _resumed(self, fields: Fields) -> None:
        # A start can be killed between saving a checkpoint and saying so. Then this is the first word of it.
        if checkpoint := records.checkpoint(fields.get("name"), fields):
            discovery.note(self.submission, checkpoint)
            self.start.inherited_steps = checkpoint.step
            if checkpoint.is_own_files:
                which = f"the script's own files, from round {checkpoint.round}"
            else:
                self._note_saving(checkpoint)  # unlike files, which any script is given
                which = units.place(checkpoint.epoch, checkpoint.step)
            record(self.job, Event.Kind.RESUME, f"Resumed from the checkpoint of {which}.", self.time)


def _listed(nodes: list[str]) -> str:
    """As many as fit in a start's row."""
    whole = ", ".join(nodes)
    return whole if len(whole) <= 255 else f"{nodes[0][:200]} and {len(nodes) - 1} more"
