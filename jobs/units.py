"""Amounts as people read them. As for the schedulers, a MB is 1,048,576 bytes."""


def size(count: float) -> str:
    if count == 1:
        return "1 byte"
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 1024:
            return f"{count:.1f}".removesuffix(".0") + f" {unit}"
        count /= 1024
    return f"{count:,.1f} TB"


def duration(seconds: float) -> str:
    """The two largest units, such as "2 h 5 min"."""
    whole = max(0, round(seconds))
    days = whole // 86400 if whole >= 2 * 86400 else 0
    parts = [(days, "days"), (whole // 3600 - days * 24, "h"), (whole // 60 % 60, "min"), (whole % 60, "s")]
    while len(parts) > 1 and not parts[0][0]:
        parts.pop(0)
    return " ".join(f"{count} {unit}" for count, unit in parts[:2] if count) or "0 s"


def place(finished_epochs: int | None, step: int | None = 0) -> str:
    """Where training stood: at the end of an epoch, or some batches into the next."""
    if finished_epochs is None:
        return f"batch {step}" if step else "no known epoch"
    return f"epoch {finished_epochs + 1}, batch {step}" if step else f"epoch {finished_epochs}"
