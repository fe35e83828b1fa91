"""Make a script that an editor saved oddly run like a clean one, and refuse what is neither Python nor shell."""

import codecs
import io
import re
import tokenize
import warnings

from django.core.exceptions import ValidationError

# Compiling takes about a hundred times a source's size in memory.
_LARGEST_CHECKED = 1 << 20

_CODING_LINE = re.compile(r"\A((?:[ \t\f]*(?:#[^\r\n]*)?(?:\r\n?|\n))??[ \t\f]*#[^\r\n]*?coding[:=][ \t]*)[-\w.]+")
_SHELL = re.compile(r"#![^\n]*\b(?:ba|z|k|da|t?c)?sh\b")
_BINARY = re.compile(r"[\x00-\x06\x0e-\x19]")
_WIDE_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_OTHER_KINDS = {
    ".sbatch": "a submit file. Import it to fill the form, and upload the script that it runs",
    ".sub": "a submit file. Import it to fill the form, and upload the script that it runs",
}


def tidy(name: str, data: bytes) -> bytes:
    """Return the bytes to run: the same ones, unless Python could not read them."""
    text, readable = _decode(data)
    if "\0" in text or len(_BINARY.findall(text[:4096])) > 8 or data.startswith(b"%PDF-"):
        raise ValidationError(f"“{name}” is a binary file, not a script. Choose the script's .py or .sh file.")
    if not text.strip():
        raise ValidationError(f"“{name}” is empty. Save the script, then choose it again.")
    if kind := _other_kind(name, text):
        raise ValidationError(f"“{name}” is {kind}.")
    if _names_a_shell(name, text):
        return _for_a_shell(text)
    # Old Windows tools end a text with Ctrl-Z.
    if readable and not text.endswith("\x1a"):
        return data
    return _CODING_LINE.sub(r"\1utf-8", text.rstrip("\x1a")).encode()


def as_text(data: bytes) -> str:
    """In whichever encoding an editor saved it."""
    return _decode(data)[0]


def is_shell(name: str, data: bytes) -> bool:
    return _names_a_shell(name, _decode(data)[0])


def syntax_warning(name: str, data: bytes) -> str | None:
    if len(data) > _LARGEST_CHECKED:
        return None
    if is_shell(name, data):
        return _paste_warning(name, data.decode(errors="replace"))
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(data, "<script>", "exec", dont_inherit=True)
    except SyntaxError as error:
        place = f"“{name}”, line {error.lineno}" if error.lineno else f"“{name}”"
        return (
            f"{place}: the portal's Python cannot parse this syntax ({error.msg}). "
            "It runs as it is, since the job's Python may be another version."
        )
    except (MemoryError, RecursionError, ValueError):
        return None
    return None


def _names_a_shell(name: str, text: str) -> bool:
    if name.lower().endswith(".py") or re.match(r"#![^\n]*python", text):
        return False
    return name.lower().endswith((".sh", ".bash")) or _SHELL.match(text.lstrip()) is not None


def _paste_warning(name: str, text: str) -> str | None:
    for number, line in enumerate(text.split("\n"), 1):
        if not line.lstrip().startswith("#") and re.search("[\u00a0\u200b\u202f]", line):
            return f"“{name}”, line {number}: a shell takes its no-break or zero-width space for part of a word."
    return None


def _for_a_shell(text: str) -> bytes:
    """A shell takes a BOM or a CR for part of a word, and the system reads a #! line only at the very top."""
    lines = re.sub(r"\r\n?", "\n", text.rstrip("\x1a"))
    return re.sub(r"\A\s+(?=#!)", "", lines).encode()


def _decode(data: bytes) -> tuple[str, bool]:
    """The text, and whether Python itself would read the bytes so."""
    if wide := _wide_encoding(data):
        text = data.decode(wide, errors="replace")
        # Any bytes decode as UTF-16, but only code gives much ASCII.
        if len(text.encode("ascii", errors="ignore")) >= len(text) / 5:
            return text, False
    try:
        encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
        text = data.decode(encoding)
        text.encode()  # some codecs make lone surrogates
        if not text.startswith("\ufeff"):
            return text, True
    except (SyntaxError, ValueError, LookupError):
        pass
    while data.startswith(codecs.BOM_UTF8):
        data = data.removeprefix(codecs.BOM_UTF8)
    try:
        return data.decode(), False
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace"), False


def _wide_encoding(data: bytes) -> str | None:
    for mark, encoding in _WIDE_MARKS.items():
        if data.startswith(mark):
            return encoding
    # With no mark, UTF-16 shows by a zero in every other byte of its ASCII.
    if re.match(rb"(?:[\t-~]\0){4}", data):
        return "utf-16-le"
    return "utf-16-be" if re.match(rb"(?:\0[\t-~]){4}", data) else None


def _other_kind(name: str, text: str) -> str | None:
    if text.startswith("{\\rtf"):
        return "rich text. Save it as plain text"
    if re.match(r"\s*<(?:!doctype html|html)", text, re.IGNORECASE):
        return "a web page, not a Python script. Download the raw file"
    return next((kind for suffix, kind in _OTHER_KINDS.items() if name.lower().endswith(suffix)), None)
