"""A scripted nvidia-smi, whose answers a test can change while a job runs.

    smi = NvidiaSmi(tmp_path / "bin", count=2)
    start = job.start(PATH=smi.path, CUDA_VISIBLE_DEVICES="1")
    smi.set(1, utilisation=0, memory_mb=78000, throttle=["thermal"])
    smi.set(1, foreign=[{"pid": 4100001, "name": "/home/eve/miner --token x", "memory_mb": 9000}])
    smi.set(utilisation="[N/A]")      # all GPUs; any field takes such text
    smi.set(0, node="n2", lost=True)  # only where SLURMD_NODENAME is n2
    smi.behave("hang")                # or "fail", "no devices", "n/a"; "well" ends that

Each GPU begins healthy (see HEALTHY), with the script's process on it. `ours=False` takes that off, and `ours=PID`
lists it under that id, as a driver does that knows only the host's. `memory_mb` is the script's, and that of the
foreign processes comes on top. The runner sees a change of processes at once if the memory changes too, and otherwise
within six samples. Give those ids that no process has, or a real one for its owner to be found.

In the practice clusters' sandbox, the folder must lie in the sandbox's data, and be put on the PATH by the setup of the
job's environment. The job's own variables would reach only the script.

    smi = NvidiaSmi(home / "practice/sandbox/data/smi")
    setup = "export PATH=/practice/data/smi:$PATH"

The eight GPUs have the UUIDs of the practice HTCondor's, and Slurm's nodes use the first two. The sandbox has its own
process ids, so a foreign process is reported there only while the script's is listed too.
"""

# ruff: noqa: PTH120, PTH123, PTH208
# This file is also the program, which starts in half the time without pathlib

import json
import os
import sys
import time

HEALTHY = {
    "name": "NVIDIA A100-SXM4-80GB",
    "utilisation": 95,
    "memory_mb": 30000,
    "total_mb": 81920,
    "clock_mhz": 1410,
    "max_clock_mhz": 1410,
    "throttle": [],  # keys of REASONS
    "ours": True,
    "foreign": [],
    "lost": False,  # fallen off the bus
    "mig": [],  # the UUIDs of its instances
}
REASONS = {"idle": 0x1, "applications": 0x2, "power": 0x4, "hardware": 0x8, "thermal": 0x48, "brake": 0x88}
GPU_FIELDS = {
    "index": ("index", ""),
    "uuid": ("uuid", ""),
    "name": ("name", ""),
    "utilization.gpu": ("utilisation", " %"),
    "memory.used": ("used_mb", " MiB"),
    "memory.total": ("total_mb", " MiB"),
    **dict.fromkeys(("clocks.sm", "clocks.current.sm"), ("clock_mhz", " MHz")),
    "clocks.max.sm": ("max_clock_mhz", " MHz"),
    **dict.fromkeys(("clocks_throttle_reasons.active", "clocks_event_reasons.active"), ("reasons", "")),
}
PROCESS_FIELDS = {
    "gpu_uuid": ("uuid", ""),
    "pid": ("pid", ""),
    **dict.fromkeys(("process_name", "name"), ("name", "")),
    **dict.fromkeys(("used_gpu_memory", "used_memory"), ("memory_mb", " MiB")),
}


class NvidiaSmi:
    def __init__(self, folder, count=8):
        self.folder = folder
        self.path = f"{folder}{os.pathsep}{os.environ['PATH']}"
        self.uuids = [f"GPU-aaaa{index:04d}-1111-2222-3333-444455556666" for index in range(count)]
        self._state = {"uuids": self.uuids, "changes": [], "behaviours": {}, "rejected": []}
        folder.mkdir(parents=True, exist_ok=True)
        self._save()
        with open(__file__) as source:
            (folder / "nvidia-smi").write_text(f"#!{sys.executable} -IS\n{source.read()}")
        (folder / "nvidia-smi").chmod(0o755)
        (folder / "calls").touch()
        (folder / "calls").chmod(0o666)

    def set(self, index=None, node=None, **fields):
        assert fields.keys() <= HEALTHY.keys(), fields
        self._state["changes"].append([index, node, fields])
        self._save()

    def behave(self, how, node=None):
        assert how in ("well", "hang", "fail", "no devices", "n/a"), how
        self._state["behaviours"] = {**(self._state["behaviours"] if node else {}), node or "": how}
        self._save()

    def reject(self, *fields):
        """As a driver does that is too old or too new for them."""
        self._state["rejected"] = fields
        self._save()

    @property
    def calls(self):
        """The process id and the arguments of each."""
        return [json.loads(line) for line in (self.folder / "calls").read_text().splitlines()]

    def _save(self):
        (self.folder / "state.part").write_text(json.dumps(self._state))
        (self.folder / "state.part").replace(self.folder / "state.json")


