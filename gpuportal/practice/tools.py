"""The programs that practice needs, installed once per user and shared by all homes."""

import fcntl
import hashlib
import os
import platform
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpuportal.practice import PracticeError, debian
from gpuportal.practice.folders import try_lock
from gpuportal.practice.processes import run_to_end

Report = Callable[[str], None]

_REDIS = ("redis-server ==8.8.0",)
_ACCESS = ("openssh ==10.5p1", "bubblewrap ==0.11.1", "patchelf ==0.17.2")

# conda-forge's HTCondor has no daemons and its Slurm does not start. Debian's own revision is left open, because
# a mirror drops each revision when the next one comes.
_HTCONDOR = debian.Bundle(
    name="htcondor",
    title="HTCondor 23.9.6",
    release="trixie",
    programs=("condor=23.9.6*",),
    libraries=(
        *("libc6", "libcom-err2", "libcurl4t64", "libexpat1", "libgomp1", "libgssapi-krb5-2", "libmunge2"),
        *("libpcre2-8-0", "libscitokens0t64", "libsqlite3-0", "libssl3t64", "libstdc++6", "libuuid1", "libvomsapi1t64"),
    ),
    private_libraries=("usr/lib", "usr/lib/condor"),
)
_SLURM = debian.Bundle(
    name="slurm",
    title="Slurm 22.05.8",
    release="bookworm",
    programs=(
        *(f"{name}=22.05.8*" for name in ("slurmctld", "slurmd", "slurm-client", "slurm-wlm-basic-plugins")),
        "munge",
    ),
    libraries=(
        *("libbz2-1.0", "libc6", "libgcrypt20", "libhwloc15", "libjson-c5", "liblz4-1", "libmunge2", "libnuma1"),
        *("libpam0g", "libreadline8", "zlib1g"),
    ),
    private_libraries=("usr/lib/*/slurm-wlm",),
    # Every daemon tries to load these, and logs an error for want of PMIx.
    unwanted=("usr/lib/*/slurm-wlm/mpi_pmix*.so",),
)
_ACCOUNTING = debian.Bundle(
    name="accounting",
    title="slurmdbd 22.05.8 and MariaDB",
    release=_SLURM.release,
    programs=(
        *(f"{name}=22.05.8*" for name in ("slurmdbd", "slurm-wlm-basic-plugins", "slurm-wlm-mysql-plugin")),
        "mariadb-server-core",
    ),
    libraries=(
        *("libaio1", "libc6", "libcrypt1", "libmariadb3", "libmunge2", "libnuma1", "libpcre2-8-0", "libssl3"),
        *("libstdc++6", "libsystemd0", "liburing2", "zlib1g"),
    ),
    private_libraries=_SLURM.private_libraries,
)


@dataclass(frozen=True)
class ClusterTools:
    """Three prefixes. `access` holds OpenSSH and bubblewrap."""

    access: Path
    htcondor: Path
    slurm: Path


