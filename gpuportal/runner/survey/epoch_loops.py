"""Which loops of a program count its epochs.

Any loop around the training steps can be resumed correctly, so the choice decides only how much an eviction loses. It
is the outermost, unless that goes over folds or settings and has the epochs inside.
"""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass
from typing import Union

from . import liveness, syntax
from .program import WRAPPERS, Program

Loop = Union[ast.For, ast.While]

STEPS = ("backward", "apply_gradients", "GradientTape", "train_on_batch", "partial_fit", "apply_updates")
OPTIMIZER_STEPS = ("step", "apply", "minimize")
COUNTERS = ("range", "trange", "count", "arange")
TRACERS = ("function", "jit", "njit", "script", "compile")
ARRAY_PACKAGES = ("torch", "tensorflow", "keras", "jax", "numpy")
_OPTIMIZER = re.compile(r"(^|\.)(optim|optimizers)\.[A-Z]|(^|\.)(Adam\w*|SGD|RMSprop|Adagrad|Adadelta|LBFGS)$")
_EPOCH = re.compile("epoch|episode", re.IGNORECASE)
_TRAINING = re.compile("train|epoch|step|learn|getattr|(^|_)(fit|run|fn|func)($|_)", re.IGNORECASE)
_METRIC = re.compile(r"(^|_)(loss|acc|accuracy|acc[15]|err|error|score|f1|auc|mae|mse|rmse|ppl|reward)($|_)", re.I)


@dataclass(frozen=True)
class Site:
    """An epoch loop."""

    file: str
    line: int
    column: int
    function: str
    is_named: bool  # it takes its epochs from gpuportal.epochs
    variable: str
    count: str  # the arguments of its range
    dead: list[str]
    metrics: list[str]


