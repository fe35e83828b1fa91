"""Split arguments as a shell would, expanding nothing."""

import re
import shlex

from django.core.exceptions import ValidationError

LONGEST = 32000

_PIECE = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\\r\n|\\.""", re.DOTALL)
_ESCAPE = re.compile(r"\\(\r\n|.)", re.DOTALL)


def split(text: str, what: str = "The text of the arguments") -> list[str]:
    try:
        return shlex.split(_PIECE.sub(_as_shlex_reads_it, text))
    except ValueError as error:
        if "quotation" in str(error):
            raise ValidationError(
                f"{what} has a quotation mark that is never closed. Close it, or put a backslash before it."
            ) from None
        raise ValidationError(f"{what} ends with a backslash. Remove it, or double it.") from None


def operator(text: str) -> str:
    """The first that a shell would act on, such as `&&` or `>`. Empty if there is none."""
    found = re.search(r"[;&|<>]+", _PIECE.sub("", text))
    return found[0][:3] if found else ""


def _as_shlex_reads_it(piece: re.Match[str]) -> str:
    """shlex knows neither continued lines nor the escapes of $ and ` between double quotes."""
    if piece[0].startswith("'"):
        return piece[0]
    replacements = {"\n": "", "\r\n": "", "$": "$", "`": "`"}
    return _ESCAPE.sub(lambda escape: replacements.get(escape[1], escape[0]), piece[0])
