"""Write a file so that its name only ever stands for the whole of it."""

import contextlib
import fcntl
import hashlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from gpuportal.cli.client.exits import Exit, Failure, Outage


@contextlib.contextmanager
def whole(target: Path, replace: bool, mode: int = 0o666, content_key: str = "") -> Iterator[IO[bytes]]:
    """With a `content_key`, what an outage cuts short is kept, and the next file with that key begins with it."""
    try:
        partial, file = _left_over(target, content_key, mode) or _fresh(target, mode)
        is_kept = False
        with file:  # and so its lock, until its name is gone
            try:
                yield file
                file.flush()
                os.fsync(file.fileno())
                if not replace:
                    _link(partial, target)
                else:
                    partial.replace(target)
            except Outage as outage:
                if is_kept := partial == _partial(target, content_key) and file.tell() > 0:
                    raise Outage(f"{outage} What has come is in {partial.name}. Run this again to go on.") from None
                raise
            finally:
                if not is_kept:
                    with contextlib.suppress(OSError):
                        partial.unlink()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Failure(Exit.LOCAL, f"{target} cannot be written: {error.strerror}.") from None


def in_the_way(target: Path) -> Failure:
    return Failure(Exit.LOCAL, f"{target} exists. Choose another name with -o, or replace it with --force.")


def _partial(target: Path, key: str) -> Path:
    return target.with_name(f".gpuportal-{hashlib.sha256(key.encode()).hexdigest()[:16]}.part")


def _fresh(target: Path, mode: int) -> tuple[Path, IO[bytes]]:
    partial = _partial(target, os.urandom(8).hex())
    return partial, os.fdopen(os.open(partial, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode), "r+b")


def _left_over(target: Path, key: str, mode: int) -> tuple[Path, IO[bytes]] | None:
    """Its name can be guessed, so it is used only if it is this user's plain file, and no other command has it."""
    if not key:
        return None
    partial = _partial(target, key)
    with contextlib.suppress(OSError), contextlib.ExitStack() as unless_used:
        descriptor = os.open(partial, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK, mode)
        unless_used.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        found = os.fstat(descriptor)
        is_plain = stat.S_ISREG(found.st_mode) and found.st_nlink == 1
        if is_plain and found.st_uid == os.getuid() and os.path.samestat(found, partial.lstat()):
            unless_used.pop_all()
            return partial, os.fdopen(descriptor, "r+b")
    return None


def _link(partial: Path, target: Path) -> None:
    """Unlike a rename, a link fails if the name was taken meanwhile. Some file systems have no links."""
    try:
        target.hardlink_to(partial)
    except OSError:
        if os.path.lexists(target):
            raise in_the_way(target) from None
        partial.rename(target)
