"""Give the doctor and the usage figures what a journal has measured. A value that makes no sense is unknown."""

from datetime import datetime

from django.conf import settings

from gpuportal.doctor.running.vitals import IDLE_PERCENT
from gpuportal.doctor.telemetry import Gpu, Pace, Process, Sample
from jobs.doctoring.examining import Exam
from jobs.models import Start
from workers.records import Fields, count, items, number, text, texts

MOST_GPUS, MOST_PROCESSES = 64, 8
_LOSSES = ("loss", "train_loss", "training_loss", "epoch_loss", "total_loss", "avg_loss", "running_loss")


def take_in(exam: Exam, fields: Fields, time: float) -> None:
    """Call before the job's own progress is updated."""
    job, event = exam.job, fields.get("event")
    with exam.shielded():
        if event == "sample" and (sample := _sample(fields, time)):
            exam.add_sample(sample)
        elif event == "pace" and (pace := _pace(fields, time)):
            exam.add_pace(pace)
            if pace.steps:
                exam.vitals.advance(time)
        elif event in ("progress", "epoch") and count(fields.get("epoch")):
            exam.row.is_hooked = True
            if event == "epoch" or count(fields.get("step")) not in (None, 0, job.step):
                exam.vitals.advance(time)
            metrics = dict(items(fields.get("metrics"), settings.MAX_METRICS))
            if loss := next((name for name in _LOSSES if name in metrics), None):
                exam.vitals.add_loss(number(metrics[loss]) is not None, _place(fields))


def count_idle(start: Start, most_gpus: int, fields: Fields) -> None:
    """Add one node's sample to the start's GPU-seconds. A GPU that only others keep busy is idle for this job."""
    if sample := _sample(fields, 0):
        for gpu in (sample.gpus or ())[:most_gpus]:
            if gpu.utilisation is not None:
                start.measured += sample.seconds
                start.idle += sample.seconds * (gpu.utilisation < IDLE_PERCENT or gpu.ours is False)


def note_save(start: Start, now: datetime) -> None:
    """Call once `last_save` is set. It can lie before `now`, and the samples since then are not of the saved work."""
    assert start.last_save
    share = max(0, (start.last_save - start.began) / (now - start.began)) if start.last_save < now > start.began else 1
    start.measured_at_save, start.idle_at_save = start.measured * share, start.idle * share


def _sample(fields: Fields, time: float) -> Sample | None:
    if not (seconds := _amount(fields.get("seconds"))):
        return None
    gpus = _objects(fields.get("gpus"), MOST_GPUS)
    return Sample(
        time,
        _line(fields.get("node"), 255),
        seconds,
        cpus=_amount(fields.get("cpus")),
        memory_mb=_amount(fields.get("memory_mb")),
        io_wait=_amount(fields.get("io_wait"), 1),
        gpus=None if gpus is None else tuple(map(_gpu, gpus)),
    )


def _pace(fields: Fields, time: float) -> Pace | None:
    seconds, steps = _amount(fields.get("seconds")), count(fields.get("steps")) or 0
    if seconds is None:
        return None
    parts = ("data_seconds", "saving_seconds", "script_saving_seconds", "summary_seconds")
    return Pace(
        time,
        text(fields.get("call"), 100),
        _place(fields),
        seconds,
        steps,
        _amount(fields.get("step_seconds")) or 0,
        "epoch" if fields.get("unit") == "epoch" else "step",
        **{name: _amount(fields.get(name)) for name in parts},
        is_last=fields.get("last") is True,
    )


def _place(fields: Fields) -> str:
    return ", ".join(f"{name} {value}" for name in ("epoch", "step") if (value := count(fields.get(name))))


def _gpu(fields: Fields) -> Gpu:
    foreign, throttle, ours = (
        _objects(fields.get("foreign"), MOST_PROCESSES),
        fields.get("throttle"),
        fields.get("ours"),
    )
    return Gpu(
        count(fields.get("index")),
        _line(fields.get("uuid"), 100),
        _line(fields.get("name"), 100),
        utilisation=_amount(fields.get("utilisation"), 100),
        memory_mb=_amount(fields.get("memory_mb")),
        total_mb=_amount(fields.get("total_mb")),
        throttle=tuple(filter(str.isalpha, texts(throttle, 5, 20))) if isinstance(throttle, list) else None,
        clock_mhz=_amount(fields.get("clock_mhz")),
        max_clock_mhz=_amount(fields.get("max_clock_mhz")),
        ours=ours if isinstance(ours, bool) else None,
        foreign=None if foreign is None else tuple(map(_process, foreign)),
    )


def _process(fields: Fields) -> Process:
    name, user = _line(fields.get("name"), 100), _line(fields.get("user"), 50)
    return Process(count(fields.get("pid")), name, user, _amount(fields.get("memory_mb")))


def _objects(value: object, most: int) -> list[Fields] | None:
    return [item for item in value[:most] if isinstance(item, dict)] if isinstance(value, list) else None


def _amount(value: object, most: float = 1e9) -> float | None:
    found = number(value)
    return round(found, 9) if found is not None and 0 <= found <= most else None


def _line(value: object, longest: int) -> str:
    """It goes into a report that is read line by line."""
    return "".join(sign if sign.isprintable() else " " for sign in text(value, longest))
