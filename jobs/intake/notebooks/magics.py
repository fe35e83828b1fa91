"""Translate IPython's own syntax in a cell into Python. The functions named `_nb_*` are those of `standins`."""

import ast
import re
from collections.abc import Set

from jobs.intake.notebooks.cells import as_code
from jobs.intake.notebooks.installs import without_installs

# Strings and comments come first, so that nothing inside them is taken for one of the rest.
_TOKEN = re.compile(
    r"""(?P<quote>'''|\"\"\")(?:\\.|(?!(?P=quote)).)*+(?P=quote)?
      | '(?:\\.|[^'\\\n])*+'? | "(?:\\.|[^"\\\n])*+"? | \#[^\n]* | \\\n
      | (?P<open>[(\[{]) | (?P<close>[)\]}]) | (?P<end>\n)
      | (?P<assigned>=[ \t]*(?=!|%[A-Za-z])) | (?P<help>\?\??[ \t]*(?=\n))""",
    re.VERBOSE | re.DOTALL,
)
_INDENT = re.compile(r"[ \t\f]*")
_CONTINUED_LINE = re.compile(r"(?:\\\n|[^\n])*+")
_CELL_MAGIC = re.compile(r"((?:[ \t]*(?:#.*)?\n)*+)[ \t]*%%(\S+)(.*)\n")
_TIMER = re.compile(r"%(?:time|timeit|prun)[ \t]+(?:-[nrplsTD][ \t]*[\w.]+[ \t]+|-[oqtc][ \t]+)*+(?=\S)")
_EXPORTED = re.compile(r"get_ipython\(\)\.(system|system_raw|magic|run_line_magic|run_cell_magic)(\(.*\))[ \t;]*(?=\n)")
_WITHOUT_ITS_MARK = re.compile(r"(\w+)(?:[ \t]+[^\s=(,].*)?")

_COMMANDS = {"ls", "cat", "cp", "mv", "rm", "mkdir", "rmdir", "pip", "conda", "mamba", "micromamba", "uv"}
# These change only what a notebook shows or reloads.
_NEEDLESS = {
    *("matplotlib", "config", "load_ext", "reload_ext", "unload_ext", "autoreload", "aimport", "autosave", "time"),
    *("tensorboard", "tensorflow_version", "pinfo", "pinfo2", "who", "whos", "precision", "xmode", "pdb", "clear"),
}
_NOT_CODE = {"html", "HTML", "markdown", "latex", "javascript", "js", "svg", "SVG"}


