from dataclasses import dataclass

from django import template

from jobs.datasets import naming
from jobs.intake.form import JobForm
from jobs.models.datasets import Dataset

register = template.Library()


@dataclass(frozen=True)
class Choice:
    """`dataset` is None for one that an earlier job had, and that has been deleted since."""

    name: str
    place: str
    checked: bool
    dataset: Dataset | None


@register.simple_tag
def dataset_choices(form: JobForm) -> list[Choice]:
    owned = {row.name: row for row in Dataset.objects.filter(owner=form.user.pk).select_related("cluster")}
    asked = [naming.split_choice(text) for text in form["datasets"].value() or () if text.strip()]
    choices = [
        Choice(name, place or (owned[name].place if name in owned else name), True, owned.get(name))
        for name, place in asked
    ]
    choices += [Choice(name, row.place, False, row) for name, row in owned.items() if name not in dict(asked)]
    return sorted(choices, key=lambda choice: choice.name)