class EpochLoops:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._files = {
            node: file
            for file, tree in program.trees.items()
            for node in ast.walk(tree)
            if isinstance(node, (ast.For, ast.While)) and self._can_be_followed(node) and program.may_run(node, file)
        }
        self._inner: dict[Loop, dict[Loop, None]] = {}  # ordered sets
        self._made: dict[ast.AST, dict[str, list[ast.AST]]] = {}

    def find(self, by_name: bool) -> dict[Loop, Site]:
        """`by_name`: where no step is to be seen, as with a library's `run_epoch()`, believe a loop's own words."""
        training = [loop for loop in self._files if self._is_named(loop) or self._trains(loop)]
        if not training and by_name and self._program.uses_package(*ARRAY_PACKAGES):
            training = [loop for loop in self._files if isinstance(loop, ast.For) and _speaks_of_epochs(loop)]
            training = [loop for loop in training if self._is_counted(loop)]
        elif by_name and not any(self._is_named(loop) or _speaks_of_epochs(loop) for loop in training):
            # The steps may be behind a function that is passed in, looked up, or an object's `__call__`.
            callers = [loop for loop in self._files if loop not in training and self._calls_for_training(loop)]
            training = callers + training
        for loop in training:
            reached = set(self._program.reach(loop.body))
            self._inner[loop] = {other: None for other in training if other in reached and other is not loop}
        chosen = [loop for outer in self._outermost(training) for loop in self._descend(outer, set())]
        return {loop: self._site(loop) for loop in (*chosen, *self._also_by_themselves(training, chosen))}

    def _also_by_themselves(self, training: list[Loop], chosen: list[Loop]) -> list[Loop]:
        """Such as the loop of a function that a search calls for each trial, and the script once more at its end."""
        inside = set(self._program.reach(statement for loop in chosen for statement in loop.body))
        outside = [call for call in self._program.all_calls() if call not in inside]
        outside = [call for call in outside if syntax.last_name(call) not in WRAPPERS]
        reached = set(self._program.reach(outside, but=(ast.For, ast.While)))
        return [loop for loop in training if loop in reached and loop in inside and self._is_counted(loop)]

    def _can_be_followed(self, loop: Loop) -> bool:
        scope = self._program.scopes[loop]
        if isinstance(scope, (ast.AsyncFunctionDef, ast.ClassDef)) or (isinstance(loop, ast.While) and loop.orelse):
            return False
        if any(syntax.last_name(decorator) in TRACERS for decorator in getattr(scope, "decorator_list", ())):
            return False
        return not any(isinstance(node, (ast.Yield, ast.YieldFrom)) for node in syntax.within([loop]))

    def _trains(self, loop: Loop) -> bool:
        return any(isinstance(node, ast.Call) and _is_step(node) for node in self._program.reach(loop.body))

    def _calls_for_training(self, loop: Loop) -> bool:
        names = map(syntax.last_name, syntax.calls(loop.body))
        return self._is_counted(loop) and _speaks_of_epochs(loop) and any(map(_TRAINING.search, names))

    def _is_named(self, loop: Loop) -> bool:
        return "gpuportal" in self._program.imports and any(
            syntax.dotted(call) in ("epochs", "gpuportal.epochs") for call in self._sources(loop)
        )

    def _sources(self, loop: Loop) -> list[ast.Call]:
        """The calls that make what a `for` goes over, also by way of a variable, as in `bar = tqdm(range(n))`."""
        if not isinstance(loop, ast.For):
            return []
        scope = self._program.scopes[loop]
        if scope not in self._made:
            made = self._made[scope] = {}
            for node in syntax.within(ast.iter_child_nodes(scope)):
                if isinstance(node, ast.Assign):
                    for target in node.targets:
                        made.setdefault(syntax.dotted(target), []).append(node.value)
                elif isinstance(node, ast.withitem) and node.optional_vars:
                    made.setdefault(syntax.dotted(node.optional_vars), []).append(node.context_expr)
        return list(syntax.calls([loop.iter, *self._made[scope].get(syntax.dotted(loop.iter) or "?", [])]))

    def _is_counted(self, loop: Loop) -> bool:
        """A range with a stride, or over a length, goes over batches."""
        sources = self._sources(loop)
        is_counter = any(syntax.last_name(call) in COUNTERS and len(call.args) < 3 for call in sources)
        return is_counter and not any(syntax.last_name(call) == "len" for call in sources)

    def _outermost(self, loops: list[Loop]) -> list[Loop]:
        def is_inside(loop: Loop, other: Loop) -> bool:
            # Two that reach each other do so by a name that two functions share.
            return loop in self._inner[other] and (other not in self._inner[loop] or self._encloses(other, loop))

        return [loop for loop in loops if not any(is_inside(loop, other) for other in loops)]

    def _encloses(self, outer: Loop, inner: Loop) -> bool:
        return self._program.scopes[outer] is self._program.scopes[inner] and inner in ast.walk(outer)

    def _descend(self, loop: Loop, passed: set[Loop]) -> list[Loop]:
        inner = self._outermost([each for each in self._inner[loop] if each not in passed])
        if self._is_named(loop) or not any(self._holds_the_epochs(each, loop) for each in inner):
            return [loop]
        return [found for each in inner for found in self._descend(each, passed | {loop})]

    def _holds_the_epochs(self, inner: Loop, outer: Loop) -> bool:
        below = [inner, *self._inner[inner]]
        if any(map(self._is_named, below)):
            return True
        if _speaks_of_epochs(outer):
            return False
        is_short_list = isinstance(outer, ast.For) and isinstance(outer.iter, (ast.List, ast.Tuple))
        begins_afresh = self._makes_optimizer(outer)
        # An update of a reinforcement learner, or a client's turn, has "epochs" too, though very short ones.
        if isinstance(outer, ast.While) or self._is_counted(outer):
            return begins_afresh and any(self._is_counted(each) or _speaks_of_epochs(each) for each in below)
        if any(map(_speaks_of_epochs, below)):
            return True
        return self._is_counted(inner) and (begins_afresh or is_short_list or bool(self._inner[inner]))

    def _makes_optimizer(self, loop: Loop) -> bool:
        reached = self._program.reach(loop.body, but=(ast.If, ast.While))
        return any(isinstance(node, ast.Call) and _OPTIMIZER.search(syntax.dotted(node)) for node in reached)

    def _site(self, loop: Loop) -> Site:
        scope = self._program.scopes[loop]
        ranges = [call for call in self._sources(loop) if syntax.last_name(call) in ("range", "trange")]
        return Site(
            file=self._files[loop],
            line=loop.lineno,
            column=loop.col_offset,
            function=getattr(scope, "name", "<module>"),
            is_named=self._is_named(loop),
            variable=loop.target.id if isinstance(loop, ast.For) and isinstance(loop.target, ast.Name) else "epoch",
            count=", ".join(syntax.text(bound, "n") for bound in ranges[0].args) if ranges else "n",
            dead=liveness.dead_names(loop, scope),
            metrics=[name for name in syntax.stored(loop.body) if _METRIC.search(name)],
        )


def _is_step(call: ast.Call) -> bool:
    owner, _, name = syntax.dotted(call).rpartition(".")
    is_optimizers = name in OPTIMIZER_STEPS and "opt" in owner.rpartition(".")[2].lower()
    return name in STEPS or is_optimizers or syntax.dotted(call).endswith("autograd.grad")


def _speaks_of_epochs(loop: Loop) -> bool:
    """Neither `range(steps_per_epoch)` does, nor `tqdm(loader, desc=f"epoch {epoch}")`."""
    if isinstance(loop, ast.For):
        counters = [call for call in syntax.calls([loop.iter]) if syntax.last_name(call) in COUNTERS]
        head = [loop.target, *(bound for call in counters for bound in call.args)]
    else:
        head = [loop.test]
    words = map(syntax.last_name, syntax.within(head))
    return any(_EPOCH.search(word) and not re.search("per_|_len|_size|_step|_iter", word) for word in words)
