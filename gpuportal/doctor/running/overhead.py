"""Time that goes to saving or to summaries in place of training."""

import math

from gpuportal.doctor import amounts
from gpuportal.doctor.findings import Finding, Remedy
from gpuportal.doctor.running.case import Case
from gpuportal.doctor.running.vitals import Cost

SAVING, SUMMARIES = "slow-saving", "slow-summaries"
SHARE = 0.25
FEWEST_TIMES = 3
AIM = 0.02


def examine(case: Case) -> list[Finding]:
    vitals = case.vitals
    if vitals.paced_seconds < vitals.patience:
        return []
    own, scripts = vitals.saving, vitals.script_saving
    saving = Cost(own.seconds + scripts.seconds, max(own.times, scripts.times))
    found = [_saving(case, saving)] if _is_much(case, saving, SAVING) else []
    if _is_much(case, vitals.summaries, SUMMARIES):
        title = f"Writing summaries takes {_share(case, vitals.summaries):.0%} of the time."
        advice = (
            "Write them less often, above all histograms and images. In Keras's TensorBoard callback, that is "
            "`update_freq`, `histogram_freq` and `write_images`."
        )
        found.append(Finding(SUMMARIES, False, title, _spent(case, vitals.summaries, "TensorBoard summaries"), advice))
    return found


def _share(case: Case, cost: Cost) -> float:
    return min(1, cost.seconds / case.vitals.paced_seconds)


def _is_much(case: Case, cost: Cost, cause: str) -> bool:
    return cost.times >= FEWEST_TIMES and _share(case, cost) >= SHARE / case.leeway(cause)


def _spent(case: Case, cost: Cost, what: str) -> str:
    return f"Of {amounts.span(case.vitals.paced_seconds)} of training, {amounts.span(cost.seconds)} went to {what}."


def _saving(case: Case, saving: Cost) -> Finding:
    own, scripts = case.vitals.saving, case.vitals.script_saving
    title = f"Saving takes {_share(case, saving):.0%} of the time."
    if scripts.seconds > own.seconds:
        advice = "Have the script save less often, or only its best model."
        return Finding(SAVING, False, title, _spent(case, scripts, "the script's own saves"), advice)
    minutes = max(5, math.ceil(own.seconds / own.times / AIM / 60))
    advice = "Choose a longer checkpoint interval. The runner also saves when an eviction is announced."
    remedy = Remedy(f"Resume, saving every {minutes} minutes", {"checkpoint_minutes": minutes})
    return Finding(SAVING, False, title, _spent(case, own, "the runner's checkpoints"), advice, (remedy,))
