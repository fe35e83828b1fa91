"""Run prepare.sh on the login node, apart from the connection, and read how far it has come."""

import posixpath
import re
import shlex
from dataclasses import dataclass
from importlib import resources

from gpuportal.schedulers import places
from gpuportal.schedulers.archive import Archive
from gpuportal.schedulers.base import refusal
from gpuportal.schedulers.environments import activation
from gpuportal.schedulers.environments.description import Description, Found, Kind
from gpuportal.schedulers.environments.recipes import Recipe
from gpuportal.schedulers.flags import check_folder
from gpuportal.schedulers.transport import Transport

LOG_BYTES = 200_000
MOST_SECONDS = 4 * 3600
SILENT_SECONDS = 120  # it touches a file every 2 s, and NFS may show that a minute late
CUDA = "12.6"
_KILLED = "It was killed on the login node, which may limit time or memory. Try again, with fewer packages."


@dataclass(frozen=True)
class Task:
    """`shares_files`: the scheduler carries no files, so whatever a job needs must lie in a folder that it sees."""

    folder: str
    description: Description
    shares_files: bool
    recipe: Recipe | None = None
    has_gpus: bool = True

    @property
    def archive_name(self) -> str:
        """No two are alike, since OSDF's caches go by name."""
        return f"{posixpath.basename(self.folder)}.tar.gz"


@dataclass(frozen=True)
class Progress:
    """It has ended if there is a `problem`, or something was `found`."""

    log: str
    problem: str = ""
    found: Found | None = None


def start(transport: Transport, task: Task, channel: str) -> None:
    """Safe to repeat. `channel` is the address of conda-forge."""
    check_folder(task.folder)
    files = {
        "prepare.sh": resources.files(__package__).joinpath("prepare.sh").read_bytes(),
        "settings.sh": _settings(task, channel).encode(),
    }
    if task.recipe:
        files |= {"environment.yml": task.recipe.conda.encode(), "requirements.txt": task.recipe.pip.encode()}
    archive = Archive(files, executable=[])
    script = f"""
        export LC_ALL=C
        mkdir -p -m 700 {task.folder} && cd -P -- {task.folder} || exit
        [ -e alive ] && exec cat > /dev/null
        tar -xmof - && (set -C; : > alive) || exit
        unset LC_ALL
        setsid nohup nice bash prepare.sh > log 2>&1 < /dev/null &
    """
    if (reply := transport.upload(script, archive, archive.size)).code != 0:
        raise refusal(f"Could not write the folder {task.folder}", reply)


def look(transport: Transport, task: Task) -> Progress | None:
    """None if it has not been started."""
    check_folder(task.folder)
    # The status is read first. It is written last, so what is read after it is final.
    age, status, problem, facts, log = transport.run_each(
        [
            f"then=$(date -r {task.folder}/alive +%s) && echo $(($(date +%s) - then))",
            *(f"head -c 8192 {task.folder}/{name}" for name in ("status", "problem", "facts")),
            f"tail -c {LOG_BYTES} {task.folder}/log",
        ]
    )
    if age.code != 0:
        return None
    text, why = _plain(log.text if log.code == 0 else ""), _plain(problem.text if problem.code == 0 else "").strip()
    if status.code != 0:
        is_silent = age.text.strip().isdecimal() and int(age.text) > SILENT_SECONDS
        return Progress(text, (why or _KILLED) if is_silent else "")
    if re.search(r"(?i)no space left|disk quota exceeded", text[-4000:]) and status.text.strip() != "0":
        return Progress(text, "The disk or your quota on the cluster is full. Make room, then try again.")
    if status.text.strip() != "0":
        return Progress(text, why[:1000] or "It failed. The end of the log says why.")
    try:
        return Progress(text, found=_found(task, dict(re.findall(r"(?m)^(\w+)=(.*)$", _plain(facts.text)))))
    except ValueError as error:
        return Progress(text, str(error))


def remove(transport: Transport, task: Task) -> None:
    """Stop it, and remove what it has made. Its many files go in the background."""
    check_folder(task.folder)
    gone = f"{task.folder}.removed"
    script = f"""
        [ -d {task.folder} ] || exit 0
        made=$(sed -n 's/^made=//p' {task.folder}/facts 2>/dev/null)
        case $made in */{task.archive_name}) rm -f -- "$made" ;; esac
        mv {task.folder} {gone} || exit
        # A preparation that is under way takes a moment to notice, and may write once more.
        setsid nohup sh -c 'rm -rf {gone}; sleep 10; rm -rf {gone} {task.folder}' > /dev/null 2>&1 < /dev/null &
    """
    if (reply := transport.run(script)).code != 0:
        raise refusal(f"Could not remove the folder {task.folder}", reply)


def _settings(task: Task, channel: str) -> str:
    description = task.description
    values = {
        "kind": description.kind,
        "source": description.source,
        "pack": str(description.pack).lower(),
        "destination": description.destination,
        "archive_name": task.archive_name,
        "shares_files": str(task.shares_files).lower(),
        "channel": channel.rstrip("/"),
        "cuda": CUDA if task.has_gpus else "",
        "most_seconds": str(MOST_SECONDS),
    }
    lines = "".join(f"{name}={shlex.quote(value)}\n" for name, value in values.items())
    modules = f"modules=({shlex.join(description.modules)})\nfind_modules() {{\n{activation.FIND_MODULES}}}\n"
    return lines + modules + activation.ACTIVATE + activation.UNPACK


def _found(task: Task, facts: dict[str, str]) -> Found:
    description, archive, image = task.description, "", ""
    if description.pack:
        folder = task.folder if task.folder.startswith("/") else f"~/{task.folder}"
        archive = f"{description.destination or folder}/{task.archive_name}"
    elif description.kind == Kind.PACKED and not task.shares_files:
        archive = description.source
    elif description.kind == Kind.CONTAINER:
        image = facts.get("image", "") if task.shares_files else description.source
    if image and task.shares_files:
        places.check(image)
    kilobytes = facts.get("disk_kb", "")
    return Found(
        python=facts.get("python", "")[:20],
        command="python" if facts.get("command") == "python" else "python3",
        frameworks=facts.get("frameworks", "")[:300],
        prefix=facts.get("prefix", "")[:1000],
        archive=archive,
        image=image,
        disk_mb=int(kilobytes) * 11 // 10240 + 1 if re.fullmatch(r"[0-9]{1,12}", kilobytes) else 0,
    )


def _plain(text: str) -> str:
    """Without colours, and with only the last state of a progress bar."""
    text = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b\x0c\x0e-\x1f]", "", text).replace("\r\n", "\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
