"""What cannot wait: a job that no waiting would let through, and an upload for which there is no room."""

from collections.abc import Collection

from django.core.exceptions import ValidationError

from jobs import units
from jobs.api.refusal import Refusal
from jobs.models import Blob
from jobs.quotas import limits, use

# A job that brings no more than a script's worth of new files is taken, and waits for room.
SMALL_UPLOAD_BYTES = 1 << 20


def check_gpus(user_id: int, gpus: int, nodes: int) -> None:
    if small := limits.never_fits(limits.Rules().binding(user_id), gpus * nodes):
        asked = f"{gpus * nodes} GPU{'' if gpus * nodes == 1 else 's'}" + (f" on {nodes} nodes" if nodes > 1 else "")
        text = (
            f"This job asks for {asked}, and {_who(small)} may use {small.gpus_in_words}, so it could never run. "
            "Ask for fewer, or ask the staff to raise the limit."
        )
        raise ValidationError({"gpus": text})


def check_files(user_id: int, blobs: Collection[Blob]) -> None:
    """For a job's uploads. Call with the gate held."""
    if sum(blob.size for blob in blobs) <= SMALL_UPLOAD_BYTES:
        return
    if (size := use.new_bytes(user_id, blobs)) > SMALL_UPLOAD_BYTES:
        check_storage(user_id, size, "The job's new files need")


def check_storage(user_id: int, size: int, what_needs: str) -> None:
    """Call with the gate held, and add what takes the room before leaving it."""
    for each in limits.Rules().binding(user_id):
        if each.storage is not None and size > (free := each.storage - use.storage(each.users).total()):
            raise Refusal(
                413,
                f"{what_needs} {units.size(size)}, but {_who(each)} may keep {each.storage_in_words}, with "
                f"{units.size(max(free, 0))} free. Delete finished jobs or datasets, or ask the staff for more.",
            )


def _who(each: limits.Limits) -> str:
    return f"your group {each.group}" if each.group else "you"
