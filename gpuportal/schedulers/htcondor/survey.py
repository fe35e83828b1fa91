"""List the ads of queued jobs and of slots, and have the matchmaker compare them."""

import contextlib
import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from gpuportal.schedulers.errors import Unreachable
from gpuportal.schedulers.exchange import printable
from gpuportal.schedulers.flags import TOKEN_ATTRIBUTE
from gpuportal.schedulers.htcondor import submit_file
from gpuportal.schedulers.prospects import DOWN, UNLIMITED, Machine, Setback, Survey, Wait
from gpuportal.schedulers.values import Handle, Request

MOST_SLOTS = 2000
MOST_OTHER_SLOTS = 500  # without GPUs, and only for a job that asks for none
MOST_BYTES = 6 << 20
MOST_ANSWERS = 32  # kept, for questions that are asked again

_NEEDED = "Name Machine State Draining Offline PartitionableSlot Requirements Start AvailableGPUs GLIDEIN_Site"
_SIZES = " ".join(f"{name} TotalSlot{name}" for name in ("GPUs", "Cpus", "Memory", "Disk"))
_HAS_GPUS = "(TotalSlotGPUs > 0 || GPUs > 0)"
_GLIDE_IN = re.compile(r"(?im)^GLIDEIN_Site = ")
_FLOCKING = re.compile(r"(?i)flock|glide|ospool|campus")
# Keeps of each ad the attributes named in `wanted`, those of its GPUs, and those that they refer to in turn.
# condor_status cannot: with -attributes it leaves out what a policy refers to, which differs from slot to slot.
_TRIM = r"""
function keep(name,    words, count, i) {
    if (!(name in line)) return
    ad = ad line[name] "\n"
    count = split(tolower(line[name]), words, /[^a-z0-9_]+/)
    delete line[name]
    for (i = 2; i <= count; i++) keep(words[i])
}
function flush(    i) {
    if (!lines) return
    ad = ""
    for (i in seeds) keep(seeds[i])
    for (i = 1; i <= gpus; i++) keep(gpu[i])
    if ((bytes += length(ad)) <= most) print ad
    listed++; lines = gpus = 0; split("", line)
}
BEGIN { split(tolower(wanted), seeds, " ") }
$0 == "complete" { complete = 1; next }
$2 == "=" { line[name = tolower($1)] = $0; lines++; if (name ~ /^gpus_/ && $3 == "[") gpu[++gpus] = name; next }
!NF { flush() }
END { flush(); print "listed " (listed + 0); exit !complete }
"""


def ads(text: str) -> list[str]:
    """Those in the output of a command with `-long`."""
    return [f"{ad.strip()}\n" for ad in re.split(r"\n\s*\n", text) if re.match(r"\s*\w+ = ", ad)]


def slots_command(jobs: Iterable[str], only_gpus: bool) -> str:
    """For the ads of these jobs. Dynamic slots are parts of the partitionable ones."""
    values = (re.sub(r'"(?:[^"\\\n]|\\.)*"|^\w+ = ', " ", ad, flags=re.MULTILINE) for ad in jobs)
    names = sorted({name for text in values for name in re.findall(r"\b[A-Za-z_]\w{0,99}\b", text, re.ASCII)})
    wanted = " ".join([_NEEDED, _SIZES, *names[:1000]])
    # Apart, so that other slots cannot crowd those with GPUs out of the list.
    listings = " && ".join(
        f"condor_status -long -limit {most} -constraint 'DynamicSlot =!= true && {_HAS_GPUS} {test} true'"
        for test, most in [("=?=", MOST_SLOTS), ("=!=", MOST_OTHER_SLOTS)][: 1 if only_gpus else 2]
    )
    return f"""
        [ -n "$(condor_config_val FLOCK_TO 2>/dev/null)" ] && printf 'flocks\\n\\n'
        {{ {listings} && echo complete; }} |
            LC_ALL=C awk -v most={MOST_BYTES} -v wanted='{wanted}' {shlex.quote(_TRIM)}
    """


