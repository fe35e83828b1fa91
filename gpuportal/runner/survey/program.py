"""The job's own modules that an entry point can reach, and which of their functions use which."""

from __future__ import annotations

import ast
import re
import warnings
from collections import defaultdict
from typing import Callable, Iterable, Iterator

from . import syntax
from .syntax import FUNCTIONS, SCOPES

MOST_MODULES = 300
LARGEST_SOURCE_BYTES = 1 << 20
WRAPPERS = ("function", "partial", "compile", "jit")
_NETWORK = re.compile(r"model|net|module|generator|discriminator|coder|critic|actor|^[gdm]$", re.IGNORECASE)


class Program:
    """Names are matched without regard to types, so a use may be found that is none. Few are missed."""

    def __init__(self, entries: Iterable[str], files: Iterable[str], read: Callable[[str], bytes]) -> None:
        self.trees: dict[str, ast.Module] = {}
        self.unread: list[str] = []
        self.imports: set[str] = set()  # dotted, with what `from` takes of them
        self.scopes: dict[ast.AST, ast.AST] = {}  # of every node: its module, class or function
        self._files = [name for name in files if name.endswith(".py")]
        self._functions: dict[str, list[ast.AST]] = defaultdict(list)
        self._methods: dict[str, list[ast.AST]] = defaultdict(list)
        self._aliases: dict[str, set[str]] = defaultdict(set)
        self._imported: set[str] = set()
        self._locals: dict[ast.AST, set[str]] = {}
        self._uses: dict[ast.AST, list[ast.AST]] = {}
        self._entries = list(entries)
        pending = list(self._entries)
        while pending and len(self.trees) < MOST_MODULES:
            name = pending.pop(0)
            if name not in self.trees and name not in self.unread:
                pending += self._load(name, read)
        for node in self.scopes:
            if isinstance(node, ast.Assign):
                self._note_alias(node)
        self._mentioned = {
            syntax.last_name(node) for node in self.scopes if isinstance(node, (ast.Name, ast.Attribute))
        }
        self._mentioned.update(*self._aliases.values())

    def files_of(self, module: str) -> list[str]:
        """Wherever they lie, since scripts change their folder and their sys.path."""
        path = module.strip(".").replace(".", "/")
        return [name for name in self._files if f"/{name}".endswith((f"/{path}.py", f"/{path}/__init__.py"))]

    def uses_package(self, *packages: str) -> bool:
        return any(name.partition(".")[0] in packages for name in self.imports)

    def may_run(self, node: ast.AST, file: str) -> bool:
        """False in what only a library module's own `__main__` part, or nothing at all, would call."""
        scope = self.scopes[node]
        if file in self._entries:
            return True
        if isinstance(scope, FUNCTIONS):
            return scope.name in self._mentioned or bool(scope.decorator_list) or scope.name.startswith("__")
        tests = (each for each in self.trees[file].body if isinstance(each, ast.If) and _tests_name(each))
        return not any(node in ast.walk(test) for test in tests)

    def all_calls(self) -> Iterator[ast.Call]:
        return (node for node in self.scopes if isinstance(node, ast.Call))

    def reach(self, nodes: Iterable[ast.AST], but: tuple[type, ...] = ()) -> Iterator[ast.AST]:
        """These nodes and all below them, then those of each function that they use, and so on."""
        seen: set[ast.AST] = set()
        pending = [list(nodes)]
        while pending:
            for node in syntax.within(pending.pop(0), (ast.ClassDef, *but)):
                yield node
                for function in self._used(node):
                    if function not in seen:
                        seen.add(function)
                        pending.append(function.body)  # type: ignore[attr-defined]

    def _load(self, name: str, read: Callable[[str], bytes]) -> list[str]:
        try:
            source = read(name)
            if len(source) > LARGEST_SOURCE_BYTES:
                raise ValueError
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                tree = self.trees[name] = ast.parse(source)
        except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
            self.unread.append(name)
            return []
        modules: list[str] = []
        pending: list[ast.AST] = [tree]
        while pending:
            scope = pending.pop()
            self._locals[scope] = syntax.local_names(scope)
            for node in syntax.within(ast.iter_child_nodes(scope)):
                self.scopes[node] = scope
                if isinstance(node, SCOPES):
                    pending.append(node)
                modules += self._note(node, scope)
        self.imports.update(modules)
        return [file for module in dict.fromkeys(modules) for file in self.files_of(module)]

    def _note(self, node: ast.AST, scope: ast.AST) -> list[str]:
        """Return the modules that the node may import."""
        if isinstance(node, FUNCTIONS):
            (self._methods if isinstance(scope, ast.ClassDef) else self._functions)[node.name].append(node)
            if isinstance(scope, ast.ClassDef) and node.name in ("__init__", "__call__"):
                self._functions[scope.name].append(node)
        if not isinstance(node, (ast.Import, ast.ImportFrom)):
            return []
        prefix = f"{node.module or ''}." if isinstance(node, ast.ImportFrom) else ""
        for alias in node.names:
            self._imported.add((alias.asname or alias.name).partition(".")[0])
            if alias.asname and prefix:
                self._aliases[alias.asname].add(alias.name)
        paths = [(prefix + alias.name).strip(".").split(".") for alias in node.names]
        return [".".join(path[:length]) for path in paths for length in range(1, len(path) + 1)]

    def _note_alias(self, assignment: ast.Assign) -> None:
        """`step = tf.function(one_step)`, or `step = make_step(model)`."""
        value = assignment.value
        if not isinstance(value, ast.Call):
            sources = [value] if isinstance(value, (ast.Name, ast.Attribute)) else []
        elif syntax.last_name(value) in WRAPPERS:
            sources = value.args[:1]  # type: ignore[assignment]
        else:
            makers = self._functions.get(syntax.last_name(value), [])
            has_inner = any(isinstance(node, FUNCTIONS) for maker in makers for node in maker.body)  # type: ignore[attr-defined]
            sources = [value.func] if has_inner else []  # type: ignore[list-item]
        for target in assignment.targets:
            self._aliases[syntax.last_name(target)].update(map(syntax.last_name, sources))

    def _used(self, node: ast.AST) -> list[ast.AST]:
        if not isinstance(node, ast.Call):
            return []
        if node not in self._uses:
            passed = [
                each
                for each in (*node.args, *(word.value for word in node.keywords))
                if isinstance(each, (ast.Name, ast.Attribute))
            ]
            is_mode = syntax.last_name(node) == "train" and not node.args and not node.keywords
            is_mode = (
                is_mode
                and isinstance(node.func, ast.Attribute)
                and bool(_NETWORK.search(syntax.last_name(node.func.value)))
            )
            self._uses[node] = (
                [] if is_mode else [found for each in (node.func, *passed) for found in self._named(each)]
            )
        return self._uses[node]

    def _named(self, node: ast.AST) -> list[ast.AST]:
        if isinstance(node, ast.Name):
            name = node.id
            found = [] if name in self._locals[self.scopes[node]] else self._functions.get(name, [])
        elif isinstance(node, ast.Attribute):
            name = node.attr
            of_module = syntax.dotted(node).partition(".")[0] in self._imported
            found = (self._functions.get(name, []) if of_module else []) + self._methods.get(name, [])
        else:
            return []
        others = self._aliases.get(name, ())
        return found + [
            each for other in others for each in self._functions.get(other, []) + self._methods.get(other, [])
        ]


def _tests_name(statement: ast.If) -> bool:
    return "__name__" in map(syntax.dotted, ast.walk(statement.test))
