"""Write a file so that its name only ever stands for the whole of it."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from gpuportal.cli.client.exits import Exit, Failure


@contextlib.contextmanager
def whole(target: Path, replace: bool, mode: int = 0o666) -> Iterator[IO[bytes]]:
    partial = target.with_name(f".gpuportal-{os.urandom(8).hex()}.part")
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if not replace:
            _link(partial, target)
        else:
            partial.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Failure(Exit.LOCAL, f"{target} cannot be written: {error.strerror}.") from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def in_the_way(target: Path) -> Failure:
    return Failure(Exit.LOCAL, f"{target} exists. Choose another name with -o, or replace it with --force.")


def _link(partial: Path, target: Path) -> None:
    """Unlike a rename, a link fails if the name was taken meanwhile. Some file systems have no links."""
    try:
        target.hardlink_to(partial)
    except OSError:
        if os.path.lexists(target):
            raise in_the_way(target) from None
        partial.rename(target)
