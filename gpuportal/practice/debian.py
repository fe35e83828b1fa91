"""Unpack programs from a named Debian release, with that release's libraries, into a folder.

Nothing is installed on the system, no maintainer script runs, and root is not needed.
"""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from gpuportal.practice import PracticeError
from gpuportal.practice.processes import run_to_end

KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_SUITES = {
    *("bullseye", "bookworm", "trixie", "forky", "sid"),
    *("oldoldstable", "oldstable", "stable", "testing", "unstable"),
}
_ADVICE = "Check that `apt-get update` can reach Debian's mirror, then start again."


@dataclass(frozen=True)
class Bundle:
    name: str
    title: str
    release: str
    # Taken without their dependencies, which include Perl, Python and system services.
    programs: tuple[str, ...]
    # Taken with their dependencies.
    libraries: tuple[str, ...]
    # Folders of shared objects that belong to the programs, as patterns under the prefix.
    private_libraries: tuple[str, ...]
    # Files that must go, as patterns under the prefix.
    unwanted: tuple[str, ...] = ()


def mirrors() -> list[str]:
    """The sources in this machine's apt settings that may be Debian's archive, likeliest first."""
    listing = subprocess.run(
        ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE) $(COMPONENT)"],
        capture_output=True,
        text=True,
        check=False,
    )
    sources = [words for words in map(str.split, listing.stdout.splitlines()) if words[2:] == ["main"]]
    found = dict.fromkeys(uri for uri, suite, _ in sources if suite in _SUITES and not uri.startswith("cdrom:"))
    # Vendors name their suites after Debian's too, but seldom have one for updates.
    with_updates = {uri for uri, suite, _ in sources if suite.endswith("-updates")}
    return sorted(found, key=lambda uri: (uri not in with_updates, not uri.endswith("/debian/")))


def unpack(bundle: Bundle, prefix: Path, patchelf: Path) -> None:
    """Fill `prefix`, which cannot be moved afterwards."""
    scratch = prefix / "apt"
    archives = scratch / "cache" / "archives"
    log = prefix / "install.log"
    apt = _private_apt(scratch)
    _update(apt, scratch, bundle.release, log)
    step = f"the download of {bundle.title}"
    fetch = ["install", "--yes", "--download-only", "--no-install-recommends", *bundle.libraries]
    run_to_end(step, [*apt, *fetch], log, 3600, _ADVICE)
    # `apt-get download` writes to the working folder and has no option for another.
    run_to_end(step, ["env", "-C", str(archives), *apt, "download", *bundle.programs], log, 3600, _ADVICE)
    for package in sorted(archives.glob("*.deb")):
        _run("dpkg-deb", "--extract", package, prefix)
    for folder in (scratch, prefix / "usr/share/doc", prefix / "usr/share/man"):
        shutil.rmtree(folder, ignore_errors=True)
    for pattern in bundle.unwanted:
        for path in prefix.glob(pattern):
            path.unlink()
    _relink(bundle, prefix, patchelf)


def _private_apt(scratch: Path) -> list[str]:
    """An apt-get that keeps the machine's proxies and credentials, but not its sources, pins, hooks or packages."""
    for folder in ("lists/partial", "cache/archives/partial", "empty"):
        (scratch / folder).mkdir(parents=True)
    (scratch / "status").touch()
    cleared = ("APT::Update", "APT::Default-Release", "APT::Architectures", "DPkg::Pre-Invoke", "DPkg::Post-Invoke")
    (scratch / "apt.conf").write_text("".join(f"#clear {name};\n" for name in cleared))
    settings = {
        "Dir::Etc::SourceList": scratch / "sources.list",
        "Dir::Etc::SourceParts": scratch / "empty",
        "Dir::Etc::Preferences": scratch / "preferences",
        "Dir::Etc::PreferencesParts": scratch / "empty",
        "Dir::State": scratch,
        "Dir::State::Lists": scratch / "lists",
        "Dir::State::status": scratch / "status",
        "Dir::Cache": scratch / "cache",
        "Dir::Cache::Archives": scratch / "cache/archives",
        "Dir::Cache::pkgcache": scratch / "cache/packages.bin",
        "APT::Architectures::": _run("dpkg", "--print-architecture").strip(),
        "APT::Update::Error-Mode": "any",
        "Acquire::Languages": "none",
        "Acquire::GzipIndexes": "false",
        "Acquire::Retries": "3",
    }
    options = [word for name, value in settings.items() for word in ("-o", f"{name}={value}")]
    return ["apt-get", "-q", "-c", str(scratch / "apt.conf"), *options]


def _update(apt: list[str], scratch: Path, release: str, log: Path) -> None:
    """Read the package list from the first mirror that has the release under Debian's signature."""
    failures = []
    for mirror in mirrors():
        (scratch / "sources.list").write_text(f"deb [signed-by={KEYRING} target=Packages] {mirror} {release} main\n")
        try:
            run_to_end(f"the download of Debian's package list for {release}", [*apt, "update"], log, 900, _ADVICE)
        except PracticeError as error:
            failures.append(error)
        else:
            return
    raise failures[0] if failures else PracticeError("apt's sources name no Debian mirror. Add one and start again.")


def _relink(bundle: Bundle, prefix: Path, patchelf: Path) -> None:
    """Point the programs at the unpacked loader and libraries, so that the host's release does not matter.

    DT_RPATH is inherited by a program's libraries and plugins and, unlike LD_LIBRARY_PATH, not by its jobs.
    """
    system = [*prefix.glob("usr/lib/*-linux-gnu*"), *prefix.glob("lib/*-linux-gnu*")]
    private = [folder for pattern in bundle.private_libraries for folder in prefix.glob(pattern)]
    loader = next(path for folder in system for path in folder.glob("ld*.so.?"))
    rpath = ("--force-rpath", "--set-rpath", os.pathsep.join(map(str, system + private)))
    for folder in ("bin", "usr/bin", "usr/sbin", "usr/libexec/condor"):
        for program in _elf_files(prefix / folder):
            if program.suffix != ".so":
                _run(patchelf, "--set-interpreter", loader, program)
                _run(patchelf, *rpath, program)
            # Slurm reads its own program name: started as Debian's "slurmctld-wlm" it silently drops every GPU.
            if program.name.endswith("-wlm"):
                program.rename(program.with_name(program.name.removesuffix("-wlm")))
    # A library with a search path of its own would not inherit the program's.
    for library in (path for folder in private for path in _elf_files(folder)):
        if _run(patchelf, "--print-rpath", library).strip():
            _run(patchelf, *rpath, library)


def _elf_files(folder: Path) -> list[Path]:
    def is_elf(path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(4) == b"\x7fELF"

    return [path for path in sorted(folder.glob("*")) if path.is_file() and not path.is_symlink() and is_elf(path)]


def _run(*argv: str | Path) -> str:
    done = subprocess.run(argv, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode != 0:
        command = " ".join(map(str, argv))
        raise PracticeError(f"`{command}` failed: {done.stderr.strip()}\nCheck for a full disk, then start again.")
    return done.stdout
