import re
import shlex
from datetime import datetime

from django import template
from django.utils.html import escape, format_html
from django.utils.safestring import mark_safe

from gpuportal.doctor import amounts
from jobs import units

register = template.Library()
register.filter("size", units.size)
register.filter("duration", units.duration)
register.filter("seconds", amounts.seconds)
register.filter("place", units.place)
register.filter("shell", shlex.join)


@register.filter
def minutes(count: float) -> str:
    return units.duration(count * 60)


@register.filter
def megabytes(count: int) -> str:
    return units.size(count * 2**20)


@register.filter
def metric(value: float | None) -> str:
    return "not finite" if value is None else f"{value:.4g}"


@register.filter
def with_code(text: str) -> str:
    """The runner puts names from a script between backticks."""
    return mark_safe(re.sub("`([^`]+)`", r"<code>\1</code>", escape(text)))


@register.filter
def when(moment: datetime) -> str:
    """The browser rewrites the text in the reader's own time zone."""
    return format_html('<time datetime="{}">{}</time>', moment.isoformat(), f"{moment:%Y-%m-%d %H:%M:%S} UTC")
