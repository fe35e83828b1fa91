"""The form's GPU memory budget."""

import re
from collections.abc import Iterator

from django.core.exceptions import ValidationError

from gpuportal.runner import protection
from jobs.intake.code import Code

AUTO = "auto"
_AMOUNT = re.compile(r"([0-9]{1,7}(?:\.[0-9]{1,3})?) ?(?:([mg])i?b?)?")
_NOT_KERAS = (protection.LOOP, protection.LIGHTNING, protection.TRAINER)


def read(text: str) -> str:
    """Empty, "auto" or a whole number of megabytes."""
    text = text.lower()
    if text in ("", AUTO):
        return text
    amount = _AMOUNT.fullmatch(text)
    megabytes = round(float(amount[1]) * (1024 if amount[2] == "g" else 1)) if amount else 0
    if not 1 <= megabytes <= 10**7:
        raise ValidationError(f"GPU memory budget: give “{AUTO}” or an amount, such as 12000 (MB) or 12 GB.")
    return str(megabytes)


def warnings(budget: str, code: Code | None) -> Iterator[str]:
    if budget and code and code.forecast().method in _NOT_KERAS:
        yield "The memory budget applies only to Keras's fit, and this script seems to train in another way."
    elif budget.isdecimal() and int(budget) <= 200:
        yield f"The memory budget is {budget} MB. 1 GB is 1,024 MB."
