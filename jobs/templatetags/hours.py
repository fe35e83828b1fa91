import html

from django import template
from django.utils.safestring import SafeString, mark_safe

from jobs.hours.sums import Hours

register = template.Library()


@register.filter
def hours(count: float | None) -> str:
    """With fewer decimals as it grows. A little is never shown as nothing."""
    if count is None:
        return "unknown"
    if count < 0.005:
        return "< 0.01" if count >= 1e-6 else "0"
    return f"{count:,.{2 if count < 10 else 1 if count < 1000 else 0}f}"


@register.filter
def share_of(part: float, whole: float) -> str:
    return f"{part / whole:.0%}" if whole else ""


@register.filter
def cells(spent: Hours) -> SafeString:
    """Those under usage/hours_head.html. A page has 150 such rows, for which a template is slow."""
    total, useful, idle, lost, saved, unmeasured = (
        html.escape(hours(each))
        for each in (spent.total, spent.useful, spent.idle, spent.lost, spent.saved, spent.unmeasured)
    )
    if spent.is_partly_measured:
        idle = f'<abbr title="At least. {unmeasured} GPU-hours had no telemetry.">≥</abbr>&nbsp;{idle}'
    return mark_safe(
        f'<td class="number">{total}</td>\n<td class="number">{useful}</td>\n'
        f'<td class="number{" hint" * (spent.idle is None)}">{idle}</td>\n'
        f'<td class="number">{lost}</td>\n<td class="number">{saved}</td>\n'
    )


@register.filter
def grouped(count: int) -> str:
    return f"{count:,}"
