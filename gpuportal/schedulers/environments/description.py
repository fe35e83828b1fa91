"""What a user says of an environment, and what its preparation finds. A check's ValueError is worded for the user."""

import enum
import re
from dataclasses import dataclass

from gpuportal.schedulers import places

ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".tar", ".tar.bz2", ".tbz2", ".tar.xz", ".txz", ".tar.zst", ".tzst")
MOST_MODULES = 30

_NAME = re.compile(r"\w[\w.+-]{0,199}", re.ASCII)
_MODULE = re.compile(r"[\w.][\w.+/@-]{0,199}", re.ASCII)
_REGISTRY_IMAGE = re.compile(r"(docker|oras)://\w[\w./:@-]{0,499}", re.ASCII)
_ACTIVATION = re.compile(r"(?:(?:conda|mamba|micromamba|source)\s+activate|source|\.)\s+")


class Kind(enum.StrEnum):
    BUILD = "build"
    CONDA = "conda"
    VENV = "venv"
    MODULES = "modules"
    PACKED = "packed"
    CONTAINER = "container"


@dataclass(frozen=True)
class Description:
    """`source` is a conda environment's name, a registry's image, or one of the `places`.

    With `pack`, a conda environment becomes an archive that travels with each job, and is kept in `destination`.
    """

    kind: Kind
    source: str = ""
    modules: tuple[str, ...] = ()
    pack: bool = False
    destination: str = ""


@dataclass(frozen=True)
class Found:
    """A job uses the folder `prefix`, or has the scheduler bring `archive`, or runs in `image`.

    `python` is its version, and is empty where the login node could not tell.
    """

    python: str = ""
    command: str = "python3"
    frameworks: str = ""
    prefix: str = ""
    archive: str = ""
    image: str = ""
    disk_mb: int = 0


def tidy_source(kind: Kind, text: str, shares_files: bool) -> str:
    """People paste the line that they activate it with, or the path of its Python."""
    text = text.strip()
    if kind in (Kind.BUILD, Kind.MODULES):
        return ""
    if kind in (Kind.CONDA, Kind.VENV):
        return _folder(kind, text)
    if not text:
        what = "archive" if kind == Kind.PACKED else "image"
        raise ValueError(f"Give the {what}'s path on the cluster, or its address.")
    if kind == Kind.CONTAINER and (image := _registry_image(text)):
        return image
    place = places.tidy(text)
    if shares_files and places.scheme_of(place) not in ("", *places.DOWNLOADABLE):
        raise ValueError("Only HTCondor fetches such an address. Give a path, or an http:// or https:// address.")
    if "?" in place:
        raise ValueError("The address must end in the file's name, with no “?” after it.")
    if kind == Kind.PACKED and not place.lower().endswith(ARCHIVE_SUFFIXES):
        raise ValueError("Name a tar archive, such as the env.tar.gz that “conda pack” makes.")
    return place


def _folder(kind: Kind, text: str) -> str:
    if activation := _ACTIVATION.match(text):
        text = text[activation.end() :]
    if not text:
        raise ValueError(f"Give the environment's {'name or ' if kind == Kind.CONDA else ''}folder on the cluster.")
    if kind == Kind.CONDA and _NAME.fullmatch(text):
        return text
    if places.scheme_of(text):
        raise ValueError("This must be a folder on the cluster. For an archive at an address, choose the packed kind.")
    return re.sub(r"/bin(/(activate|python[\d.]*))?$", "", places.tidy(text))


def _registry_image(text: str) -> str:
    """Empty for a file. Docker's own spelling, as in pytorch/pytorch:latest, is known by its tag."""
    if not places.scheme_of(text) and re.match(r"\w[^:]*:\w", text):
        text = f"docker://{text}"
    if places.scheme_of(text) not in ("docker", "oras"):
        return ""
    if not is_registry_image(text):
        raise ValueError("Write the image as docker://NAME:TAG, with no spaces.")
    return text


def is_registry_image(text: str) -> bool:
    return _REGISTRY_IMAGE.fullmatch(text) is not None


def check_image(text: str) -> None:
    if not is_registry_image(text):
        places.check(text)


def tidy_modules(text: str) -> tuple[str, ...]:
    """Names, or the `module load` lines of a job script."""
    names: list[str] = []
    for line in re.split(r"[\r\n;]|&&", re.sub(r"#.*", "", text)):
        if not re.fullmatch(r"\s*(module|ml)\s+(--force\s+)?(purge|reset|list)\s*", line):
            names += re.sub(r"^\s*(module|ml)\s+((load|add)\b)?", "", line).replace(",", " ").split()
            if re.match(r"\s*module\s+(?!load\b|add\b)", line):
                raise ValueError(f"Only modules to load can be given, and not “{line.strip()[:80]}”.")
    if wrong := next((name for name in names if not _MODULE.fullmatch(name)), None):
        raise ValueError(f"“{wrong[:80]}” is not a module's name. Write names such as python/3.11 cuda/12.4.")
    if len(names) > MOST_MODULES:
        raise ValueError(f"Give at most {MOST_MODULES} modules.")
    return tuple(names)


def tidy_destination(text: str) -> str:
    if not text.strip():
        return ""
    place = places.tidy(text).rstrip("/")
    if places.scheme_of(place) not in ("", "osdf", "file") or not re.match(r"(\w+://)?~?/", place) or "?" in place:
        raise ValueError("Give a folder on the login node, as a path or an osdf:/// or file:/// address.")
    return place
