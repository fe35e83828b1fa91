"""Have Python run the rewritten form of the modules that hold an epoch loop, and leave no trace of how."""

# pathlib would load a dozen modules.
# ruff: noqa: PTH100, PTH119, PTH120, PTH123

from __future__ import annotations

import marshal
import os
import sys

from .passages import ATTRIBUTE, Passages

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import CodeType, ModuleType
    from typing import Any, Callable

    from ..process import Process
    from ..pythons import Python

    Fault = Callable[[Exception], None]

SURVEY_SECONDS = 120


def attach(exchange: str, python: Python, process: Callable[[], Process]) -> None:
    def fault(error: Exception) -> None:
        from ...protection import NONE, Protection
        from ..report import Reporter, summary

        reason = f"The runner could not follow the script's loops ({summary(error)})."
        Reporter.at(exchange).notice(f"{reason} The script goes on.")
        Reporter.at(exchange).protection(Protection(NONE, reason=reason))

    sites: list[dict[str, Any]] = []
    setattr(sys, ATTRIBUTE, Passages(sites, process, fault))
    sys.meta_path.append(_Supplier(f"{exchange}/site/public"))
    try:
        found = _survey_apart(python.words[1:], exchange)
        sites += found["sites"]
        if found["launches"]:
            os.environ.update(python.inheritance())
        if sites:
            Attachment(sites, fault).install(found["script"])
    except Exception as error:
        fault(error)


class _Supplier:
    """The last finder: where the environment has no `gpuportal`, the runner's is used."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "gpuportal":
            return None
        sys.path.append(self._folder)  # which multiprocessing hands to the workers that import the script again
        return sys.modules["_frozen_importlib_external"].PathFinder.find_spec(name, [self._folder])


def _survey_apart(arguments: list[str], exchange: str) -> dict[str, Any]:
    """In a fork, so that what the survey imports is not loaded here, where it could hide the user's modules."""
    reading, writing = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            with open(writing, "wb") as pipe:
                pipe.write(marshal.dumps(_survey(arguments, exchange)))
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as source:
        answer = source.read()
    os.waitpid(pid, 0)
    found: dict[str, Any] | str = marshal.loads(answer)
    if isinstance(found, str):
        raise RuntimeError(found)
    return found


def _survey(arguments: list[str], exchange: str) -> dict[str, Any] | str:
    try:
        # PYTHONPATH may lead to the user's modules too.
        given = {os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep)}
        sys.path[:] = [entry for entry in sys.path if entry not in given]
        import json
        import signal

        from ...survey.command import survey

        def give_up(*_: object) -> None:
            raise RuntimeError(f"reading the script's modules took over {SURVEY_SECONDS} s")

        signal.signal(signal.SIGALRM, give_up)
        signal.alarm(SURVEY_SECONDS)
        with open(f"{exchange}/plan.json", "rb") as plan:
            return survey(arguments, json.load(plan)["working_folder"])
    except Exception as error:
        return repr(error)


class Attachment:
    def __init__(self, sites: list[dict[str, Any]], fault: Fault) -> None:
        self._fault = fault
        self._sites: dict[str, dict[int, dict[str, Any]]] = {}
        for number, site in enumerate(sites):
            self._sites.setdefault(site["path"], {})[number] = site
        stems = (path[: -len(".py")] for path in self._sites)
        self._stems = {
            os.path.basename(os.path.dirname(stem) if stem.endswith("/__init__") else stem) for stem in stems
        }

    def install(self, script: str) -> None:
        sys.meta_path.insert(0, self)
        if script and os.path.realpath(script) in self._sites:
            sys.path_hooks.insert(0, self._claim_script)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name.rpartition(".")[2] not in self._stems or name in sys.builtin_module_names:
            return None
        spec: Any = sys.modules["_frozen_importlib_external"].PathFinder.find_spec(name, path, target)
        if spec is None or not spec.origin or os.path.realpath(spec.origin) not in self._sites:
            return None

        def get_code(fullname: str) -> Any:
            del spec.loader.get_code
            return self._compile(spec.origin) or spec.loader.get_code(fullname)

        spec.loader.get_code = get_code  # which also keeps the rewritten form out of __pycache__
        return spec  # type: ignore[no-any-return]

    def _compile(self, filename: str) -> CodeType | None:
        from .rewriting import compile_with_hooks

        try:
            with open(filename, "rb") as source:
                return compile_with_hooks(source.read(), filename, self._sites[os.path.realpath(filename)])
        except SyntaxError:  # Python has its own words for that
            return None
        except Exception as error:
            self._fault(error)
            return None

    def _claim_script(self, filename: str) -> Any:
        """Python asks the path hooks whether its script is a zipapp or the like. If so, it has `runpy` run it."""
        if os.path.realpath(filename) not in self._sites:
            raise ImportError
        sys.path_hooks[:] = [hook for hook in sys.path_hooks if hook != self._claim_script]
        code = self._compile(filename)
        if code is None:
            # Not an ImportError, after which Python would skip a hook, as this one has left the list.
            return None
        real_runpy = sys.modules.get("runpy")

        def attribute(name: str) -> Any:
            if name != "_run_module_as_main":
                raise AttributeError(name)
            del sys.modules["runpy"]
            if real_runpy:
                sys.modules["runpy"] = real_runpy
            return _runner(code, _as_for_a_script(filename))

        stand_in = sys.modules["runpy"] = type(sys)("runpy")
        stand_in.__dict__["__getattr__"] = attribute
        return self


def _as_for_a_script(filename: str) -> ModuleType:
    sys.path_importer_cache[filename] = None
    sys.path[:1] = [] if getattr(sys.flags, "safe_path", False) else [os.path.dirname(os.path.realpath(filename))]
    main = sys.modules["__main__"]
    loader = sys.modules["_frozen_importlib_external"].SourceFileLoader("__main__", filename)
    main.__dict__.update(__file__=filename, __cached__=None, __loader__=loader)
    return main


def _runner(code: CodeType, main: ModuleType) -> Callable[..., Any]:
    """A callable that ignores its arguments and is made of built-ins alone, so that the script's frame is the first."""
    partial, defaultdict = __import__("_functools").partial, __import__("_collections").defaultdict
    return partial("{0[run]}".format, defaultdict(partial(exec, code, main.__dict__)))  # type: ignore[no-any-return]
