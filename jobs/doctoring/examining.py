"""The doctor's notes on one job, open for one transaction. Use with the job locked."""

import contextlib
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any, cast

from django.conf import settings
from django.db import DatabaseError
from pydantic import TypeAdapter, ValidationError

from gpuportal.doctor.reading import Reading, Saved
from gpuportal.doctor.running.vitals import Vitals
from gpuportal.doctor.telemetry import Pace, Sample
from jobs import logs, prepared
from jobs.doctoring import printed
from jobs.doctoring.gauges import Gauges
from jobs.models import Examination, Job, Series

logger = logging.getLogger(__name__)
ROW = prepared.Query(lambda job: Examination.objects.filter(job=job))
MOST_BEHIND_BYTES = 32 << 20  # a job from before the doctor can have gigabytes unread


@dataclass
class Notes:
    vitals: Vitals = field(default_factory=lambda: Vitals(settings.PATIENCE_SECONDS))
    log: Saved = field(default_factory=Saved)


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def load_notes(row: Examination) -> Notes:
    try:
        return cast(Notes, _adapter(Notes).validate_python(row.notes))
    except ValidationError:
        return Notes()


def load_gauges(row: Examination) -> Gauges:
    return cast(Gauges, _adapter(Gauges).validate_python(row.gauges))


def _first_row(job: Job) -> Examination:
    """A job from before the doctor has no use for its old log if the hook has reported on it."""
    is_hooked = job.series.filter(source=Series.Source.HOOK).exists()
    return Examination(job=job, start=job.start_count, is_hooked=is_hooked, log_offset=job.log_size * is_hooked)


class Exam:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.row = ROW.first(job.pk) or _first_row(job)
        notes = load_notes(self.row)
        self.vitals, self.reading = notes.vitals, Reading(notes.log, settings.PATIENCE_SECONDS)
        self._gauges: Gauges | None = None

    @property
    def gauges(self) -> Gauges:
        """To add to."""
        self._gauges = self._gauges or load_gauges(self.row)
        self.row.readings += 1
        return self._gauges

    def keep_up(self) -> None:
        """With the job's starts."""
        if self.row.start != self.job.start_count:
            self.forget()
            self.row.start = self.job.start_count
            self.row.is_hooked &= bool(self.job.protection)  # which a resume with other code has cleared

    def forget(self) -> None:
        """All but where the training stands, and the charts."""
        with self.shielded():
            self.read_log()
            self.reading.new_start()
        self.vitals = Notes().vitals
        if self.row.readings:
            self.gauges.interrupt()

    def read_log(self, to_its_end: bool = False) -> None:
        job, now = self.job, self.vitals.now or time.time()  # by the node's clock, as all else is
        offset, self.row.log_offset = max(self.row.log_offset, job.log_size - MOST_BEHIND_BYTES), job.log_size
        if offset >= job.log_size and not to_its_end:
            return
        with self.shielded():
            before = self.reading.progress
            points = [point for chunk in logs.chunks(job, offset) for point in self.reading.feed(chunk, now)]
            points += self.reading.finish() if to_its_end else []
            progress = self.reading.progress
            if offset < job.log_size:
                self.vitals.printed = now
            if (progress.epoch, progress.step) != (before.epoch, before.step):
                if progress.epoch or "loss" in progress.metrics:  # a bare counter may be of files
                    self.vitals.advance(now, max(1, len(points)))
                if progress.step_seconds and not self.vitals.step_seconds.seconds and not job.is_trial:
                    job.step_seconds = progress.step_seconds
                    self.gauges.add_timing("step", now, progress.step_seconds)
            printed.apply(job, progress, points, self.row.is_hooked)

    def add_sample(self, sample: Sample) -> None:
        if (position := self.vitals.add_sample(sample)) is not None:
            self.gauges.add_sample(sample, position, self.job.nodes)

    def add_pace(self, pace: Pace) -> None:
        self.vitals.add_pace(pace)
        self.gauges.add_pace(pace)
        self.job.step_seconds = self.vitals.step_seconds.value or self.job.step_seconds

    @contextlib.contextmanager
    def shielded(self) -> Iterator[None]:
        """Whatever a job prints, a fault of the doctor must not keep its log, checkpoints and result from coming."""
        try:
            yield
        except (DatabaseError, OSError):
            raise
        except Exception:
            logger.exception("The doctor failed on job %s, and begins its notes afresh.", self.job.pk)
            self.vitals, self.reading = Notes().vitals, Reading(patience=settings.PATIENCE_SECONDS)

    def save(self) -> None:
        row = self.row
        with self.shielded():
            row.notes = _adapter(Notes).dump_python(Notes(self.vitals, self.reading.save()), mode="json")
        if self._gauges:
            row.gauges = _adapter(Gauges).dump_python(self._gauges, mode="json")
        changed = ["start", "log_offset", "is_hooked", "notes", "readings", "report", *["gauges"] * bool(self._gauges)]
        if row._state.adding:
            row.save()
        else:
            prepared.save(row, changed)


@contextlib.contextmanager
def opened(job: Job) -> Iterator[Exam]:
    exam = Exam(job)
    yield exam
    exam.save()


def begin_again(job: Job) -> None:
    """For a resume, which may bring other code."""
    with opened(job) as exam:
        exam.forget()
