"""Read environment variables as people keep them in a .env file or a shell script."""

import re
import shlex
from collections.abc import Iterable, Mapping

from django.core.exceptions import ValidationError

LONGEST = 32000

_LINE = re.compile(r"(?:export\s+)?([A-Za-z_]\w*)\s*=\s*(.*)", re.ASCII)
_QUOTED = re.compile(r"""("[^"]*"|'[^']*')(?:\s+#.*)?""")
_SECRET_NAME = re.compile(r"(?i)(^|_)(token|secret|api_?key|(access|private|secret)_key|pat)$|passw(or)?d$")
_SECRET_VALUE = re.compile(
    r"^(hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[bp]-)[\w-]{16}|^AKIA\w{16}$|://[^/:@]*:[^/@]+@"
)
_HARMLESS = re.compile(r"(?i).{0,3}|true|false|none|\d{1,6}|[/~<\[$].*")  # such as a path, or a tokenizer's <pad>
_SCHEDULERS = "the scheduler sets it, and another value could take someone else's GPU"
_REFUSED = {"CUDA_VISIBLE_DEVICES": _SCHEDULERS, "GPU_DEVICE_ORDINAL": _SCHEDULERS, "PWD": "the runner sets it"}


def read(texts: Iterable[str]) -> dict[str, str]:
    if len(text := "\n".join(texts)) > LONGEST:
        raise ValidationError(f"Environment variables: at most {LONGEST:,} characters.")
    found = {}
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if not (line := line.strip().lstrip("\ufeff")) or line.startswith("#"):
            continue
        if "\0" in line or not (match := _LINE.fullmatch(line)):
            raise ValidationError(f"Environment variables, line {number}: write NAME=value.")
        name, value = match.groups()
        if why := why_refused(name):
            raise ValidationError(f"Environment variables, line {number}: leave out {name}, since {why}.")
        quoted = _QUOTED.fullmatch(value)
        found[name] = quoted[1][1:-1] if quoted else re.split(r"\s#", value, maxsplit=1)[0].rstrip()
    return found


def why_refused(name: str) -> str:
    return "the runner sets it" if name.startswith("GPUPORTAL_") else _REFUSED.get(name, "")


def write(variables: Mapping[str, str]) -> str:
    """Text that `read` gives these back from."""
    return "\n".join(f"{name}={_quote(value)}" for name, value in variables.items())


def warnings(variables: Mapping[str, str]) -> list[str]:
    exposed = [
        f"{name} looks like a secret, and variables show on the job's page and in its log. Set it under Secrets."
        for name, value in variables.items()
        if _SECRET_VALUE.search(value) or (_SECRET_NAME.search(name) and not _HARMLESS.fullmatch(value))
    ]
    return exposed + [
        f"{name} is passed on as it stands: its {value[0] if value[0] == '~' else '$'} is not expanded."
        for name, value in variables.items()
        if re.search(r"^~|\$[{(A-Za-z_]", value)
    ]


def _quote(value: str) -> str:
    if shlex.quote(value) == value or ("'" in value and '"' in value):
        return value
    return f'"{value}"' if "'" in value else f"'{value}'"
