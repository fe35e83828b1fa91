"""Read the code cells of a notebook's file, in nbformat 4 or 3."""

import json
import re
from typing import Any

from django.core.exceptions import ValidationError

_SAVE_AGAIN = "Open it in Jupyter, save it, and choose it again."
_IS_CODE = {"code": True, "markdown": False, "raw": False, "heading": False}
# For notebooks that name a kernel but no language. Any other name may be that of a Python environment.
_OTHER_KERNELS = re.compile(r"(?:ir|julia|bash|octave|matlab|scala|xcpp\d*)(?:-.*)?")


def is_notebook(name: str, data: bytes) -> bool:
    """By its name or its content. A broken one counts, so that its fault can be named."""
    if name.lower().endswith(".ipynb"):
        return True
    text = data.decode(json.detect_encoding(data), errors="replace")
    return bool(re.match(r'[\s\ufeff]*\{\s*"', text) and re.search(r'"nbformat"\s*:', text))


def code_cells(name: str, data: bytes) -> list[tuple[int, str]]:
    """The number and the source of each code cell that is not blank."""
    notebook = _load(name, data)
    try:
        _check_language(name, notebook.get("metadata") or {})
        if "worksheets" in notebook:
            cells = [cell for sheet in notebook["worksheets"] for cell in sheet["cells"]]
        else:
            cells = notebook["cells"]
        sources = [(number, _source(cell)) for number, cell in enumerate(cells, 1) if _IS_CODE[cell["cell_type"]]]
    except (AttributeError, KeyError, TypeError):
        raise ValidationError(f"“{name}” is JSON, but its cells are missing or damaged. {_SAVE_AGAIN}") from None
    return [(number, source) for number, source in sources if source.strip()]


def as_code(text: str) -> str:
    """Half of a surrogate pair is valid in JSON and in a Python string, but not in a file."""
    return re.sub(r"\r\n?", "\n", text).encode(errors="backslashreplace").decode()


def _load(name: str, data: bytes) -> Any:
    try:
        text = data.decode(json.detect_encoding(data)).lstrip("\ufeff").rstrip("\x1a")
    except UnicodeDecodeError:
        raise ValidationError(f"“{name}” is not text in UTF-8, as a notebook is. Save it as UTF-8.") from None
    if not text.strip():
        raise ValidationError(f"“{name}” is empty. Save the notebook, then choose it again.")
    if text.lstrip().startswith("<"):
        raise ValidationError(f"“{name}” is a web page, not a notebook. Download the raw file.")
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        place = f" at line {error.lineno}, column {error.colno}" if isinstance(error, json.JSONDecodeError) else ""
        raise ValidationError(
            f"“{name}” is not a whole notebook: its JSON is broken{place}. Save or download it again."
        ) from None


def _check_language(name: str, metadata: Any) -> None:
    kernel = metadata.get("kernelspec") or {}
    language = (
        kernel.get("language")
        or (_OTHER_KERNELS.fullmatch(kernel.get("name") or "") and kernel["name"])
        or (metadata.get("language_info") or {}).get("name")
        or metadata.get("language")
    )
    if language and "python" not in language.lower():
        raise ValidationError(
            f"“{name}” is for the kernel “{as_code(language[:40])}”, and only Python notebooks can run. "
            "Export its code, and start that from a shell script."
        )


def _source(cell: Any) -> str:
    return as_code("".join(cell["source" if "source" in cell else "input"] or "").lstrip("\ufeff"))
