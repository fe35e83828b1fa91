"""The options in a script's #SBATCH lines, found as sbatch finds them."""

import re
from collections import deque
from dataclasses import dataclass

from gpuportal.schedulers.importing.reading import Part, Reading

# Slurm 22.05's long options. "=" marks those that need a value, and a letter after "/" is the short form.
_TABLE = """
account=/A acctg-freq= array=/a batch= bb= bbf= begin=/b chdir=/D cluster= cluster-constraint= clusters=/M comment=
constraint=/C container= context= contiguous core-spec=/S cores-per-socket= cpu-freq= cpus-per-gpu= cpus-per-task=/c
deadline= delay-boot= dependency=/d distribution=/m error=/e exclude=/x exclusive export= export-file=
extra-node-info=/B get-user-env gid= gpu-bind= gpu-freq= gpus=/G gpus-per-node= gpus-per-socket= gpus-per-task= gres=
gres-flags= help/h hint= hold/H ignore-pbs input=/i job-name=/J kill-on-invalid-dep= licenses=/L mail-type= mail-user=
mcs-label= mem= mem-bind= mem-per-cpu= mem-per-gpu= mincpus= network= nice no-kill/k no-requeue nodefile=/F
nodelist=/w nodes=/N ntasks=/n ntasks-per-core= ntasks-per-gpu= ntasks-per-node= ntasks-per-socket= ntasks-per-tres=
open-mode= output=/o overcommit/O oversubscribe/s parsable partition=/p power= prefer= priority= profile= propagate
qos=/q quiet/Q reboot requeue reservation= signal= sockets-per-node= spread-job switches= tasks-per-node= test-only
thread-spec= threads-per-core= time=/t time-min= tmp= uid= usage use-min-nodes verbose/v version/V wait/W
wait-all-nodes= wckey= wrap=
"""
# Later ones come second, since a prefix that they made ambiguous was written for an earlier Slurm.
_LATER_TABLE = """
consolidate-segments container-id= external extra= mem-update= oom-kill-step resources= resv-ports runtime= segment=
spread-segments stepmgr tres-bind= tres-per-task=
"""
_ENTRY = re.compile(r"([a-z-]+)(=?)(?:/(\w))?")
_GENERATIONS = [[name for name, _, _ in _ENTRY.findall(table)] for table in (_TABLE, _LATER_TABLE)]
_NEEDS_VALUE = {name: bool(mark) for name, mark, _ in _ENTRY.findall(_TABLE + _LATER_TABLE)}
_SHORT = {letter: name for name, _, letter in _ENTRY.findall(_TABLE) if letter}

_PIECE = re.compile(r"""\\(.?)|"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|(\s+)|(.)""")


@dataclass(frozen=True)
class Option:
    value: str | None
    part: Part


def read(reading: Reading) -> dict[str, Option]:
    """By long name. Of an option that is given twice, the last counts."""
    words: deque[tuple[str, int]] = deque()
    stopped = ""
    for number, line in enumerate(reading.plain):
        if directive := re.match(r"#SBATCH|#SLURM(?=\s+-)", line):
            found = _split(line[directive.end() :])
            if not stopped and found and found[0].lower() in ("hetjob", "packjob"):
                stopped = "Of a heterogeneous job, only the first component was read."
            if stopped or found is None:
                _skip(reading, number, stopped or "sbatch refuses a line whose quotation mark is never closed.")
            else:
                words.extend((word, number) for word in found)
        elif re.match(r"\s*#SBATCH\s+-", line, re.IGNORECASE):
            _skip(reading, number, "sbatch reads #SBATCH only in capitals, at the very start of a line.")
        elif re.match(r"#(?:PBS|BSUB)\s", line):
            reading.leave(range(number, number + 1))
        elif line.strip() and not line.lstrip().startswith("#"):
            stopped = stopped or "sbatch reads no #SBATCH line that comes after the script's first command."
    return _options(reading, words)


def _options(reading: Reading, words: deque[tuple[str, int]]) -> dict[str, Option]:
    found: list[tuple[str, Option]] = []
    refused: set[int] = set()
    while words:
        word, first = words.popleft()
        names, value = _recognize(word)
        if not names and not re.match(r"--?[A-Za-z]", word):
            # Such as the G of "--mem=4 G", which puts the rest of its line in doubt.
            _skip(reading, first, f"sbatch refuses the stray word “{word[:40]}”, so its line was not used.")
            refused.add(first)
            continue
        last = first
        # A site's plugins add options, and these may take a value.
        needs_value = _NEEDS_VALUE[names[-1]] if names else "=" not in word
        if value is None and needs_value and words:
            on_this_line, is_option = words[0][1] == first, words[0][0].startswith("-")
            if not is_option or (names and on_this_line):
                value, last = words.popleft()
        if not names:
            _skip(reading, first, f"“{word.partition('=')[0][:40]}” is not an option of sbatch, or could be several.")
        for name in names:
            found.append((name, Option(value if name == names[-1] else None, reading.part(range(first, last + 1)))))
    aliases = {"tasks-per-node": "ntasks-per-node"}
    return {aliases.get(name, name): option for name, option in found if option.part.lines[-1] not in refused}


def _recognize(word: str) -> tuple[list[str], str | None]:
    """The options in one word, such as -Hc4, and the value attached to the last."""
    if word.startswith("--"):
        prefix, has_value, value = word[2:].partition("=")
        names = [prefix] if prefix in _NEEDS_VALUE else []
        for generation in _GENERATIONS:
            names = names or [name for name in generation if name.startswith(prefix)]
        return names if len(names) == 1 else [], value if has_value else None
    names = []
    for position, letter in enumerate(word[1:] if word.startswith("-") else "", 2):
        if letter not in _SHORT:
            return [], None
        names.append(_SHORT[letter])
        if _NEEDS_VALUE[names[-1]] or letter == "k":
            return names, word[position:] or None
    return names, None


def _split(text: str) -> list[str] | None:
    """Unlike a shell, sbatch begins a comment in mid-word, and takes a backslash as an escape in any quotes."""
    words = [""]
    for escaped, double, single, space, other in _PIECE.findall(text):
        if other == "#":
            break
        if other in ("'", '"'):
            return None
        if space:
            words.append("")
        words[-1] += escaped + other + re.sub(r"\\(.)", r"\1", double + single)
    return [word for word in words if word]


def _skip(reading: Reading, number: int, why: str) -> None:
    reading.leave(range(number, number + 1))
    reading.note(why)
