from dataclasses import dataclass

from django import template
from django.forms import BoundField

from jobs.secrets import vault

register = template.Library()


@dataclass(frozen=True)
class Choice:
    name: str
    is_chosen: bool
    is_gone: bool


@register.simple_tag
def secret_choices(owner_id: int, field: BoundField) -> list[Choice]:
    """A chosen one that has been deleted stays among them, so that no job loses it unnoticed."""
    value = field.value() or []
    chosen = {name for name in ([value] if isinstance(value, str) else value) if not vault.name_fault(name)}
    own = set(vault.of(owner_id).values_list("name", flat=True))
    return [Choice(name, name in chosen, name not in own) for name in sorted(own | chosen)]
