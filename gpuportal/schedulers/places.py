"""A path on a cluster or an address, as a user names one. It enters submit files, so its grammar is narrow."""

import posixpath
import re
import shlex
from urllib.parse import urlsplit

LONGEST = 900
SCHEMES = ("http", "https", "osdf", "pelican", "stash", "file")
DOWNLOADABLE = ("http", "https", "file")  # the others take HTCondor's plugins, or Pelican's client
_FORBIDDEN = re.compile(r"[^A-Za-z0-9_./@+=:%?&~-]")


def tidy(text: str) -> str:
    """The spelling that is stored: absolute, below `~/`, or an address. Raises ValueError, worded for the user."""
    place = text.strip()
    if len(place) > 1 and place[0] == place[-1] and place[0] in "\"'":
        place = place[1:-1]
    place = re.sub(r"^(\$HOME|\$\{HOME\}|\$ENV\(HOME\))(?=/)", "~", place)
    if not place:
        raise ValueError("Give a path on the cluster, or an address.")
    if scheme := scheme_of(place):
        place = scheme + place[len(scheme) :]
    elif not place.startswith(("/", "~")):
        place = f"~/{place.removeprefix('./')}"
    if not scheme and place.strip("~/"):
        place = place.rstrip("/")
    check(place)
    return place


def check(place: str) -> None:
    """A path that is neither absolute nor below `~/` is taken from the job folder."""
    if len(place) > LONGEST:
        raise ValueError(f"A path or address can have at most {LONGEST} characters.")
    scheme = scheme_of(place)
    if scheme and scheme not in SCHEMES:
        raise ValueError(f"An address must begin with one of {', '.join(f'{each}://' for each in SCHEMES)}.")
    if scheme and "@" in place.split("/")[2]:
        raise ValueError("Leave the user name and password out of the address: it shows in the submit file.")
    if found := _FORBIDDEN.search(place):
        what = "a space" if found[0] == " " else f"“{found[0]}”" if found[0].isprintable() else "a control character"
        remedy = "Write it with percent signs, as a browser copies it" if scheme else "Rename it, or link to it"
        raise ValueError(f"A scheduler cannot take {'an address' if scheme else 'a path'} with {what}. {remedy}.")
    if place.startswith("-") or (place.startswith("~") and not place.startswith("~/")):
        raise ValueError("Begin a path with / or ~/.")
    if name_of(place) in ("", ".", "..", "~"):
        raise ValueError(f"“{place}” does not end in the name of a file or folder.")


def scheme_of(place: str) -> str:
    """Empty for a path."""
    found = re.match(r"([A-Za-z][A-Za-z0-9+.-]*)://", place)
    return found[1].lower() if found else ""


def name_of(place: str) -> str:
    return posixpath.basename((urlsplit(place).path if scheme_of(place) else place).rstrip("/"))


def for_shell(place: str) -> str:
    return f'"$HOME"/{shlex.quote(place[2:])}' if place.startswith("~/") else shlex.quote(place)


def for_submit_file(place: str) -> str:
    return f"$ENV(HOME){place[1:]}" if place.startswith("~/") else place
