"""State that the syntax tree shows, and that is sure to keep a loop from being saved. In doubt there is none."""

from __future__ import annotations

import ast
import re

from . import syntax
from .epoch_loops import Loop
from .program import Program

_UNREADABLE = re.compile(r"(queue|multiprocessing)\.(Simple)?Queue$|hashlib\.(md5|sha\d+)$")
_TRAINERS = re.compile(r"(^|\.)(optim|optimizers|lr_scheduler)\.[A-Z]|(^|\.)(Adam\w*|SGD|RMSprop|\w+LR\w*|GradScaler)$")
_OF_A_MODEL = ("parameters", "named_parameters", "trainable_variables", "trainable_weights", "state_dict")
_MAY_BE_SKIPPED = (*syntax.SCOPES, ast.If, ast.IfExp, ast.BoolOp, ast.ExceptHandler, ast.GeneratorExp)


class Refusals:
    def __init__(self, program: Program, loop: Loop) -> None:
        self._program, self._loop = program, loop
        self._scope = program.scopes[loop]
        self._nodes = list(syntax.within(ast.iter_child_nodes(self._scope)))
        self._inside = set(ast.walk(loop))

    def obstacle(self) -> str:
        if any(isinstance(node, (ast.Continue, ast.Delete)) for node in self._inside):
            return ""
        for call in syntax.calls(self._loop.body, but=_MAY_BE_SKIPPED):
            is_next = syntax.dotted(call) == "next" and len(call.args) == 1
            subject = call.args[0] if is_next else getattr(call.func, "value", None)
            value = self._only_value(subject.id) if isinstance(subject, ast.Name) else None
            if not isinstance(value, ast.Call) or not isinstance(subject, ast.Name):
                continue
            if is_next and self._has_workers(value):
                return f"`{subject.id}` is an iterator over a DataLoader with workers that stays open between epochs"
            if is_next and self._is_endless_with_several_stops(value):
                return f"`{subject.id}` is a generator that advances from one epoch to the next"
            package = syntax.dotted(value).partition(".")[0]
            if _UNREADABLE.match(syntax.dotted(value)) and not self._program.files_of(package):
                return f"`{subject.id}` is a {syntax.dotted(value)}, whose state cannot be read"
        return ""

    def trained_names(self) -> list[str]:
        """The variables that hold the loop's models, then those that hold what trains them."""
        before = [node for node in self._nodes if node not in self._inside]
        visible = set(syntax.stored(before)) | syntax.local_names(self._scope)
        models, trainers = [], []
        for node in self._nodes:
            if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
                models += [node.value.id] * (node.attr in _OF_A_MODEL)
                trainers += [node.value.id] * (node.attr in ("zero_grad", "apply_gradients"))
            elif isinstance(node, ast.Assign) and _TRAINERS.search(syntax.dotted(node.value)):
                trainers += syntax.stored(node.targets)
        return [name for name in dict.fromkeys(models + trainers) if name in visible]

    def _only_value(self, name: str) -> ast.AST | None:
        """What the variable holds as the loop begins, if the loop can only give it the like, once that has run out."""
        declarations = (node for node in self._program.scopes if isinstance(node, (ast.Global, ast.Nonlocal)))
        parameters = (node.arg for node in self._nodes if isinstance(node, ast.arg))
        if any(name in node.names for node in declarations) or name in parameters:
            return None
        stores = [node for node in self._nodes if isinstance(node, ast.Name) and syntax.stored([node]) == [name]]
        made = [node for node in self._nodes if isinstance(node, ast.Assign) and node.targets[0] in stores]
        handlers = [node for node in self._inside if isinstance(node, ast.ExceptHandler)]
        renewals = set(syntax.within(handlers))
        first = [node for node in made if node not in renewals]
        if len(made) != len(stores) or len(first) != 1 or first[0].lineno >= self._loop.lineno:
            return None
        return first[0].value if len({ast.dump(node.value) for node in made}) == 1 else None

    def _has_workers(self, made: ast.Call) -> bool:
        if syntax.dotted(made) != "iter" or len(made.args) != 1:
            return False
        source = made.args[0]
        loader = self._only_value(source.id) if isinstance(source, ast.Name) else source
        if not isinstance(loader, ast.Call) or syntax.last_name(loader.func) != "DataLoader":
            return False
        is_own = any(isinstance(node, ast.ClassDef) and node.name == "DataLoader" for node in self._program.scopes)
        has_workers = any(word.arg == "num_workers" and syntax.literal(word.value) for word in loader.keywords)
        return has_workers and not is_own and self._program.uses_package("torch")

    def _is_endless_with_several_stops(self, made: ast.Call) -> bool:
        """One that has not begun at the loop's entry, and cannot end, is surely elsewhere after the first pass."""
        name = made.func.id if isinstance(made.func, ast.Name) else ""
        found = [node for node in self._program.scopes if isinstance(node, ast.FunctionDef) and node.name == name]
        if len(found) != 1 or found[0].decorator_list or name in syntax.stored(self._nodes):
            return False
        last, nodes = found[0].body[-1], list(syntax.within(found[0].body))
        if not isinstance(last, ast.While) or not syntax.literal(last.test):
            return False
        if any(isinstance(node, (ast.Break, ast.Return, ast.Raise)) for node in nodes):
            return False
        stops = [node for node in syntax.within(last.body, _MAY_BE_SKIPPED) if isinstance(node, ast.Yield)]
        takers = [call for call in syntax.calls(self._nodes) if call not in self._inside]
        return len(stops) > 1 and not any(syntax.dotted(call) == "next" for call in takers)
