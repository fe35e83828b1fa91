"""Take an upload's bytes. The row says how many count, so a break or a crash loses only those that came last."""

import contextlib
import fcntl
import re
import shutil
import zlib

from django.conf import settings
from django.http import Http404, HttpRequest, UnreadablePostError
from django.utils import timezone

from jobs import disk, hints, units
from jobs.api.refusal import Refusal
from jobs.models.datasets import Dataset

PIECE_BYTES = 4 << 20
RESERVE_BYTES = 100 << 20  # an upload must leave the database room to follow running jobs
_LARGEST_DRAINED_BYTES = 16 << 20


def check_room(size: int) -> None:
    if (free := shutil.disk_usage(settings.HOME).free - RESERVE_BYTES) < size:
        raise Refusal(
            507,
            f"The portal's disk is too full for this upload: it has {units.size(max(free, 0))} free. Delete a dataset "
            "or tell the portal's staff, then try again. What has been received is kept.",
        )


def another_file(dataset: Dataset) -> Refusal:
    return Refusal(
        409,
        f"The unfinished upload “{dataset}” began with another file, or with this one before it changed. "
        "Choose the same file, delete that upload, or give another name.",
    )


def receive(dataset: Dataset, request: HttpRequest) -> None:
    """The body goes at the offset in Content-Range, or at 0. `crc32` in the query is that of all the bytes before."""
    try:
        left = _check(dataset, request)
        while left and (piece := _read(request, min(left, PIECE_BYTES))):
            _append(dataset, piece)
            left -= len(piece)
    except (Refusal, OSError):
        _read(request, _LARGEST_DRAINED_BYTES)  # a browser that is still sending sees a broken link, not the answer
        raise
    if left:
        raise Refusal(409, f"The body ended early. {_go_on(dataset)}")


def _check(dataset: Dataset, request: HttpRequest) -> int:
    """Returns the body's length."""
    if dataset.state != Dataset.State.UPLOADING:
        raise Refusal(409, f"The dataset “{dataset}” is {dataset.state}, and takes no more bytes.")
    span = re.fullmatch(r"bytes (\d{1,18})-\d+/(\d{1,18}|\*)", request.headers.get("Content-Range", "bytes 0-0/*"))
    length, crc32 = request.headers.get("Content-Length", ""), request.GET.get("crc32")
    if not span or not re.fullmatch(r"\d{1,18}", length):
        raise Refusal(422, "Send a Content-Length, and “Content-Range: bytes FIRST-LAST/SIZE” unless FIRST is 0.")
    if int(span[1]) != dataset.received:
        raise Refusal(409, _go_on(dataset))
    if span[2] not in ("*", str(dataset.upload_size)) or crc32 not in (None, str(dataset.crc32)):
        raise another_file(dataset)
    if dataset.received + int(length) > dataset.upload_size:
        raise Refusal(413, f"The body goes past the {dataset.upload_size:,} bytes that were announced.")
    if dataset.received and crc32 is None and not dataset.upload_sha256:
        raise Refusal(422, "To go on, show that it is the same file: add the dataset again with its “sha256”.")
    return int(length)


def _read(request: HttpRequest, size: int) -> bytes:
    with contextlib.suppress(UnreadablePostError):
        return request.read(size)
    return b""


def _append(dataset: Dataset, piece: bytes) -> None:
    """The lock is not held while the network is read, or a connection that hangs would block the one after it."""
    check_room(len(piece))
    dataset.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    row = Dataset.objects.filter(pk=dataset.pk, key=dataset.key)
    with dataset.upload.open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (now := row.first()) is None:
            shutil.rmtree(dataset.folder, ignore_errors=True)
            raise Http404(f"The dataset “{dataset}” has just been deleted.")
        if now.received != dataset.received:
            raise Refusal(409, _go_on(now))
        disk.append(dataset.upload, dataset.received, piece)
        dataset.received, dataset.crc32 = dataset.received + len(piece), zlib.crc32(piece, dataset.crc32)
        if dataset.received == dataset.upload_size:
            dataset.state = Dataset.State.CHECKING
        row.update(received=dataset.received, crc32=dataset.crc32, state=dataset.state, touched=timezone.now())
    if dataset.state == Dataset.State.CHECKING:
        hints.send("workers.check_dataset", dataset.pk)


def _go_on(dataset: Dataset) -> str:
    return f"The portal has {dataset.received} bytes of “{dataset}”. Go on from there."
