"""The budget of one fit call, and what the user is told about it."""

from __future__ import annotations

import math

from ..keras_fit.call import FitCall
from ..report import Reporter, summary
from .allowance import MB, allowance, megabytes
from .plans import Plan
from .shapes import Batch

TIGHTER = 0.7  # of the estimate with which a step has run out of memory
NEAR = 0.75  # of the allowance: a step that needs less is not expected to run out
SMALL_COPY = 16 * MB


class Budget:
    ceiling = math.inf  # what running out of memory has taught this process

    def __init__(self, setting: int | str, call: FitCall, reporter: Reporter) -> None:
        self.call = call
        self.batch = Batch.of_call(call)
        self.has_step = self.has_function = False
        self.may_trace = False  # an eager step
        self._setting = setting
        self._reporter = reporter
        self._allowed: tuple[float, str] | None = None
        self._told: int | None = None

    def layer_names(self) -> frozenset[str]:
        model = self.call.model
        return frozenset(each.name for each in model._flatten_layers() if not _is_model(each))

    def apply(self, plain: Plan) -> Plan:
        self._allowed = self._allowed or allowance(self._setting, plain.variables)
        return plain.within(min(self._allowed[0], Budget.ceiling))

    def is_worth_a_copy(self, plan: Plan) -> bool:
        """Of the variables, to undo a step with. A model that fits must not need more of the host's memory."""
        limit = min(self._allowed[0] if self._allowed else math.inf, Budget.ceiling)
        if math.isinf(limit):
            return plan.variables <= SMALL_COPY
        return bool(plan.ops) or plan.peak > NEAR * limit

    def tighten(self, failed: Plan) -> Plan | None:
        """A plan that needs less than one that has run out of memory, if there is one."""
        limit = failed.variables + (failed.peak - failed.variables) * TIGHTER
        plan = failed.within(limit)
        if plan.peak >= failed.peak:
            return None
        Budget.ceiling = min(Budget.ceiling, max(limit, plan.peak))
        return plan

    def tell(self, plan: Plan, also: str = "") -> None:
        """Once, unless a larger batch needs more."""
        if self._allowed is None or (self._told is not None and plan.layers[0] <= self._told):
            return
        self._told = plan.layers[0]
        allowed, words = self._allowed
        text = f"{words}: a train step needs about {megabytes(plan.plain)}, "
        text += f"of which {megabytes(plan.variables)} are weights and optimizer state. "
        if plan.ops:
            text += f"{_recomputing(plan)} brings that to about {megabytes(plan.peak)}."
            if plan.peak > allowed:
                text += " That is the most that can be saved, so training goes ahead over the budget."
        elif plan.peak > allowed:
            text += "Recomputing would save nothing, so training goes ahead unchanged, over the budget."
        else:
            text += "Nothing is recomputed." if math.isinf(allowed) else "It fits, so nothing is recomputed."
        if plan.assumed:
            text += f" The batch's shape could not be read, so this assumes {' and '.join(plan.assumed)}."
        if plan.has_loops:
            text += " What recurrent layers and other loops keep is neither counted nor recomputed."
        self._reporter.notice(text + also)

    def tell_retry(self, failed: Plan, plan: Plan) -> None:
        self._told = plan.layers[0]
        self._reporter.notice(
            f"Memory budget: a train step that was estimated at {megabytes(failed.peak)} ran out of memory. It was "
            f"undone, and is run again. {_recomputing(plan)} brings it to about {megabytes(plan.peak)}."
        )

    def tell_shortage(self, failed: Plan, plan: Plan | None) -> None:
        text = f"Memory budget: a train step that was estimated at {megabytes(failed.peak)} ran out of memory"
        if plan:
            text += f", and could not be undone. Resume with a budget of {math.ceil(plan.peak / MB)} MB."
        else:
            text += ", and recomputing can save no more. Use a smaller batch, mixed precision or a larger GPU."
        self._reporter.notice(text)

    def tell_fault(self, error: Exception) -> None:
        tell_not_applied(self._reporter, f"the train step could not be rewritten ({summary(error)})")

    def tell_not_applied(self, reason: str) -> None:
        tell_not_applied(self._reporter, reason)


def tell_not_applied(reporter: Reporter, reason: str) -> None:
    reporter.notice(f"The memory budget was not applied, since {reason}. The model trains without it.")


def _recomputing(plan: Plan) -> str:
    recomputed, total = plan.layers
    return f"Recomputing {recomputed} of {total} layers" if recomputed else f"Recomputing {plan.ops} operations"


def _is_model(layer: object) -> bool:
    return any(base.__name__ == "Model" for base in type(layer).__mro__)
