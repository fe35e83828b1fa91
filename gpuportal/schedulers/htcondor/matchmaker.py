"""Match jobs' ads with slots' ads, both ways, with HTCondor's own ClassAd library.

It is a program of its own, because the expressions are a user's and a cluster's: one that takes all memory or never
ends costs only this process. Each line in is JSON: first the slots' ads, then questions, each answered by one line.
"""

import json
import re
import resource
import signal
import sys
from typing import Any

import classad2

from gpuportal.schedulers.importing.classads import clauses

SECONDS = 120
MEMORY_BYTES = 2 << 30

_SIZES = {"gpus": "GPUs", "cpus": "Cpus", "memory_mb": "Memory", "disk_mb": "Disk"}
_REQUIREMENTS, _START = classad2.ExprTree("MY.Requirements"), classad2.ExprTree("MY.Start")
# The negotiator adds these to a job's ad, and a slot may ask for them.
_NEGOTIATED = {"SubmitterUserPrio": 500.0, "SubmitterUserResourcesInUse": 0, "SubmitterGroupResourcesInUse": 0}


class Slot:
    """`now` is its ad. `empty` is what its ad would be with no job on it."""

    def __init__(self, text: str) -> None:
        self.now, self.empty = _parsed(text), _parsed(text)
        self.name, self.machine = str(_value(self.now, "Name")), str(_value(self.now, "Machine"))
        state = _value(self.now, "State")
        self.is_unclaimed = state in ("Unclaimed", "Backfill")
        self.is_closed = state in ("Owner", "Drained") or any(
            _value(self.now, name) is True for name in ("Draining", "Offline")
        )
        # A slot that drains leaves its policy out of its ad.
        self.hides_policy = state == "Owner" or "Start" not in self.now or str(self.now.lookup("Start")) == "false"
        self.empty["State"], self.empty["Activity"] = "Unclaimed", "Idle"
        if _value(self.now, "PartitionableSlot") is True:
            for name in _SIZES.values():
                self.empty[name] = max(_count(self.now, name), _count(self.now, f"TotalSlot{name}"))
        # Each GPU has an ad of its own, which stays while it is given out.
        nested = [name for name in self.now if name.lower().startswith("gpus_")]
        self.devices = {name: ad for name in nested if isinstance(ad := _value(self.now, name), classad2.ClassAd)}
        available = str(self.now.lookup("AvailableGPUs")) if "AvailableGPUs" in self.now else ""
        self.available = set(re.findall(r"\w+", available))
        if self.devices:
            self.empty["AvailableGPUs"] = classad2.ExprTree(f"{{{','.join(self.devices)}}}")
        self.whole, self.left = _sizes(self.empty), _sizes(self.now)

    def offer(self, job: Any) -> dict[str, Any] | None:
        """The fields of a `Machine`, unless the two would not match even then."""
        if not _holds(_REQUIREMENTS, job, self.empty) or not self._would_take(job):
            return None
        wanted = job.lookup("RequireGPUs") if "RequireGPUs" in job else None
        names = [name for name, ad in self.devices.items() if wanted is None or _holds(wanted, ad, job)]
        gpus = [f"{self.machine}/{name}" for name in names]
        free = [f"{self.machine}/{name}" for name in names if name in self.available]
        if not self.devices:
            gpus = [f"{self.name}/{index}" for index in range(min(self.whole["gpus"], 1024))]
            free = gpus[: self.left["gpus"]]
        is_open = self.is_unclaimed and not self.is_closed
        free = free if is_open else []
        return {
            "name": self.name,
            "whole": {**self.whole, "gpus": len(gpus)},
            "left": {**self.left, "gpus": len(free)},
            "gpus": gpus,
            "free": free,
            "takes_now": is_open and _holds(_REQUIREMENTS, job, self.now) and _holds(_REQUIREMENTS, self.now, job),
            "closed": self.is_closed,
        }

    def _would_take(self, job: Any) -> bool:
        if not self.is_closed:
            return _holds(_REQUIREMENTS, self.empty, job)
        return self.whole["cpus"] >= _count(job, "RequestCpus") and (
            self.hides_policy or _holds(_START, self.empty, job)
        )


def answer(slots: list[Slot], question: dict[str, Any]) -> list[Any]:
    """`job` is an ad. `set` changes it, with null to remove, and `without` is an expression to take from its own."""
    job = _parsed(question["job"])
    for name, number in _NEGOTIATED.items():
        job.setdefault(name, number)
    own = clauses(str(job.lookup("Requirements")))
    if question.get("unmet"):
        trees = {clause: classad2.ExprTree(clause) for clause in own}
        return [clause for clause, tree in trees.items() if not any(_holds(tree, job, slot.empty) for slot in slots)]
    for name, text in question["set"].items():
        if text is not None:
            job[name] = classad2.ExprTree(text)
        elif name in job:
            del job[name]
    if question["without"]:
        dropped = clauses(str(classad2.ExprTree(question["without"])))
        kept = [f"({clause})" for clause in own if clause not in dropped]
        job["Requirements"] = classad2.ExprTree(" && ".join(kept) or "true")
    return [offer for slot in slots if (offer := slot.offer(job))]


def _parsed(text: str) -> Any:
    """The library gets HTCondor's functions, such as countMatches, only once it has read an ad in the old format."""
    return classad2.parseOne(text, classad2.ParserType.Old)


def _value(ad: Any, name: str) -> Any:
    return ad.eval(name) if name in ad else None


def _count(ad: Any, name: str) -> int:
    value = _value(ad, name)
    return int(value) if type(value) in (int, float) and 0 < value < 1e15 else 0


def _sizes(ad: Any) -> dict[str, int]:
    return {size: _count(ad, name) // (1024 if size == "disk_mb" else 1) for size, name in _SIZES.items()}


def _holds(expression: Any, my: Any, target: Any) -> bool:
    value = expression.eval(my, target)
    return type(value) in (bool, int, float) and bool(value)


def main() -> None:
    signal.alarm(SECONDS)
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    slots = [Slot(text) for text in json.loads(sys.stdin.readline())]
    for line in sys.stdin:
        print(json.dumps(answer(slots, json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
