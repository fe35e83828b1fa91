"""A job's log: the bytes of all its starts, in one file."""

from collections.abc import Iterator
from dataclasses import dataclass

from gpuportal.doctor import terminal
from jobs import disk
from jobs.models import Job

WINDOW = 256 * 1024
END = 64 * 1024  # of what is too much to show whole: a browser is slow to lay out a window's lines


@dataclass(frozen=True)
class View:
    """`lines` are final. `pending` may yet be redrawn, and is sent again from `offset`. `cut`: a part was left out."""

    lines: str
    pending: str
    offset: int
    cut: bool


def append(job: Job, data: bytes) -> None:
    disk.append(job.data_folder / "log", job.log_size, data)
    job.log_size += len(data)


def append_heading(job: Job, text: str) -> None:
    fresh_line = job.log_size == 0 or _read(job, job.log_size - 1) == b"\n"
    append(job, (b"" if fresh_line else b"\n") + f"--- {text} ---\n".encode())


def chunks(job: Job, offset: int = 0) -> Iterator[bytes]:
    left = job.log_size - offset
    if left > 0:
        with (job.data_folder / "log").open("rb") as file:
            file.seek(offset)
            while chunk := file.read(min(left, 1 << 20)):
                left -= len(chunk)
                yield chunk


def offset(text: str) -> int:
    """As a page sends it."""
    return int(text[:18]) if text[:18].isdecimal() else 0


def view(job: Job, offset: int = 0) -> View:
    """What follows `offset` as a terminal would show it, or only its end if there is too much."""
    start = offset if job.log_size - offset <= WINDOW else max(offset, job.log_size - END)
    data = _read(job, start)
    end = data.rfind(b"\n") + 1
    cut = start > offset
    first_whole_line = data.find(b"\n") + 1 if cut else 0
    begin = first_whole_line if first_whole_line < len(data) else 0
    return View(terminal.render(data[begin:end]), terminal.render(data[end:]), start + end, cut)


def _read(job: Job, offset: int) -> bytes:
    return b"".join(chunks(job, offset))