class PoolSurvey(Survey):
    """`jobs` is the output of `condor_q -long` for one of each kind of request. `slots` is None if none was listed."""

    def __init__(
        self, requests: Mapping[Handle, Request], jobs: str, slots: str | None, setbacks: Mapping[Handle, Setback]
    ) -> None:
        by_token = {_text(ad, TOKEN_ATTRIBUTE): ad for ad in ads(jobs)}
        by_kind = {each.kind: by_token[each.token] for each in requests.values() if each.token in by_token}
        self._requests = requests
        self._jobs = {handle: by_kind[each.kind] for handle, each in requests.items() if each.kind in by_kind}
        self.waits = {handle.token: Wait(_refusal(ad)) for handle, ad in self._jobs.items()}
        self.waits |= {handle.token: Wait(setback=setback) for handle, setback in setbacks.items()}
        self._slots = None if slots is None else ads(slots)
        count, listing = len(self._slots or ()), slots or ""
        most = MOST_SLOTS if all(request.gpus for request in requests.values()) else MOST_OTHER_SLOTS
        is_complete = 0 < count < most and listing.rstrip().endswith(f"listed {count}")
        self.is_whole = is_complete and not listing.startswith("flocks") and not _GLIDE_IN.search(listing)
        self._matchmaker: subprocess.Popen[str] | None = None
        self._answers: dict[str, list[Any]] = {}

    def machines(self, handle: Handle, request: Request) -> list[Machine]:
        submitted = self._requests[handle]
        before, after = _attributes(submitted), _attributes(request)
        # Only what differs, since the site may have rewritten the rest.
        changes = {name: after.get(name) for name in sorted({*before, *after}) if before.get(name) != after.get(name)}
        without = "" if request.site.requirements else submitted.site.requirements
        machines = []
        for offer in self._ask({"job": self._jobs[handle], "set": changes, "without": without}):
            sizes = {name: {**offer[name], "minutes": UNLIMITED} for name in ("whole", "left")}
            machines.append(Machine(**{**offer, **sizes, "closed": DOWN if offer["closed"] else ""}))
        return machines

    def unmet(self, handle: Handle) -> list[str]:
        return [printable(clause[:300]) for clause in self._ask({"job": self._jobs[handle], "unmet": True})]

    def close(self) -> None:
        if self._matchmaker:
            self._matchmaker.kill()
            with contextlib.suppress(OSError, ValueError):
                self._matchmaker.communicate()
            self._matchmaker = None

    def _ask(self, question: dict[str, Any]) -> list[Any]:
        if self._slots is None:
            raise Unreachable("HTCondor did not list its slots.")
        line = json.dumps(question)
        if line not in self._answers:
            if len(self._answers) >= MOST_ANSWERS:
                self._answers.clear()
            lines = [line] if self._matchmaker else [json.dumps(self._slots), line]
            try:
                self._matchmaker = self._matchmaker or _start_matchmaker()
                assert self._matchmaker.stdin and self._matchmaker.stdout
                print(*lines, sep="\n", file=self._matchmaker.stdin, flush=True)
                self._answers[line] = json.loads(self._matchmaker.stdout.readline())
            except (OSError, ValueError) as error:
                self.close()
                raise Unreachable("The ads could not be matched. That takes the Python package htcondor.") from error
        return self._answers[line]


def leaves_the_pool(request: Request) -> bool:
    """Whether its flags ask for flocking or glide-ins."""
    return any(value and _FLOCKING.search(name) for name, value in request.flags.items())


def _start_matchmaker() -> "subprocess.Popen[str]":
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "gpuportal.schedulers.htcondor.matchmaker"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        env={
            **{name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ},
            "PYTHONPATH": os.pathsep.join(entry or os.curdir for entry in sys.path),
            "CONDOR_CONFIG": "ONLY_ENV",
        },
    )


def _attributes(request: Request) -> dict[str, str]:
    """What its submit file puts in a job's ad."""
    return {
        **{name.removeprefix("+").lower(): submit_file.literal(value) for name, value in request.flags.items()},
        "requestgpus": str(request.gpus),
        "requestcpus": str(request.cpus),
        "requestmemory": str(request.memory_mb),
        "requestdisk": str(request.disk_mb * 1024),
        "requiregpus": submit_file.required_gpus(request.site) or "true",
        **({"allowedexecuteduration": str(request.minutes * 60)} if request.minutes else {}),
    }


def _refusal(ad: str) -> str:
    """The negotiator says "no match found" of busy machines too, so that tells nothing."""
    said = _text(ad, "LastRejMatchReason")
    return "" if said == "no match found" else said


def _text(ad: str, name: str) -> str:
    found = re.search(rf'(?im)^{name} = "(.*)"$', ad)
    return printable(found[1][:300]) if found else ""
