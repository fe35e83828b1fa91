"""Find the script that a batch script runs, its arguments, and the environment that it activates."""

import posixpath
import re
import shlex
from dataclasses import dataclass, replace

from gpuportal.schedulers.importing import shell
from gpuportal.schedulers.importing.reading import Found, Part, Reading
from gpuportal.schedulers.importing.shell import Command, Word

_PYTHON = re.compile(r"python[0-9.]*")
# Commands that run the rest of their line. The first ones change nothing that the form could keep.
_PLAIN_WRAPPERS = ("srun", "exec", "time", "nohup", "command", "env")
_WRAPPERS = (
    *_PLAIN_WRAPPERS,
    *("apptainer", "singularity", "mpirun", "mpiexec", "horovodrun"),
    *("timeout", "stdbuf", "nice", "numactl", "taskset", "xvfb-run"),
)
_MANAGERS = ("conda", "mamba", "micromamba", "uv", "poetry", "pipenv", "pixi")  # wrappers only with "run"
_LAUNCHERS = ("torchrun", "accelerate", "deepspeed")
_CHORES = ("pip", "venv", "virtualenv", "ensurepip", "ipykernel", "torch.utils.collect_env")
# The runner tells a launcher where the other nodes are.
_ABOUT_NODES = re.compile(r"--(nnodes|(node|machine).rank|master.(addr|port)|main.process.(ip|port)|rdzv.\w+)(=.*)?")
_FILE = re.compile(r"(?:--?[\w-]+=)?(\w[\w./-]*\.(?:ya?ml|json|toml|cfg|ini|csv|tsv|txt|npy|npz|h5|pkl|parquet))")


@dataclass(frozen=True)
class Run:
    script: str  # empty for a module
    words: list[Word]
    is_all: bool  # the script and its arguments are all that the command says
    entry: str = ""  # the command up to its arguments, if that is more than the script

    @property
    def arguments(self) -> list[str] | None:
        is_known = (self.script or self.entry) and all(word.is_known for word in self.words)
        return [word.text for word in self.words] if is_known else None


_MODULE = Run("", [], False)


def read(reading: Reading) -> None:
    commands = shell.split(reading.plain)
    parts = [reading.part(command.lines) for command in commands]
    runs = {index: run for index, command in enumerate(commands) if (run := python_run(command.words))}
    for command, part in list(zip(commands, parts, strict=True))[: min(runs, default=len(commands)) + 1]:
        if name := _activated(command):
            used = frozenset([] if python_run(command.words) else [part])
            reading.environment = None if command.is_conditional else Found(name, used)
    if len(runs) > 1:
        reading.note(f"The script has {len(runs)} Python commands. To run them all, upload it as a shell script.")
    elif runs:
        ((index, run),) = runs.items()
        _take(reading, run, commands[index], parts[index], parts)


def _take(reading: Reading, run: Run, command: Command, part: Part, parts: list[Part]) -> None:
    reading.script = run.script
    fill_entry(reading, run)
    if (arguments := run.arguments) is None:
        unknown = next((word.text for word in run.words if not word.is_known), None)
        reading.note(
            f"The argument “{unknown[:80]}” is not known until the script runs. Enter the arguments yourself."
            if (run.script or run.entry) and unknown
            else "The Python command runs a module that is not known. Enter the entry point and arguments yourself."
        )
        return
    is_all = run.is_all and not command.is_redirected and not command.is_conditional
    sources = {lines for word in command.words for lines in word.sources}
    # An exported variable also reaches the script, which the form's arguments do not bring about.
    assignments = [
        other for other in parts if other.lines in sources and "export" not in reading.plain[other.lines.start]
    ]
    if arguments:
        reading.fill("arguments", shlex.join(arguments), [part, *assignments] if is_all else assignments)
    elif is_all:
        reading.imply([part, *assignments])
    if not is_all:
        reading.note(
            f"Of the Python command, only the {'entry point' if run.entry else 'script'} and its arguments were used."
        )
    reading.named = [file[1] for argument in arguments if (file := _FILE.fullmatch(argument))]


