"""Turn a Jupyter notebook into a script that needs no IPython, with its code cells as top-level code."""

import re
from dataclasses import dataclass

from django.core.exceptions import ValidationError

from jobs.intake.notebooks import statements
from jobs.intake.notebooks.cells import code_cells, is_notebook
from jobs.intake.notebooks.magics import Translator

__all__ = ["Converted", "is_notebook", "to_script"]

_HEADER = "# Made from a notebook. Cells are counted from the top, text cells included.\n"
_HOSTED_PATH = re.compile(r"""["' =](/content|/kaggle|\.\./input)[/"'\n]""")
_MOST_WARNINGS = 20


@dataclass(frozen=True)
class Converted:
    source: bytes
    warnings: list[str]


def to_script(name: str, data: bytes) -> Converted:
    warnings: dict[str, list[int]] = {}
    survey = statements.Survey()
    body = []
    for number, cell in code_cells(name, data):
        translator = Translator(survey.bound)
        try:
            code = statements.adapt(translator.cell(cell), survey, translator.warnings)
        except RecursionError:
            raise ValidationError(f"“{name}”, cell {number}: its magics are nested too deeply. Remove some.") from None
        if hosted := _HOSTED_PATH.search(code):
            translator.warnings.append(
                f"“{hosted[1]}” is a folder on Colab or Kaggle. Use a path within the project, or one on the cluster."
            )
        for warning in dict.fromkeys(translator.warnings):
            warnings.setdefault(warning, []).append(number)
        body.append(f"\n# In cell {number}\n{code.rstrip()}\n")
    if not survey.has_code:
        raise ValidationError(
            f"“{name}” has no code to run. Save the notebook with its code cells, and choose it again."
        )

    source = _HEADER + statements.preamble(survey) + "".join(body)
    listed = [f"“{name}”, {_cells(numbers)}: {warning}" for warning, numbers in warnings.items()]
    if len(listed) > _MOST_WARNINGS + 1:
        listed[_MOST_WARNINGS:] = [f"“{name}” has {len(listed) - _MOST_WARNINGS:,} more warnings."]
    return Converted(source.encode(), listed)


def _cells(numbers: list[int]) -> str:
    if len(numbers) == 1:
        return f"cell {numbers[0]}"
    return "cells " + ", ".join(map(str, numbers[:10])) + (" and more" if len(numbers) > 10 else "")
