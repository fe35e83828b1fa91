"""Check every value that enters a submit file or a shell line. Each check raises ValueError, worded for staff."""

import re
from collections.abc import Mapping

from gpuportal.schedulers import places
from gpuportal.schedulers.environments import description
from gpuportal.schedulers.values import Flags, Handle, Request

TOKEN_ATTRIBUTE = "GpuportalToken"

# What the portal's own submit lines set, in lower case.
_RESERVED = frozenset(
    {
        *(f"+{TOKEN_ATTRIBUTE.lower()}", "want_io_proxy", "+wantioproxy", "+onexitremove", "+allowedexecuteduration"),
        *("+periodichold", "+cmd", "+iwd", "+out", "+err", "+userlog", "+transferinput", "+transferoutput"),
        *("+requestgpus", "+requestcpus", "+requestmemory", "+requestdisk"),
        *("+periodicrelease", "+periodicholdsubcode", "+transfercheckpoint", "+transferoutputremaps"),
        *("+successcheckpointexitcode", "+whentotransferoutput", "+spoolonevict", "+gpuportalwithdrawn"),
        *("+gpuportalexecuteseconds", "+gpuportaljobseconds"),
    }
)


def check_flags(flags: Flags) -> None:
    if not isinstance(flags, Mapping):
        raise ValueError('Flags are names with their values, such as {"+WantGPULab": true}.')
    for name, value in flags.items():
        if not _matches(r"\+[A-Za-z_]\w{0,99}|want_\w{1,99}", name):
            if _matches(r"[A-Za-z_]\w{0,99}", name):
                raise ValueError(f'HTCondor ignores the flag "{name}" without its plus. Write "+{name}".')
            raise ValueError(f'{name!r} is not the name of a flag. Write "+Attribute" or "want_something".')
        if name.lower() in _RESERVED:
            raise ValueError(f'The portal sets "{name}" itself. Remove this flag.')
        if isinstance(value, int) and abs(value) >= 2**63:
            raise ValueError(f'HTCondor would read the value of "{name}" as 0. Give a smaller number, or text.')
        if not isinstance(value, int) and not _matches(r"[\w .,:/@+=-]{0,200}", value):
            raise ValueError(
                f'The value of "{name}" must be true, false, a whole number, '
                "or up to 200 letters, digits, spaces and . , : / @ + = - _"
            )


def check_partition(name: str) -> None:
    if not _matches(r"\w[\w.-]{0,63}", name):
        raise ValueError(f"{name!r} is not the name of one partition. Use letters, digits and . - _ as sinfo shows it.")


def check_folder(path: str) -> None:
    if _matches(r"(~|\$HOME).*", path):
        raise ValueError('Leave out "~/" or "$HOME/": a relative folder is already taken from the account\'s home.')
    if not _matches(r"[\w./@+][\w./@+-]{0,499}", path):
        raise ValueError(
            f"{path!r} cannot be used as a folder. Use up to 500 letters, digits and / . @ + - _ with no - in front."
        )
    parts = [part for part in path.split("/") if part]
    if not parts or "." in parts or ".." in parts:
        raise ValueError(
            f'{path!r} cannot be used as a folder. Name one below the root or the home, with no "." or "..".'
        )


def check_request(request: Request) -> None:
    _check_token(request.token)
    check_folder(request.folder)
    check_flags(request.flags)
    for name in request.partitions:
        check_partition(name)
    for place in (*request.transfers, *request.binds):
        places.check(place)
    if request.container:
        description.check_image(request.container)
    _check_count("nodes", request.nodes, 1)
    _check_count("gpus", request.gpus, 0)
    _check_count("cpus", request.cpus, 1)
    _check_count("memory_mb", request.memory_mb, 1)
    _check_count("disk_mb", request.disk_mb, 0)
    if request.minutes is not None:
        _check_count("minutes", request.minutes, 1)
    if not request.python or not request.python.isprintable():
        raise ValueError("The environment's Python must be a path or a command's name, on one line.")


def check_handle(handle: Handle) -> None:
    _check_token(handle.token)
    check_folder(handle.folder)
    if not _matches(r"\d{1,18}", handle.id):
        raise ValueError(f"{handle.id!r} is not a scheduler's job id.")


def _check_token(token: str) -> None:
    if not _matches(r"[0-9a-f]{1,64}", token):
        raise ValueError(f"{token!r} is not a token of up to 64 lower-case hexadecimal digits.")


def _check_count(name: str, count: int, least: int) -> None:
    if type(count) is not int or count < least:
        raise ValueError(f"{name} must be a whole number, at least {least}.")


def _matches(pattern: str, value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(pattern, value, re.ASCII) is not None
