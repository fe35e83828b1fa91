"""Run one traced train step: as it is, or with recomputation, and again with more if it runs out of memory."""

from __future__ import annotations

import contextlib
import sys
import weakref
from typing import Any, Callable

from .. import tf_graphs
from . import plans
from .budget import Budget
from .plans import Plan
from .rewrite import PREFIX
from .variables import Variables

GROWTH = 1.1  # a batch this much larger than the one that was planned for is planned anew
GUARDED_RUNS = 2  # the second run finds the memory as the first has left it
# What these did cannot be undone by restoring variables.
LASTING_OPS = ("Collective", "EagerPyFunc", "Iterator", "LookupTableInsert", "MultiDeviceIterator", "Nccl", "PyFunc")


class Step:
    """It keeps no reference to the function, so that it goes when the function does."""

    def __init__(self, function: Any, graphs: dict[str, Any]) -> None:
        self.name = self._running = function.name.decode()
        self.plan: Plan | None = None
        self._graph = function.graph
        self._graphs = graphs
        nodes = tf_graphs.nodes(function)
        self._can_undo = not any(node.op.startswith(LASTING_OPS) for node in nodes)
        # Such an op counts its draws in its kernel, and a new copy of the function would begin them again.
        self._counts_draws = any(tf_graphs.is_random(node) and tf_graphs.is_seeded(node) for node in nodes)
        self._planned = self._largest = -1
        self._guarded_runs = 0
        self._has_run = self._is_given_up = False
        self._added: list[str] = []
        weakref.finalize(self, _remove, self._added).atexit = False

    def prepare(self, budget: Budget, inputs: list[Any]) -> None:
        """Plan for this batch, unless the plan for an earlier one will do."""
        given = inputs[: len(self._graph.inputs) - len(self._graph.internal_captures)]
        size = sum(each.shape.num_elements() for each in given)
        if size > self._largest:
            self._largest, self._guarded_runs = size, max(self._guarded_runs, 1)
        if self._is_given_up or size <= self._planned * GROWTH or (self._has_run and self._counts_draws):
            return
        self._planned = size
        try:
            self._adopt(
                budget.apply(plans.plain_plan(self._graphs, self._graph, inputs, budget.batch, budget.layer_names()))
            )
        except Exception as error:
            self._give_up(budget, error)

    def run(self, budget: Budget, inputs: list[Any], execute: Callable[[str], Any]) -> Any:
        errors = sys.modules["tensorflow"].errors
        self.prepare(budget, inputs)
        if self.plan:
            budget.tell(self.plan)
        is_guarded = bool(self._guarded_runs and self._can_undo and self.plan and budget.is_worth_a_copy(self.plan))
        variables = Variables(inputs if is_guarded else [])
        before = variables.copy() if is_guarded else None
        refusal: Exception | None = None
        while True:
            try:
                outputs = execute(self._running)
                break
            except errors.ResourceExhaustedError:
                if not self._tighten(budget, before is not None):
                    raise
            except errors.OpError as error:
                # The function that Keras traced gets its turn, and has the right words if the fault is the script's.
                is_ours = f"node {PREFIX}" in str(error).replace("'", "")
                if self._running == self.name or not (before is not None or (is_ours and not self._has_run)):
                    raise
                refusal, self._running, self.plan = error.with_traceback(None), self.name, None
            if before is not None:
                variables.restore(before)
        if refusal:
            self._give_up(budget, refusal)
        self._has_run, self._guarded_runs = True, max(0, self._guarded_runs - 1)
        return outputs

    def _tighten(self, budget: Budget, is_undoable: bool) -> bool:
        failed = self.plan
        if failed is None:
            return False
        try:
            plan = budget.tighten(failed)
            if plan and is_undoable:
                self._adopt(plan)
                budget.tell_retry(failed, plan)
                return True
            budget.tell_shortage(failed, plan)
        except Exception as error:
            self._give_up(budget, error)
        return False

    def _adopt(self, plan: Plan) -> None:
        if plan.ops:
            self._added += plans.register(self.name, plan)
        self.plan, self._running = plan, self._added[-1] if plan.ops else self.name
        self._guarded_runs = GUARDED_RUNS

    def _give_up(self, budget: Budget, error: Exception) -> None:
        self.plan, self._running, self._is_given_up = None, self.name, True
        budget.tell_fault(error)


def _remove(names: list[str]) -> None:
    for name in names:
        with contextlib.suppress(Exception):
            tf_graphs.internal("eager.context").remove_function(name)
