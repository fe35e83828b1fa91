"""Where and when a process runs, and which of the script's values only reflect that."""

from __future__ import annotations

import datetime
import os
import re
import sys
import time
from pathlib import Path, PurePath
from typing import Any

_MONTH = 30 * 86400
_DEVICE = re.compile(r"(cpu|cuda|mps|xpu|/?(device:)?[cg]pu)(:\d+)?$", re.IGNORECASE)
_OF_THE_NODE = re.compile(
    r"(^|_)(p?pid|host(name)?|node_?name|port|addr(ess)?|url|devices?|[cg]pus?|cuda|cores|n?procs?|processes|threads"
    r"|workers|n_jobs|job_?id|fd|fileno|rss|ram|mem)($|_)"
)
_OF_A_CLOCK = re.compile(
    r"time|clock|stamp|deadline|(^|_)(tic|toc|tick|perf)($|_)"
    r"|^_*((epoch|train|training|step|batch|iter|run|total|global)_)?"
    r"(t|t\d|t_?start|t_?end|st|start|started|begin|end|since|now|last|prev)(_(at|t|epoch|train|log|print|save|eval))?$"
)
_TEMPORARY = re.compile(r"/tmp[a-z0-9_]{8}\b")


class Place:
    def __init__(self, folder: Path) -> None:
        self.folder = os.path.realpath(folder)
        self.spellings = sorted({self.folder, str(folder.absolute())}, key=len, reverse=True)
        self.began = time.monotonic()
        self._libraries = ("<", f"{Path(__file__).parents[2]}/", f"{Path(os.__file__).parent}/")
        self._is_user: dict[str, bool] = {}

    def holds_code(self, file: Any) -> bool:
        """Whether this source file is the user's. An environment may have been unpacked in the working folder too."""
        if not isinstance(file, str):
            return False
        if file not in self._is_user:
            self._is_user[file] = not file.startswith(self._libraries) and self._lies_inside(file)
        return self._is_user[file]

    def _lies_inside(self, file: str) -> bool:
        if "-packages/" in file and not file.startswith(tuple(self.spellings)):
            return False  # thousands of modules end here, without a look at the disk
        path = file if file.startswith("/") else f"{self.folder}/{file}"  # the script may have changed its folder
        forms = (os.path.normpath(path), os.path.realpath(path))  # either may be a link
        inside = [form[len(top) :] for form in forms for top in self.spellings if form.startswith(top + "/")]
        return any("-packages/" not in part for part in inside)

    def adopt(self, file: Any) -> None:
        self._is_user[file] = True

    def owns_module(self, name: Any) -> bool:
        module = sys.modules.get(name) if isinstance(name, str) else None
        try:
            return self.holds_code(object.__getattribute__(module, "__dict__").get("__file__"))
        except AttributeError:
            return False

    def anonymous(self, text: str) -> str:
        for spelling in self.spellings:
            text = text.replace(spelling, "<work>")
        return _TEMPORARY.sub("/<temporary>", text) if "/tmp" in text else text

    def record(self, names: set[str]) -> dict[str, Any]:
        """`names` are those that the user's code mentions."""
        now = time.monotonic()
        counter = now if names & {"perf_counter", "monotonic", "default_timer"} else -1
        return {"spellings": self.spellings, "wall": time.time(), "counter": counter, "elapsed": now - self.began}


class Move:
    """From the place of a snapshot to this one."""

    def __init__(self, then: dict[str, Any], place: Place) -> None:
        self._then, self._place = then, place
        self._folder = re.compile("(" + "|".join(map(re.escape, then["spellings"])) + r")(?![\w.-])")
        self._wall, self._counter = time.time(), time.monotonic()

    def translate(self, value: Any) -> Any:
        cls = type(value)
        if cls is str:
            return self._folder.sub(lambda _: self._place.folder, value) if "/" in value else value
        if isinstance(value, PurePath):
            return cls(self.translate(str(value)))
        if cls in (tuple, list, set, frozenset):
            return cls(map(self.translate, value))
        if cls is dict:
            return {self.translate(key): self.translate(item) for key, item in value.items()}
        return value

    def without_downtime(self, name: str, value: Any) -> Any:
        """Move a clock reading that the loop took, so that it is as old now as it was at the capture."""
        then = self._then
        if type(value) is float:
            if 0 <= then["wall"] - value <= then["elapsed"] + 1:
                return value + self._wall - then["wall"]
            # Soon after a boot, a loss or a simulation's time can have this size, so digits and name must agree.
            is_a_reading = 0 <= then["counter"] - value <= then["elapsed"] and abs(value - round(value, 3)) > 1e-7
            if is_a_reading and _OF_A_CLOCK.search(name.lower()):
                return value + self._counter - then["counter"]
        is_a_date = type(value) is datetime.datetime and 1971 < value.year < 9999
        if is_a_date and 0 <= then["wall"] - value.timestamp() <= then["elapsed"] + 1:
            return value + datetime.timedelta(seconds=self._wall - then["wall"])
        return value

    def prefers_new(self, name: str, saved: Any, new: Any) -> bool:
        """For a value that the loop left alone, and that came out differently in this process.

        The saved one is what the uninterrupted run would use, so it wins unless the value describes the node.
        """
        name = name.lower()
        if isinstance(new, (str, PurePath)) and isinstance(saved, (str, PurePath)):
            return self._prefers_new_text(name, str(saved), str(new))
        if type(new) is tuple and type(saved) is tuple and len(new) == len(saved):
            return all(a == b or self.prefers_new(name, a, b) for a, b in zip(saved, new))
        if _OF_THE_NODE.search(name) or type(new).__name__ in ("device", "datetime", "date", "timedelta"):
            return True
        if type(new) is float:
            return abs(new - self._wall) < _MONTH or bool(_OF_A_CLOCK.search(name))
        return type(new) is int and bool(name) and new == os.getpid()

    def is_renamed_output(self, saved: Any, new: Any) -> bool:
        """Whether both name the same thing in the working folder, apart from a date or time."""
        if not (isinstance(saved, (str, PurePath)) and isinstance(new, (str, PurePath))):
            return False
        stamp = re.compile(r"\d[\d_:.T -]{4,}\d")
        return stamp.sub("", str(saved)) == stamp.sub("", str(new)) and self._is_output(str(saved))

    def _is_output(self, text: str) -> bool:
        if text.startswith("/"):
            return (text + "/").startswith(self._place.folder + "/")
        return bool(text) and os.path.lexists(f"{self._place.folder}/{text}")

    def _prefers_new_text(self, name: str, saved: str, new: str) -> bool:
        if self._is_output(saved):
            return False
        if _DEVICE.match(new) or self._place.anonymous(saved) == self._place.anonymous(new):
            return True
        if not name:  # in a list of files, another order is no matter of place
            return new.startswith("/") and PurePath(saved).name == PurePath(new).name and not os.path.lexists(saved)
        host = os.uname().nodename
        from_outside = len(new) > 3 and (new in os.environ.values() or (len(host) > 3 and host in new))
        return new.startswith("/") or from_outside or new == host or bool(_OF_THE_NODE.search(name))
