"""What takes IPython's place on the node. The portal never calls these: it copies those in use into the script.

So each runs on Python 3.7 and uses only those above it. Each imports for itself and avoids built-in names such as
`eval`, `type` and `iter`, since cells rebind them.
"""

from typing import Any


def _nb_expand(text: str) -> str:
    """Fill in {expression} and $variable. What Python does not know is left for the shell."""
    import builtins
    import re
    import string
    import sys

    frame = sys._getframe(1)
    names = {**frame.f_globals, **frame.f_locals}

    def variable(found: "re.Match[str]") -> str:
        if found.string.count("'", found.end()) % 2:
            return found[0]
        try:
            return found[1] if found[1].startswith("$") else f"{builtins.eval(found[1], names)!s}"
        except Exception:
            return found[0]

    filled = ""
    try:
        for plain, field, form, conversion in string.Formatter().parse(text):
            filled += re.sub(r"\$(\$\w+|[^\W\d]\w*(?:\.\w+)*)", variable, plain)
            if field is not None:
                value = string.Formatter().convert_field(builtins.eval(field, names), conversion)
                filled += builtins.format(value, form or "")
    except Exception:
        return text
    return filled


def _nb_start(command: str, **options: "Any") -> "Any":
    import os
    import shutil
    import subprocess
    import sys

    sys.stdout.flush()
    sys.stderr.flush()
    path, own = os.environ.get("PATH", os.defpath), sys.executable.rpartition("/")[0]
    variables = {**os.environ, "PATH": path if own in path.split(":") else f"{own}:{path}"}
    shell = shutil.which("bash") or "/bin/sh"
    return subprocess.run([shell, "-c", command], env=variables, encoding="utf-8", errors="replace", **options)


def _nb_shell(command: str) -> None:
    """As in a notebook, a command that fails stops nothing."""
    import sys

    status = _nb_start(command, input="").returncode
    if status:
        print(f"A shell command of the notebook ended with status {status}.", file=sys.stderr)


class _nb_Lines(list):  # type: ignore[type-arg]
    s = spstr = property(" ".join)
    n = nlstr = property("\n".join)
    l = property(list)  # noqa: E741


def _nb_output(command: str) -> _nb_Lines:
    import subprocess

    return _nb_Lines(_nb_start(command, input="", stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout.splitlines())


def _nb_script(program: str, text: str, check: bool) -> None:
    _nb_start(program, input=text, check=check)


def _nb_pwd() -> str:
    import pathlib

    return pathlib.Path.cwd().as_posix()


def _nb_cd(line: str) -> None:
    import os
    import pathlib
    import re
    import sys

    folder = re.sub(r"^-q\b\s*", "", line).strip("'\"").replace("\\ ", " ") or "~"
    before = _nb_pwd()
    try:
        os.chdir(os.environ.get("OLDPWD", ".") if folder == "-" else pathlib.Path(folder).expanduser())
    except (OSError, RuntimeError) as error:
        print(f"%cd: {error}", file=sys.stderr)
        return
    os.environ["OLDPWD"] = before
    # A notebook imports from whichever folder it is in.
    if "" not in sys.path:
        sys.path.insert(0, "")


def _nb_env(line: str) -> "Any":
    import os

    parts = line.split("=" if "=" in line else None, 1)
    if not parts[1:]:
        return os.environ.get(line) if line else os.environ.copy()
    os.environ[parts[0].strip()] = parts[1].strip()
    return None


def _nb_writefile(line: str, text: str) -> None:
    import pathlib
    import shlex

    words = shlex.split(line)
    names = [word for word in words if word not in ("-a", "--append")]
    with pathlib.Path(names[0]).expanduser().open("w" if names == words else "a", encoding="utf-8") as file:
        file.write(text)


def _nb_run(line: str) -> None:
    import pathlib
    import runpy
    import shlex
    import sys

    words, options, arguments = shlex.split(line), [], sys.argv
    while words[0].startswith("-"):
        options.append(words.pop(0))
    sys.argv, given = words, globals() if "-i" in options else None
    try:
        if "-m" in options:
            names = runpy.run_module(words[0], given, "__main__", alter_sys=True)
        else:
            script = pathlib.Path(words[0] if pathlib.Path(words[0]).is_file() else f"{words[0]}.py")
            sys.path.insert(0, script.resolve().parent.as_posix())
            names = runpy.run_path(script.as_posix(), given, "__main__")
        globals().update({name: value for name, value in names.items() if not name.startswith("__")})
    except SystemExit as end:
        if end.code:
            raise
    finally:
        sys.argv = arguments


def _nb_display(*values: object, **_options: object) -> None:
    for value in values:
        if value.__class__.__name__ != "_nb_Inert":
            print(value)


class _nb_Inert(type(__import__("sys"))):  # type: ignore[misc]
    """Stands for IPython, its modules and its shell. It is a module, so that no checkpoint looks inside."""

    def __init__(self, name: str = "") -> None:
        super().__init__(name)

    def __getattr__(self, name: str) -> "Any":
        if name.startswith("_"):
            raise AttributeError(name)
        return self.__class__(name)

    def __call__(self, *values: "Any", **_options: object) -> "Any":
        if self.__name__ == "display":
            _nb_display(*values)
        elif self.__name__ in ("system", "system_raw", "getoutput") and "_nb_output" in globals():
            return globals()["_nb_output" if self.__name__ == "getoutput" else "_nb_shell"](values[0])
        elif self.__name__ in ("magic", "run_line_magic", "run_cell_magic"):
            print(f"The magic {values[:1]} is left out, since only IPython has it.")
        return self.__class__()

    def __iter__(self) -> "Any":
        yield from ()

    def __bool__(self) -> bool:
        return False

    def __repr__(self) -> str:
        return ""


def _nb_get_ipython() -> _nb_Inert:
    return _nb_Inert()
