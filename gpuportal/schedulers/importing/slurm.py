"""The job form's fields, from a Slurm script. Amounts are those of one node."""

import re
from collections.abc import Callable

from gpuportal.schedulers.importing import commands, directives
from gpuportal.schedulers.importing.reading import Found, Reading, rounded_up

_TEXTS = {
    "job-name": "name",
    "account": "slurm_account",
    "qos": "qos",
    "constraint": "constraint",
    "reservation": "reservation",
    "exclude": "exclude",
}
_GPU_OPTIONS = ("gres", "gpus-per-node", "gpus-per-socket", "gpus-per-task", "tres-per-task", "gpus")
_MEMORY_OPTIONS = ("mem", "mem-per-cpu", "mem-per-gpu")
_NUMBER = r"([0-9]{1,15})"
_ONE: Found[int] = Found(1, frozenset())
# sbatch expands nothing, so these are left over from a template.
_PLACEHOLDER = re.compile(r"\$[\w{(]|\{\{|^<.*>$")


def read(reading: Reading, name: str) -> Reading:
    reading.scheduler = "slurm"
    _Directives(reading).read()
    if re.match(r"#!.*python", reading.plain[0]):
        reading.script = name
    else:
        commands.read(reading)
    return reading


class _Directives:
    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.options = directives.read(reading)
        self.nodes = self._amount("nodes", _least_nodes) if "nodes" in self.options else _ONE

    def read(self) -> None:
        reading = self.reading
        for option, field in _TEXTS.items():
            if text := self._text(option):
                reading.fields[field] = text
        if partitions := self._text("partition"):
            reading.partitions = Found([name for name in partitions.value.split(",") if name], partitions.parts)
        if (exclusive := self.options.get("exclusive")) and exclusive.value in (None, "exclusive"):
            reading.fill("exclusive", True, [exclusive.part])
        if requeue := self.options.get("requeue"):
            reading.imply([requeue.part])
        if self.nodes and self.nodes.value == 1:
            reading.imply(self.nodes.parts)
        elif self.nodes:
            reading.fields["nodes"] = self.nodes

        tasks = self._tasks()
        gpus = self._gpus(tasks)
        if "ntasks-per-gpu" in self.options and "ntasks" not in self.options:
            tasks = _product(gpus, self._amount("ntasks-per-gpu"))
        cpus = self._cpus(tasks, gpus)
        amounts = {
            "gpus": gpus,
            "cpus": cpus if cpus and cpus.parts else None,
            "memory_mb": self._memory(cpus, gpus),
            "disk_mb": self._limit("tmp", _megabytes, "no disk"),
            "minutes": self._limit("time", _minutes, "no time limit"),
        }
        reading.fields |= {field: amount for field, amount in amounts.items() if amount}

    def _text(self, name: str) -> Found[str] | None:
        if not (option := self.options.get(name)) or not option.value:
            return None
        if _PLACEHOLDER.search(option.value):
            self.reading.note(f"The value of --{name} is a placeholder, which sbatch does not fill. Enter it yourself.")
            return None
        return Found(option.value, frozenset([option.part]))

    def _amount(self, name: str, convert: Callable[[str], int | None] | None = None) -> Found[int] | None:
        if not (text := self._text(name)):
            return None
        if (amount := (convert or _count)(text.value)) is None:
            self.reading.note(f"sbatch refuses “{text.value[:40]}” for --{name}. Enter the amount yourself.")
            return None
        return Found(amount, text.parts)

    def _limit(self, name: str, convert: Callable[[str], int | None], zero: str) -> Found[int] | None:
        amount = self._amount(name, convert)
        if amount and not amount.value:
            self.reading.note(f"--{name} asks for {zero}, which is not an amount.")
            return None
        return amount

    def _on_one_node(self, total: Found[int] | None) -> Found[int] | None:
        """Every node gets the same, so a total must divide among them."""
        if not total or not self.nodes or total.value % self.nodes.value:
            return None
        return Found(total.value // self.nodes.value, total.parts)

    def _tasks(self) -> Found[int] | None:
        total, each = self._amount("ntasks"), self._amount("ntasks-per-node")
        if total and each and self.nodes:
            # With a total, the other is only an upper bound.
            if "nodes" not in self.options and total.value > each.value:
                return each
            if total.value == each.value * self.nodes.value:
                return Found(each.value, total.parts | each.parts)
        if "ntasks" in self.options:
            return self._on_one_node(total)
        return each if "ntasks-per-node" in self.options else _ONE

    def _gpus(self, tasks: Found[int] | None) -> Found[int] | None:
        asked = [found for name in _GPU_OPTIONS if (found := self._gpus_by(name, tasks))]
        if "ntasks-per-gpu" in self.options and not asked and tasks and tasks.parts:
            each = self._amount("ntasks-per-gpu")
            return Found(rounded_up(tasks.value, each.value), tasks.parts | each.parts) if each else None
        counts, models = {found.value[0] for found in asked}, {found.value[1] for found in asked} - {""}
        if len(counts) != 1 or len(models) > 1:
            self.reading.note(
                "The file's options disagree about its GPUs. Enter their number yourself."
                if asked
                else "The file gives no number of GPUs for a node. Check the number of GPUs."
            )
            return None
        if models:
            # A line that names a model is used only if the model is.
            parts = [self.reading.part(part.lines) for found in asked if found.value[1] for part in found.parts]
            self.reading.fill("gpu_model", models.pop(), parts)
        return Found(counts.pop(), frozenset(part for found in asked for part in found.parts))

    def _gpus_by(self, name: str, tasks: Found[int] | None) -> Found[tuple[int, str]] | None:
        if not (text := self._text(name)):
            return None
        if name == "gres" and text.value.lower() == "none":
            return Found((0, ""), text.parts)
        entries = text.value.split(",")
        gpus = [gpu for entry in entries if (gpu := _gpu(entry if "res" in name else f"gpu:{entry}"))]
        if not gpus:
            return None
        models = {model for _, model in gpus}
        others = [entry for entry in entries if not (name == "tres-per-task" and _cpus_in(entry))]
        if len(gpus) < len(others) or len(models) > 1:
            self.reading.leave(self.options[name].part.lines)
        count: Found[int] | None = Found(sum(count for count, _ in gpus), text.parts)
        if name == "gpus":
            count = self._on_one_node(count)
        elif name == "gpus-per-socket":
            count = _product(count, self._amount("sockets-per-node"))
        elif name.endswith("-per-task"):
            count = _product(count, tasks)
        return Found((count.value, models.pop() if len(models) == 1 else ""), count.parts) if count else None

    def _cpus(self, tasks: Found[int] | None, gpus: Found[int] | None) -> Found[int] | None:
        if tasks and tasks.value > 1:
            self.reading.note(f"The file asks for {tasks.value} tasks on a node. The job is one, with all their CPUs.")
        if "cpus-per-task" in self.options:
            return _product(self._amount("cpus-per-task"), tasks)
        if "cpus-per-gpu" in self.options:
            if tasks and tasks.value == 1:
                self.reading.imply(tasks.parts)
            return _product(self._amount("cpus-per-gpu"), gpus)
        if text := self._text("tres-per-task"):
            entries = text.value.split(",")
            if each := next(filter(None, map(_cpus_in, entries)), None):
                if not all(_cpus_in(entry) or _gpu(entry) for entry in entries):
                    self.reading.leave(self.options["tres-per-task"].part.lines)
                return _product(Found(each, text.parts), tasks)
        if tasks and (least := self._amount("mincpus")) and least.value >= tasks.value:
            return Found(least.value, least.parts | tasks.parts)
        return tasks

    def _memory(self, cpus: Found[int] | None, gpus: Found[int] | None) -> Found[int] | None:
        given = [name for name in _MEMORY_OPTIONS if name in self.options]
        if len(given) > 1:
            self.reading.note(f"sbatch refuses --{given[0]} together with --{given[1]}. Enter the memory yourself.")
        if len(given) != 1 or not (amount := self._limit(given[0], _megabytes, "all of a node's memory")):
            return None
        total = _product(amount, {"mem": _ONE, "mem-per-cpu": cpus, "mem-per-gpu": gpus}[given[0]])
        return total if total and total.value else None


def _product(one: Found[int] | None, other: Found[int] | None) -> Found[int] | None:
    return Found(one.value * other.value, one.parts | other.parts) if one and other else None


def _count(text: str) -> int | None:
    return int(text) or None if re.fullmatch(rf"\+?{_NUMBER}", text) else None


def _least_nodes(text: str) -> int | None:
    nodes = re.fullmatch(rf"{_NUMBER}(?:[-,:][0-9]+)*", text)
    return int(nodes[1]) or None if nodes else None


def _megabytes(text: str) -> int | None:
    if not (size := re.fullmatch(rf"\+?{_NUMBER}(?:([kmgt])b?)?", text, re.IGNORECASE | re.ASCII)):
        return None
    return rounded_up(int(size[1]) << 10 * "kmgt".index((size[2] or "m").lower()), 1024)


def _minutes(text: str) -> int | None:
    """M, M:S, H:M:S, D-H, D-H:M or D-H:M:S. 0 is no limit."""
    if text.lower() in ("-1", "infinite", "unlimited"):
        return 0
    if not (time := re.fullmatch(rf"(?:{_NUMBER}-)?{_NUMBER}(?::{_NUMBER})?(?::{_NUMBER})?", text)):
        return None
    days, first, second, third = (int(number or 0) for number in time.groups())
    hours, minutes, seconds = (first, second, third) if time[1] or time[4] else (0, first, second)
    return (days * 24 + hours) * 60 + minutes + rounded_up(seconds, 60)


def _gpu(entry: str) -> tuple[int, str] | None:
    """The count and the model in gpu[:MODEL][:COUNT]. A model may begin with a digit, as 1g.10gb does."""
    gpu = re.fullmatch(rf"(?:gres[/:])?gpu(?::(?![0-9]+(?:$|[:=]))(\w[\w.+-]*))?(?:[:=]{_NUMBER})?", entry)
    return (int(gpu[2] or 1), gpu[1] or "") if gpu else None


def _cpus_in(entry: str) -> int | None:
    return _count(entry[4:]) if entry.startswith(("cpu=", "cpu:")) else None
