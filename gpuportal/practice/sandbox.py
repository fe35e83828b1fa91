"""The bubblewrap command line: what practice jobs see of the machine."""

import os
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from gpuportal.practice import PracticeError
from gpuportal.practice.plan import LOOPBACK, Plan

ROOT = Path("/practice")
USER = "practice"
HOSTNAME = "practice"

_ID = "1000"
_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib64", "/sys"),
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime", "/etc/os-release", "/etc/resolv.conf"),
    "/etc/ssl/certs",
)
# Not the whole of a Python's prefix, which can be ~/.local or a project's folder.
_PYTHON_PARTS = ("bin", "include", "lib", "lib64", "pyvenv.cfg", "ssl")
_ISOLATION = (
    *("--unshare-user", "--uid", _ID, "--gid", _ID, "--cap-drop", "ALL"),
    *("--unshare-pid", "--unshare-ipc", "--unshare-uts", "--hostname", HOSTNAME),
    *("--proc", "/proc", "--dev", "/dev"),
)


def obstacle(bwrap: Path) -> str | None:
    """Why bubblewrap cannot run here, in its own words, if it cannot."""
    trial = subprocess.run([bwrap, "--ro-bind", "/", "/", *_ISOLATION, "/bin/true"], capture_output=True, text=True)
    return None if trial.returncode == 0 else trial.stderr.strip() or f"exit code {trial.returncode}"


def files(plan: Plan) -> dict[str, str]:
    """The sandbox's own /etc, by name under `plan.etc`."""
    return {
        # Apptainer looks root up.
        "passwd": f"{USER}:x:{_ID}:{_ID}::{plan.home}:/bin/bash\nroot:x:0:0::/:/bin/false\n",
        "group": f"{USER}:x:{_ID}:\nroot:x:0:\n",
        # Slurm listens on the address of the hostname.
        "hosts": f"{LOOPBACK} localhost {HOSTNAME}\n",
        # HTCondor's plugin for addresses crashes if it cannot look this up.
        "services": "http 80/tcp\n",
        "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    }


def command(bwrap: Path, plan: Plan, folder: Path, tools: Iterable[Path], hidden: Iterable[Path]) -> list[str]:
    """The start of a command line that runs in the sandbox, where `folder`'s etc, data and tmp lie under ROOT.

    No source of a mount lies below a writable one, so a job cannot swap it for a link.
    """
    prefixes = {Path(sys.prefix), Path(sys.base_prefix)}
    python = [form / part for prefix in prefixes for form in (prefix, prefix.resolve()) for part in _PYTHON_PARTS]
    shown = _outermost([*map(Path, _SYSTEM), *python, *tools])
    links = {link: target for link, target in _links_to_python() if set(shown).isdisjoint(link.parents)}
    # Bubblewrap creates the folders above each mount. In /tmp it would do so among the jobs' own files and links.
    footings = sorted({above for path in (*shown, *links) for above in path.parents if above.parent == Path("/tmp")})
    argv: list[str | Path] = [bwrap, *_ISOLATION, "--bind", folder / "tmp", "/tmp"]
    for path in footings:
        argv += ["--tmpfs", path]
    for path in shown:
        argv += ["--ro-bind", path, path]
    for link, target in links.items():
        argv += ["--symlink", target, link]
    for path in _exposed(hidden, shown):
        argv += ["--tmpfs", path, "--remount-ro", path]
    argv += ["--ro-bind", folder / "etc", plan.etc, "--bind", folder / "data", plan.data]
    argv += ["--bind", folder / "tmp", plan.scratch]
    for name in files(plan):
        argv += ["--ro-bind", folder / "etc" / name, f"/etc/{name}"]
    for path in (*footings, Path("/")):
        argv += ["--remount-ro", path]
    return [*map(str, argv), "--chdir", str(plan.data)]


def _outermost(paths: Iterable[Path]) -> list[Path]:
    present = {path for path in paths if path.exists()}
    return sorted(path for path in present if present.isdisjoint(path.parents))


def _links_to_python() -> Iterable[tuple[Path, Path]]:
    """A virtual environment's python can reach the real one through links outside both prefixes."""
    link = Path(sys.executable)
    while link.is_symlink():
        yield link, Path(sys.executable).resolve()
        link = Path(os.path.normpath(link.parent / link.readlink()))


def _exposed(hidden: Iterable[Path], shown: list[Path]) -> list[Path]:
    """Every place where a hidden folder would show through a mount."""
    places = []
    for secret in _outermost(path.resolve() for path in hidden):
        for path in shown:
            if secret.is_relative_to(path.resolve()):
                if secret == path.resolve():
                    raise PracticeError(
                        f"Jobs must read {path}, so it cannot be the home. Set GPUPORTAL_HOME elsewhere."
                    )
                places.append(path / secret.relative_to(path.resolve()))
    return places
