"""The job form's fields, from an HTCondor submit file."""

import posixpath
import re
import shlex
from collections.abc import Callable

from gpuportal.schedulers.importing import classads, commands, shell
from gpuportal.schedulers.importing.classads import KB, MB
from gpuportal.schedulers.importing.macros import Macros
from gpuportal.schedulers.importing.reading import Flag, Found, Reading, Value, rounded_up

# Each field's submit command, the job attribute that it sets, and how its value is read.
_AMOUNTS: dict[str, tuple[str, str, Callable[[str], Value | None]]] = {
    "gpus": ("request_gpus", "RequestGPUs", classads.count),
    "cpus": ("request_cpus", "RequestCpus", classads.count),
    "memory_mb": ("request_memory", "RequestMemory", lambda text: classads.megabytes(text, MB)),
    "disk_mb": ("request_disk", "RequestDisk", lambda text: classads.megabytes(text, KB)),
    "gpu_memory_mb": ("gpus_minimum_memory", "GPUsMinMemory", lambda text: classads.megabytes(text, MB)),
    "gpu_capability": ("gpus_minimum_capability", "GPUsMinCapability", classads.capability),
}
_DURATIONS = {"allowed_execute_duration": "AllowedExecuteDuration", "allowed_job_duration": "AllowedJobDuration"}
_COMMENT = re.compile(r'((?:"[^"]*"|[^"#])*+)#.*', re.DOTALL)


def read(reading: Reading) -> Reading:
    reading.scheduler = "htcondor"
    _File(reading).read()
    return reading


class _File:
    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.macros = Macros(reading)

    def read(self) -> None:
        for field, (command, attribute, convert) in _AMOUNTS.items():
            if amount := self._converted(command, attribute, convert):
                self.reading.fields[field] = amount
        if not self._key("request_gpus", "RequestGPUs"):
            self.reading.note("The file asks for no GPU. Check the number of GPUs.")
        if name := self._text("batch_name", "JobBatchName"):
            self.reading.fill("name", re.sub(r"""^(["'])(.*)\1$""", r"\2", name.value), name.parts)
        if requirements := self._text("requirements", "Requirements"):
            self.reading.fields["requirements"] = requirements
        self._container()
        self._time_limit()
        self._gpu_demands()
        self._program()
        self._flags()

    def _key(self, command: str, attribute: str) -> str | None:
        """A forced attribute overrides the command, which may also go by its attribute's name."""
        for key in (f"my.{attribute.lower()}", command, attribute.lower()):
            if key in self.macros.defined and self.macros.defined[key].text != "":
                return key
        return None

    def _text(self, command: str, attribute: str) -> Found[str] | None:
        if not (key := self._key(command, attribute)):
            return None
        if not (found := self.macros.value(key)):
            self.reading.note(f"The value of {command} is not known until the job is submitted. Enter it yourself.")
        return Found(found.value.strip(), found.parts) if found and found.value.strip() else None

    def _converted(self, command: str, attribute: str, convert: Callable[[str], Value | None]) -> Found[Value] | None:
        if not (found := self._text(command, attribute)):
            return None
        if (value := convert(_uncommented(found.value))) is None:
            self.reading.note(f"The value of {command} is not a plain amount. Enter it yourself.")
            return None
        return Found(value, found.parts)

    def _container(self) -> None:
        for command, attribute in (("container_image", "SingularityImage"), ("docker_image", "DockerImage")):
            if image := self._text(command, attribute):
                self.reading.environment = Found(_uncommented(image.value).strip('"'), image.parts)

    def _time_limit(self) -> None:
        limits = [self._converted(command, attribute, classads.count) for command, attribute in _DURATIONS.items()]
        if known := [limit for limit in limits if limit and limit.value]:
            least = min(known, key=lambda limit: limit.value)
            self.reading.fill("minutes", rounded_up(int(least.value), 60), least.parts)

    def _gpu_demands(self) -> None:
        if not (found := self._text("require_gpus", "RequireGPUs")):
            return
        # HTCondor drops a gpus_minimum command if require_gpus names the same property.
        for field, name in (("gpu_capability", "Capability"), ("gpu_memory_mb", "GlobalMemoryMb")):
            if re.search(rf"\b{name}\b", found.value, re.IGNORECASE):
                self.reading.fields.pop(field, None)
        fields, whole = classads.gpu_demands(_uncommented(found.value))
        for field, value in fields.items():
            self.reading.fill(field, value, found.parts if whole else ())
        if not whole:
            self.reading.note("Of require_gpus, only a model, a least memory and a least capability can be used.")

    def _program(self) -> None:
        reading = self.reading
        if inputs := self.macros.value("transfer_input_files") or self.macros.value("transferinput"):
            reading.inputs = [name.strip() for name in inputs.value.strip('"').split(",") if name.strip()]
        elif macro := self.macros.defined.get("transfer_input_files"):
            reading.inputs = [name.strip() for name in (macro.text or "").split(",") if name.strip()]
        if line := self._text("shell", "shell"):
            found = shell.split([line.value])
            if len(found) == 1 and (run := commands.python_run(found[0].words)) and run.arguments is not None:
                reading.script, is_all = run.script, run.is_all and not found[0].is_redirected
                commands.fill_entry(reading, run)
                reading.fill("arguments", shlex.join(run.arguments), line.parts if is_all else ())
            return
        executable = self.macros.value("executable") or self.macros.value("cmd")
        reading.script = executable.value if executable else ""
        arguments = self._arguments()
        if commands.is_interpreter(posixpath.basename(reading.script)):
            # The form runs the script that this Python or shell is given.
            words = [reading.script, *(arguments.value if arguments else ())]
            run = commands.interpreted([shell.Word(word) for word in words])
            reading.script = run.script if run else ""
            if arguments and run and run.arguments is not None:
                commands.fill_entry(reading, run)
                reading.fill("arguments", shlex.join(run.arguments), arguments.parts if run.is_all else ())
        elif arguments:
            reading.fill("arguments", shlex.join(arguments.value), arguments.parts)

    def _arguments(self) -> Found[list[str]] | None:
        if not (found := self._text("arguments", "Args")):
            return None
        if (words := classads.arguments(found.value)) is None:
            self.reading.note("HTCondor would refuse the quotation marks in the arguments. Enter them yourself.")
            return None
        return Found(words, found.parts)

    def _flags(self) -> None:
        # Those with a plus come last, and so replace those without.
        for key in sorted(self.macros.defined, key=lambda key: key.startswith("my.")):
            name = re.sub(r"^(?:[+-]|my\.)", "", self.macros.defined[key].name, flags=re.IGNORECASE)
            self.reading.flags.pop(name.lower(), None)
            if not (found := self.macros.value(key)):
                continue
            text = _uncommented(found.value)
            value = classads.literal(text)
            if is_bare := value is None and bool(re.fullmatch(r"['‘“]?\w+['’”]?", text)):  # noqa: RUF001
                value = text.strip("'‘’“”")  # noqa: RUF001
            if value is not None:
                self.reading.flags[name.lower()] = Flag(name, key.startswith("my."), value, not is_bare, found.parts)


def _uncommented(text: str) -> str:
    commented = _COMMENT.fullmatch(text)
    return (commented[1] if commented else text).strip()
