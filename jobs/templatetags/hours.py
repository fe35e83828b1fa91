from django import template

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
