"""A dataset's name, and its place in the script's working folder."""

import re
import unicodedata

from django.core.exceptions import ValidationError

LONGEST_NAME, LONGEST_PLACE = 100, 255
# Not a lone .gz, nor .npz, .pt or .keras, which are zips that a script reads as they are.
ARCHIVE_SUFFIX = re.compile(r"\.(zip|tar|tar\.(gz|bz2|xz)|tgz|tbz2|txz)$", re.IGNORECASE)


def normal(text: str) -> str:
    """A copied name may bring a byte order mark, and macOS sends an accent as a second character."""
    return unicodedata.normalize("NFC", text).replace("\ufeff", "").strip()


def name(text: str) -> str:
    text = normal(text)
    if not text or text.startswith(".") or re.search(r"[/\\=]", text) or not text.isprintable():
        raise ValidationError("Give a name that has no /, \\ or = in it, and does not begin with a dot.")
    if len(text) > LONGEST_NAME or len(text.encode()) > LONGEST_PLACE:
        raise ValidationError(f"A name can have at most {LONGEST_NAME} characters and {LONGEST_PLACE} bytes.")
    return text


def place(text: str) -> str:
    text = normal(text)
    parts = [part for part in re.split(r"[/\\]", text) if part not in ("", ".")]
    if not parts or ".." in parts or re.match(r"[/\\~]|[A-Za-z]:[/\\]", text) or not text.isprintable():
        raise ValidationError(
            f"“{text[:100]}” is not a place inside the script's working folder. Give one such as data/train."
        )
    if len(text.encode()) > LONGEST_PLACE:
        raise ValidationError(f"A place can have at most {LONGEST_PLACE} bytes.")
    return "/".join(parts)


def split_choice(text: str) -> tuple[str, str]:
    """A job asks for NAME or NAME=PLACE."""
    chosen, _, where = text.partition("=")
    return normal(chosen), normal(where)