def answer(folder, arguments):
    """Print what nvidia-smi would, and return its exit status."""
    node, caller = os.environ.get("SLURMD_NODENAME"), os.getppid()
    with open(f"{folder}/calls", "a") as calls:
        calls.write(json.dumps([os.getpid(), arguments]) + "\n")
    while True:
        with open(f"{folder}/state.json") as source:
            state = json.load(source)
        how = state["behaviours"].get(node) or state["behaviours"].get("")
        if how != "hang" or os.getppid() != caller:
            break
        time.sleep(0.1)
    if how == "fail":
        return _refuse("Failed to initialize NVML: Driver/library version mismatch", 18)
    options = dict(argument.partition("=")[::2] for argument in arguments)
    gpus = [_gpu(state, index, node, how) for index in range(0 if how == "no devices" else len(state["uuids"]))]
    if "--id" in options:
        gpus = [gpu for gpu in gpus if {gpu["uuid"], str(gpu["index"])} & set(options["--id"].split(","))]
    if not gpus:
        return _refuse("No devices were found", 6)
    if "-L" in options:
        for gpu in gpus:
            print(_loss(gpu) if gpu["lost"] else f"GPU {gpu['index']}: {gpu['name']} (UUID: {gpu['uuid']})")
            for number, part in enumerate(gpu["mig"]):
                print(f"  MIG 1g.10gb     Device {number:2}: (UUID: {part})")
        return 0
    of_gpus = "--query-gpu" in options
    known = GPU_FIELDS if of_gpus else PROCESS_FIELDS
    fields = options["--query-gpu" if of_gpus else "--query-compute-apps"].split(",")
    for field in fields:
        if field not in known or field in state["rejected"]:
            return _refuse(f'Field "{field}" is not a valid field to query.\n', 2)
    for gpu in gpus:
        if gpu["lost"]:
            return _refuse(_loss(gpu), 15)
    _print_table(gpus if of_gpus else _processes(gpus), fields, known, options["--format"].split(","))
    return 0


def _gpu(state, index, node, how):
    gpu = {**HEALTHY, "index": index, "uuid": state["uuids"][index]}
    for where, on, fields in state["changes"]:
        if where in (None, index) and on in (None, node):
            gpu.update(fields)
    own, reasons = gpu["memory_mb"], gpu["throttle"]
    gpu["used_mb"] = own if isinstance(own, str) else own + sum(each["memory_mb"] for each in gpu["foreign"])
    if not isinstance(reasons, str):
        reasons = f"0x{sum(1 << bit for bit in range(9) if any(REASONS[each] >> bit & 1 for each in reasons)):016X}"
    gpu["reasons"] = reasons
    if how == "n/a":
        unknown = ("utilisation", "memory_mb", "used_mb", "total_mb", "clock_mhz", "max_clock_mhz", "reasons")
        gpu.update(dict.fromkeys(unknown, "[N/A]"))
    return gpu


def _processes(gpus):
    script = _script()
    for gpu in gpus:
        pid = script if gpu["ours"] is True else gpu["ours"]
        if pid:
            name = sys.executable if gpu["ours"] is True else "[Not Found]"
            yield {"uuid": gpu["uuid"], "pid": pid, "name": name, "memory_mb": gpu["memory_mb"]}
        yield from ({"uuid": gpu["uuid"], **process} for process in gpu["foreign"])


def _script():
    """Of the runner's children, the script alone leads no process group."""
    for pid in sorted(int(name) for name in os.listdir("/proc") if name.isdecimal()):
        try:
            with open(f"/proc/{pid}/stat", "rb") as stat:
                parent, group = map(int, stat.read().rpartition(b")")[2].split()[1:3])
        except (OSError, ValueError):
            continue
        if parent == os.getppid() and group != pid:
            return pid
    return None


def _print_table(rows, fields, known, form):
    if "noheader" not in form:
        print(", ".join(f"{field} [{known[field][1][1:]}]" if known[field][1] else field for field in fields))
    for row in rows:
        cells = [(row[key], unit) for key, unit in map(known.get, fields)]
        print(", ".join(f"{cell}{'' if 'nounits' in form or isinstance(cell, str) else unit}" for cell, unit in cells))


def _loss(gpu):
    return f"Unable to determine the device handle for GPU 0000:{gpu['index'] + 1:02X}:00.0: Unknown Error"


def _refuse(text, status):
    print(text)
    return status


if __name__ == "__main__":
    sys.exit(answer(os.path.dirname(__file__), sys.argv[1:]))