def fill_entry(reading: Reading, run: Run) -> None:
    if run.entry:
        reading.fill("entry", run.entry, ())


def is_interpreter(name: str) -> bool:
    return name in ("bash", "sh") or bool(_PYTHON.fullmatch(name))


def python_run(words: list[Word]) -> Run | None:
    names = [posixpath.basename(word.text) for word in words]
    start = next((index for index, word in enumerate(words) if not re.match(r"[A-Za-z_]\w*=", word.text)), len(words))
    first, second = [*names[start : start + 2], "", ""][:2]
    is_plain, wraps = start == 0, first in _WRAPPERS or (first in _MANAGERS and second == "run")
    for index in range(start, len(words)):
        is_plain = is_plain and (index == start or names[index - 1] in _PLAIN_WRAPPERS)
        if _PYTHON.fullmatch(names[index]):
            run = interpreted(words[index:])
            return run and replace(run, is_all=run.is_all and is_plain)
        if names[index] in _LAUNCHERS:
            return _launched([names[index]], words[index + 1 :])
        if names[index].endswith(".py"):
            # What comes before may be a Python in a variable.
            return Run(words[index].text, words[index + 1 :], is_plain)
        if not wraps and (index > start or words[start].is_known):
            break
    return None


def interpreted(words: list[Word]) -> Run | None:
    """The first word is the interpreter."""
    is_all, index = True, 1
    while index < len(words) and (option := words[index].text).startswith("-"):
        if module := re.fullmatch(r"-[a-zA-Z]*?m(.*)", option):
            rest = words[index + 1 :]
            name = module[1] or (rest[0].text if rest else "")
            return _of_module(name, rest[0 if module[1] else 1 :], is_all)
        if re.match(r"-[a-zA-Z]*c|-$", option) and not option.startswith(("-W", "-X")):
            return None
        is_all &= option == "-u"
        index += 2 if option in ("-W", "-X") else 1
    return Run(words[index].text, words[index + 1 :], is_all) if index < len(words) else None


def _of_module(name: str, rest: list[Word], is_all: bool) -> Run | None:
    if name in _CHORES:
        return None
    if name.startswith("torch.distributed"):
        return _launched(["python", "-m", name], rest)
    return Run("", rest, is_all, f"python -m {name}") if re.fullmatch(r"[\w.]+", name) else _MODULE


def _launched(launcher: list[str], words: list[Word]) -> Run:
    kept: list[Word] = []
    skips = False
    for index, word in enumerate(words):
        if word.text in ("-m", "--module"):
            break
        if word.text.endswith(".py"):
            is_known = all(each.is_known for each in (*kept, word))
            entry = shlex.join([*launcher, *(each.text for each in (*kept, word))]) if is_known else ""
            return Run(word.text, words[index + 1 :], False, entry)
        option = _ABOUT_NODES.fullmatch(word.text)
        kept += [] if option or skips else [word]
        skips = bool(option and not option[5])
    return _MODULE


def _activated(command: Command) -> str | None:
    """An environment that is given by its folder goes by that folder's name."""
    texts = [word.text for word in command.words]
    match [posixpath.basename(text.rstrip("/")) for text in texts]:
        case ["source" | "." | "conda" | "mamba" | "micromamba", "activate", name] | ["workon", name]:
            return name
        case ["conda" | "mamba" | "micromamba", "activate", "--stack" | "--no-stack" | "-n" | "-p", name]:
            return name
        case ["source" | ".", "activate"] if texts[1].endswith("/bin/activate"):
            return texts[1].split("/")[-3]
        case ["conda" | "mamba" | "micromamba", "run", "-n" | "--name" | "-p" | "--prefix", name, *_]:
            return name
    return None