class Translator:
    def __init__(self, variables: Set[str]) -> None:
        self.warnings: list[str] = []
        self._variables = variables

    def cell(self, text: str) -> str:
        text = _dedented(text) + "\n"
        if magic := _CELL_MAGIC.match(text):
            return magic[1] + self._cell_magic(magic[2], magic[3].strip(), text[magic.end() :])
        # In a cell of one line, a magic needs no “%” unless a variable has its name.
        bare = _WITHOUT_ITS_MARK.fullmatch(text.strip())
        if bare and bare[1] in {*_COMMANDS, "cd", "pwd", "env", "run"} and bare[1] not in self._variables:
            text = f"%{text.strip()}\n"
        return self._lines(text)

    def _lines(self, text: str) -> str:
        pieces, at = [], 0
        while at < len(text):
            start = _end(_INDENT, text, at)
            indent = text[at:start]
            code, at = self._line(text, start)
            pieces.append(indent + code)
        return "\n".join(pieces)

    def _line(self, text: str, start: int, target: str = "") -> tuple[str, int]:
        """The Python for the logical line that begins at `start`, and where the next one begins."""
        if timer := _TIMER.match(text, start):
            if not timer[0].startswith("%time "):
                self._runs_once(timer[0].split()[0])
            return self._line(text, timer.end(), target)
        if text[start] in "!%?":
            end = _end(_CONTINUED_LINE, text, start)
            return self._escaped(text[start:end].replace("\\\n", " ").strip(), target), end + 1
        if not target and (exported := _EXPORTED.match(text, start)) and (code := self._exported(*exported.groups())):
            indent = text[text.rfind("\n", 0, start) + 1 : start]
            return code.replace("\n", f"\n{indent}"), exported.end() + 1
        depth, end = 0, len(text)
        for token in _TOKEN.finditer(text, start):
            depth += (token.lastgroup == "open") - (token.lastgroup == "close")
            if depth <= 0 and token.lastgroup == "assigned":
                return self._line(text, token.end(), target + text[start : token.start()].rstrip() + " = ")
            if depth <= 0 and token.lastgroup == "help":
                return _left_out(text[start : token.end()]), token.end() + 1
            if depth <= 0 and token.lastgroup == "end":
                end = token.start()
                break
        return target + text[start:end], end + 1

    def _escaped(self, line: str, target: str = "") -> str:
        if line.startswith("!"):
            call = self._shell(line.removeprefix("!").removeprefix("!"), captured=bool(target))
        elif line.startswith("?") or re.fullmatch(r"%+\w+\?\??", line):
            call = None
        else:
            name, *rest = line[1:].split(maxsplit=1) or [""]
            call = self._magic(name, "".join(rest), captured=bool(target))
        if call:
            return target + call
        return _left_out(line, f"{target}_nb_Inert()" if target else "pass")

    def _magic(self, name: str, rest: str, captured: bool) -> str | None:
        if name in _COMMANDS:
            return self._shell(f"{name} {rest}".strip(), captured)
        if name in ("sx", "system"):
            return self._shell(rest, captured)
        if name in ("cd", "env", "set_env", "run"):
            return f"_nb_{name.removeprefix('set_')}({_expanded(rest)})"
        if name == "pwd":
            return "_nb_pwd()"
        if name not in _NEEDLESS:
            self._unknown(f"%{name}")
        return None

    def _shell(self, command: str, captured: bool) -> str | None:
        command = self._without_installs(command.strip())
        return f"_nb_{'output' if captured else 'shell'}({_expanded(command)})" if command or captured else None

    def _cell_magic(self, name: str, rest: str, body: str) -> str:
        words = rest.split()
        if name in ("time", "timeit", "prun", "capture"):
            named = words[-1] if name == "capture" and words and words[-1].isidentifier() else None
            if named:
                self.warnings.append(f"the output goes to the log, so “{named}” holds none of it.")
            if name in ("timeit", "prun"):
                self._runs_once(f"%%{name}")
            setup = re.sub(r"^(?:-[nrp]\s*\d+\s*|-[oqtc]\s*)*", "", rest) if name == "timeit" else ""
            return "\n".join(filter(None, [named and f"{named} = _nb_Inert()", setup, self.cell(body)]))
        body = body.removesuffix("\n")
        body += "" if body.endswith("\n") else "\n"
        if name in ("writefile", "file"):
            return f"_nb_writefile({_expanded(rest)}, {_literal(body)})"
        if name in ("bash", "sh", "shell", "sx", "system", "!", "python", "python3", "perl", "ruby", "script"):
            program = rest if name == "script" else f"{name if name.isalnum() else 'bash'} {rest}".strip()
            program = re.sub(r"^(?:shell|sx|system)\b", "bash", program)
            if options := re.findall(r"--(?:out|err|bg|proc)\b", program):
                self.warnings.append(f"“{options[0]}” is left out: the cell runs to its end, and prints to the log.")
            strict = "--no-raise-error" not in program and not program.startswith("false")
            program = re.sub(r"(?<!\s)\s*--(?:(?:out|err|proc)[= ]\s*\w+|bg|no-raise-error)", "", program)
            if re.match(r"(?:\S*/)?(?:ba|z)?sh\b", program):
                body = self._without_installs(body)
            if body.strip():
                return f"_nb_script({_expanded(program)}, {_literal(body)}, check={strict})"
        elif name not in _NOT_CODE:
            self._unknown(f"%%{name}")
        return _left_out(f"%%{name} {rest}")

    def _exported(self, method: str, arguments: str) -> str | None:
        """Translate a call such as those that Jupyter's own export makes of magics."""
        try:
            first, *rest = map(as_code, ast.literal_eval(f"[{arguments[1:-1]}]"))
            line = " ".join([first, *rest[:1]])
        except (SyntaxError, ValueError, TypeError, MemoryError):
            command = re.match(r"""\(f?["'](.*)["']""", arguments)
            if method.startswith("system") and command and not self._without_installs(command[1]):
                return _left_out(command[1])
            return None
        if method == "run_cell_magic":
            return self.cell(f"%%{line}\n{rest[-1]}").rstrip() if len(rest) == 2 else None
        if method.startswith("system"):
            return self._escaped(f"!{line}")
        return self._lines(f"%{line.removeprefix('%')}\n")

    def _without_installs(self, code: str) -> str:
        rest, installs = without_installs(code)
        self.warnings += [
            f"“{_short(install)}” is left out, since it would change your environment on the cluster. "
            "Choose an environment that has these packages."
            for install in installs
        ]
        return rest

    def _unknown(self, magic: str) -> None:
        if magic.removeprefix("%%") in ("time", "capture", "bash", "writefile"):
            self.warnings.append(f"“{magic}” is left out, since it works only at the top of a cell.")
        else:
            what = "and the whole cell with it" if magic.startswith("%%") else "since only IPython has it"
            self.warnings.append(f"“{_short(magic)}” is left out, {what}. Use plain Python if the job needs it.")

    def _runs_once(self, magic: str) -> None:
        self.warnings.append(f"the code under “{magic}” runs once, and is not measured.")


def _dedented(text: str) -> str:
    """IPython takes the first line's indent off every line."""
    text = re.sub(r"\A(?:[ \t]*\n)++", "", text)
    indent = text[: _end(_INDENT, text, 0)]
    return "\n".join(line.removeprefix(indent) for line in text.split("\n"))


def _end(pattern: re.Pattern[str], text: str, start: int) -> int:
    found = pattern.match(text, start)
    return found.end() if found else start


def _expanded(text: str) -> str:
    return f"_nb_expand({text!r})" if re.search(r"[{}$]", text) else repr(text)


def _literal(text: str) -> str:
    return "(\n" + "".join(f"    {line!r}\n" for line in text.splitlines(keepends=True)) + ")"


def _left_out(line: str, instead: str = "pass") -> str:
    return f"{instead}  # left out: {_short(line)}"


def _short(text: str) -> str:
    line = "".join(filter(str.isprintable, " ".join(text.split())))
    return line if len(line) <= 80 else f"{line[:79]}…"
