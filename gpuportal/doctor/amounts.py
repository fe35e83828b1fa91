"""Amounts as findings word them."""

from datetime import UTC, datetime


def seconds(count: float) -> str:
    """A step's time, to three figures."""
    if count < 0.1:
        return f"{count * 1000:.3g} ms"
    return f"{count:.3g} s" if count < 100 else f"{count:,.0f} s"


def span(count: float) -> str:
    """Coarse, so that a finding's text seldom changes."""
    if count < 120:
        return f"{count:.0f} s"
    return f"{count / 60:.0f} min" if count < 7200 else f"{count / 3600:.1f} h"


def megabytes(count: float) -> str:
    return f"{count:,.0f} MB" if count < 1024 else f"{count / 1024:,.1f}".removesuffix(".0") + " GB"


def moment(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S} UTC"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def each(unit: str) -> str:
    return "an epoch" if unit == "epoch" else "a step"