def tools_dir() -> Path:
    if chosen := os.environ.get("GPUPORTAL_TOOLS"):
        return Path(chosen).expanduser().resolve()
    return (Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpuportal" / "tools").resolve()


def accounting_wanted() -> bool:
    return os.environ.get("GPUPORTAL_PRACTICE_ACCOUNTING", "") not in ("", "0")


def unsupported() -> str | None:
    """Why the practice clusters cannot run on this machine, if they cannot."""
    if (system := platform.system()) != "Linux":
        return f"The practice clusters need Linux, and this is {'macOS' if system == 'Darwin' else system}."
    if _all_installed():
        return None
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        return "The practice clusters are unpacked from Debian's packages, and this machine has no apt."
    if not debian.mirrors():
        return "The practice clusters are unpacked from Debian's packages, and apt's sources name no Debian mirror."
    if not debian.KEYRING.exists():
        return "The practice clusters need Debian's signing keys: install the package debian-archive-keyring."
    return None


def install_redis(report: Report) -> Path:
    """Return the path of redis-server."""
    return install_conda("redis", _REDIS, report) / "bin" / "redis-server"


def install_clusters(report: Report, accounting: bool | None = None) -> None:
    """`accounting` adds what Slurm needs for it. None leaves that to GPUPORTAL_PRACTICE_ACCOUNTING."""
    for bundle in (_HTCONDOR, _SLURM):
        install_debian(bundle, report)
    if accounting_wanted() if accounting is None else accounting:
        install_debian(_ACCOUNTING, report)


def install_conda(name: str, specs: Sequence[str], report: Report) -> Path:
    """Install conda-forge packages into a prefix of their own, and return it."""
    prefix = _prefix(name, tuple(specs))
    title = ", ".join(" ".join(spec.replace("=", " ").split()) for spec in specs)
    # -P keeps this package's redis.py and the like off the program's import path.
    argv = [sys.executable, "-P", str(Path(__file__).with_name("conda.py")), str(prefix), str(tools_dir() / "cache")]
    advice = "Check that this machine can reach conda-forge, then start again."
    _install_once(
        prefix,
        f"{title} from conda-forge",
        lambda: run_to_end(f"the download of {title}", [*argv, *specs], prefix / "install.log", 3600, advice),
        report,
    )
    return prefix


def install_debian(bundle: debian.Bundle, report: Report) -> Path:
    """Unpack Debian's packages into a prefix of their own, and return it."""
    if reason := unsupported():
        raise PracticeError(reason)
    patchelf = install_access(report) / "bin" / "patchelf"
    prefix = _prefix(bundle.name, bundle)
    title = f"{bundle.title} from Debian {bundle.release}"
    _install_once(prefix, title, lambda: debian.unpack(bundle, prefix, patchelf), report)
    return prefix


def install_access(report: Report) -> Path:
    """Return the prefix of OpenSSH, bubblewrap and patchelf."""
    return install_conda("access", _ACCESS, report)


def cluster_tools() -> ClusterTools:
    """What install_clusters() installed."""
    if not _all_installed():
        raise PracticeError(f"HTCondor and Slurm are not in {tools_dir()}. Run `gpuportal start` to install them.")
    return _cluster_prefixes()


def accounting_tools() -> Path:
    if not _installed(prefix := _prefix(_ACCOUNTING.name, _ACCOUNTING)):
        raise PracticeError(
            f"slurmdbd is not in {tools_dir()}. Run `GPUPORTAL_PRACTICE_ACCOUNTING=1 gpuportal start` to install it."
        )
    return prefix


def _cluster_prefixes() -> ClusterTools:
    return ClusterTools(_prefix("access", _ACCESS), _prefix(_HTCONDOR.name, _HTCONDOR), _prefix(_SLURM.name, _SLURM))


def _all_installed() -> bool:
    return all(map(_installed, vars(_cluster_prefixes()).values()))


def _prefix(name: str, recipe: object) -> Path:
    """A new recipe gets a new folder, so an upgrade never changes programs under a running portal.

    So does a tools folder that has moved, since the programs hold their own absolute paths.
    """
    folder = tools_dir()
    digest = hashlib.sha256(repr((recipe, str(folder), platform.machine())).encode()).hexdigest()[:8]
    return folder / f"{name}-{digest}"


def _installed(prefix: Path) -> bool:
    return (prefix / ".installed").exists()


def _install_once(prefix: Path, title: str, fill: Callable[[], None], report: Report) -> None:
    if _installed(prefix):
        return
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with (prefix.parent / f"{prefix.name}.lock").open("ab") as lock:
            if not try_lock(lock):
                report(f"Waiting for another process to install {title}")
                fcntl.flock(lock, fcntl.LOCK_EX)
            if _installed(prefix):
                return
            report(f"Installing {title}")
            if prefix.exists():
                shutil.rmtree(prefix)
            prefix.mkdir()
            fill()
            # A prefix cannot be built elsewhere and renamed, so this mark is what tells a whole one from a part.
            (prefix / ".installed").touch()
    except OSError as error:
        raise PracticeError(
            f"Could not install {title}: {error}. Fix that, or set GPUPORTAL_TOOLS to another folder."
        ) from error
