"""The Pythons that the job's script has started. A shell script may run several, in turn or at once."""

# pathlib would load a dozen modules.
# ruff: noqa: PTH103, PTH109, PTH112, PTH116, PTH123, PTH208

from __future__ import annotations

import os
import time

PR_SET_PDEATHSIG, SIGKILL = 1, 9
MOST_LOCAL_RANKS = 4096


class Python:
    """This process. It signs in as it starts, so that the others can see it long before it has imported Keras."""

    def __init__(self, exchange: str, seed: int) -> None:
        self._exchange = exchange
        self._seed = seed
        node, local = (os.environ.get(name, "") for name in ("GPUPORTAL_NODE", "LOCAL_RANK"))
        # 0 for the first, and another for each. How many ranks a node has is known only once they train.
        self.rank = MOST_LOCAL_RANKS * int(node or 0) + (int(local) if local.isdecimal() else 0)
        self.pid = os.getpid()
        self.began = time.monotonic()  # all of a node's processes share this clock
        self.name = _name(self.pid)
        self.is_entry = b"gpuportal-runner.pyz" in _read(f"/proc/{os.getppid()}/cmdline")
        self._register = f"{exchange}/pythons"
        self.words = [""]
        # The supervisor writes a plan each time that it runs the script, and the turns then begin again.
        self.turns_folder = f"{exchange}/turns-{os.stat(f'{exchange}/plan.json').st_mtime_ns}"
        try:
            # Its folder, then its arguments. Python 3.7 has no sys.argv yet.
            signature = b"\0".join([os.getcwdb(), *_read("/proc/self/cmdline").split(b"\0")[1:-1]])
            self.words = os.fsdecode(signature).split("\0")
            os.makedirs(self._register, exist_ok=True)
            if not self.rank:  # the first rank stands for all
                with open(f"{self._register}/{self.name}", "wb") as entry:
                    entry.write(signature)
        except OSError:
            pass
        if "TORCHELASTIC_RUN_ID" in os.environ:
            _end_with_parent()

    def own_seed(self) -> int:
        """Another after each Python that has trained, or a shell's loop would train the same model every time."""
        turns = sum(name.startswith("turn-") for name in _list(self.turns_folder))
        return (self._seed + 0x9E3779B1 * turns + 0xC2B2AE35 * (self.rank or self._repetition(turns))) % 2**32

    @property
    def is_pool_worker(self) -> bool:
        command = " ".join(self.words[1:])
        return "-c from multiprocessing." in command or ".loky." in command

    def _repetition(self, turns: int) -> int:
        """How often this very command has run since then. One that draws samples or augments must not repeat them."""
        command = int.from_bytes(os.fsencode("\0".join(self.words)), "little") % (2**61 - 1)
        number = 0
        while "LOCAL_RANK" not in os.environ:
            try:
                os.makedirs(f"{self.turns_folder}/ran-{turns}-{command}-{number}")
                break
            except FileExistsError:
                number += 1
            except OSError:
                break
        return number

    def inheritance(self) -> dict[str, str]:
        """The environment variables that give the hook to a Python which this one starts, such as another rank."""
        search_path = filter(None, (f"{self._exchange}/site", os.environ.get("PYTHONPATH")))
        return {"PYTHONPATH": os.pathsep.join(search_path), "GPUPORTAL_SEED": str(self._seed)}

    def others(self) -> dict[str, list[str]]:
        """The words of each of the others that still run, by name."""
        return {
            name: os.fsdecode(_read(f"{self._register}/{name}")).split("\0")
            for name in _list(self._register)
            if name != self.name and name == _name(int(name.partition("-")[0]))
        }


def _end_with_parent() -> None:
    """torchrun gives each rank a session of its own, where the runner's guard cannot reach it."""
    try:
        import ctypes

        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, *map(ctypes.c_ulong, (SIGKILL, 0, 0, 0)))
    except (ImportError, OSError, AttributeError):
        pass


def _name(pid: int) -> str:
    """The process's number and the moment it began, since numbers are used again. A dead one has no moment."""
    status = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    return f"{pid}-{int(status[19]) if status and status[0] != b'Z' else ''}"


def _list(folder: str) -> list[str]:
    return os.listdir(folder) if os.path.isdir(folder) else []


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""
