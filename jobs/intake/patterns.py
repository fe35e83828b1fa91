"""The patterns that choose which of a script's files come back."""

import re
from collections.abc import Iterable

from django.core.exceptions import ValidationError

MOST = 100


def split(texts: Iterable[str]) -> list[str]:
    """One to a line, or separated by commas. A name may hold spaces; `?` stands for a comma in one."""
    pieces = (piece.strip() for text in texts for piece in re.split(r"[\r\n,]", text))
    patterns = [re.sub(r"^(!?)(?:\./)+", r"\1/", piece) for piece in pieces if piece]
    if len(patterns) > MOST:
        raise ValidationError(f"Give at most {MOST} patterns for the files that come back.")
    for pattern in patterns:
        # Taken as one, these would match nothing, and the job would come back empty.
        if re.search(r"\s[*!]|/\s|\.\w+\s+\S+[./]", pattern):
            raise ValidationError(
                f"“{pattern[:100]}” looks like several patterns. Separate them with commas, or write ? for the space."
            )
        if ".." in pattern.removeprefix("!").split("/") or not pattern.strip("!/") or "\0" in pattern:
            raise ValidationError(f"“{pattern[:100]}” names nothing in the script's working folder. Try “*.keras”.")
    return patterns
