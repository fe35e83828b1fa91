"""A tar stream that is made as it is sent, so that large inputs are never in memory."""

import tarfile
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

READ_BYTES = 1 << 20


def is_confined(path: str) -> bool:
    """Whether a path names something below the folder that it is taken from."""
    try:
        size = len(path.encode())
    except UnicodeEncodeError:
        return False
    return size < 4096 and "\0" not in path and not {"", ".", ".."} & set(path.split("/"))


class Archive:
    def __init__(
        self, files: Mapping[str, bytes | Path], executable: Collection[str], private: Collection[str] = ()
    ) -> None:
        for name in files:
            if not is_confined(name):
                raise ValueError(f"{name!r} is not a path inside the job folder.")
        self._files = files
        self._modes = dict.fromkeys(executable, 0o755) | dict.fromkeys(private, 0o600)
        self._sizes = {
            name: len(file) if isinstance(file, bytes) else file.stat().st_size for name, file in files.items()
        }
        self.size = sum(self._sizes.values())

    def __iter__(self) -> Iterator[bytes]:
        for name, file in self._files.items():
            header = tarfile.TarInfo(name)
            header.size = self._sizes[name]
            header.mode = self._modes.get(name, 0o644)
            # GNU's format keeps a name's bytes as they are. With pax, tar converts them to the login's locale.
            yield header.tobuf(tarfile.GNU_FORMAT, "utf-8")
            yield from [file] if isinstance(file, bytes) else _read(file, header.size)
            yield bytes(-header.size % tarfile.BLOCKSIZE)
        yield bytes(2 * tarfile.BLOCKSIZE)


def _read(path: Path, size: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        while size:
            piece = file.read(min(size, READ_BYTES))
            if not piece:
                raise OSError(f"{path} became shorter while it was being sent.")
            size -= len(piece)
            yield piece
