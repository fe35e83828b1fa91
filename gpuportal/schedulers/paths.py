"""Turn a path within a job folder into shell, having checked that it stays inside."""

import shlex

from gpuportal.schedulers.archive import is_confined
from gpuportal.schedulers.errors import Refused
from gpuportal.schedulers.exchange import printable
from gpuportal.schedulers.flags import check_folder

MISSING = 96


def quoted(path: str) -> str:
    check_path(path)
    return f"./{shlex.quote(path)}"


def locate(folder: str, path: str) -> str:
    """Shell lines that set `file` and `size`, or exit unless the path leads to a plain file through no link."""
    check_folder(folder)
    check_path(path)
    return f"""
        file={folder}
        for part in {shlex.join(path.split("/"))}; do
            file=$file/$part
            [ -h "$file" ] && exit {MISSING}
        done
        [ -f "$file" ] || exit {MISSING}
        size=$(wc -c < "$file") || exit 1
    """


def check_path(path: str) -> None:
    if not is_confined(path):
        raise Refused(f"{printable(path)!r} is not a path inside the job folder.")
