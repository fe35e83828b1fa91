"""How a line is meant: as an error, a warning, a quotation, or a sign that training goes on."""

import enum
import re

# What launchers and loggers put before a line: ranks, hosts, times.
_PREFIX = (
    r"(?>\s*(?:\[[^\]]{0,80}\]:?|\([^)]{0,60}pid[^)]{0,40}\)|[\w.-]{0,40}\d:(?= )|\d[\d:./,TZ+-]{3,40}(?= )"
    r"|(?:ERROR|CRITICAL)(?::\w{0,40}:|:|\b)|[|-](?= ))){0,8}"
)
_EXCEPTION = re.compile(
    _PREFIX + r"\s*(?:(?:\w{1,60}\.){0,8}(?:\w{1,60}Error|\w{0,60}Exception|BadZipFile|\w{1,60}NotFound)"
    r"|socket\.(?:gaierror|timeout)|what\(\))(?::|\s*$)"
)
_TOOL = re.compile(
    _PREFIX + r"\s*(?:\S{0,200}/\S{1,80}|\S{1,80}\.sh|-?(?:ba)?sh|python[\d.]*|tar(?: \(child\))?|cp|mv|unzip"
    r"|curl|wget|FATAL|fatal|slurmstepd|srun|F \S{1,200}):\s"
)
_WARNING = re.compile(
    r"(?i:warn(?:ing)?\b)|\b(?:INFO|DEBUG|NOTE|Note|HINT|Hint|Tip|TIP)\b|(?:^|[ \[])[WI](?:\d{3,4} | \S+[:\]])"
)
_COPING = re.compile(
    r"(?i)\b(?:retrying|will retry|retry (?:loop|\d)|trying (?:again|batch|with)|fall(?:ing|s)? ?back|skipp(?:ing|ed)"
    r"|continuing|ignoring|(?:reducing|halving|lowering) (?:the )?batch|from scratch|optional(?! dependency ')"
    r"|will (?:not )?be (?:disabled|used|unavailable)|(?<!has been )disabled|disabling|recovered|(?<=, )using"
    r"|caught(?! \w+ in| coll))\b"
)
_SOURCE = re.compile(
    _PREFIX + r"(?:\s*[│┃]|\++ |\s*#|\s*(?:-+> *)?\d+ {2,}(?:raise|except|if|print)\b|\s{2,}(?:File \""
    r"|(?:raise|except|if|elif|assert|return|with|for|import|from)\b|[rfb]?[\"']"
    r"|[\w.\[\], ]{1,80} = |(?!what\()[\w.]{1,80}\())"
)
_SAMPLE = re.compile(
    _PREFIX + r"\s*(?:[{\"'>]|Namespace\(|(?!(?:Hold|Remove)Reason)\w{1,60} = [\"'(]"
    r"|(?:\w{1,20} )?(?i:sample|prompt|generated|generation|prediction|reference"
    r"|completion|response|question|answer|text|example|target|input|output|notes?|description|comment|user|assistant)"
    r"(?: \w{1,20}| ?\[\d+\]| #\d+)? ?[:=])"
)

_NUMBER = r"-?(?:\d+\.\d|\d+e-\d|nan\b)"
_BAR = re.compile(r"\d ?(?:it/s|s/it)\b(?:,|\]|$)|\[[\d:]{5,9}<\d|\] - ETA: ")
_KERAS = re.compile(r"\d ?[mu]?s/(?:step|epoch|sample)\b|\ds - loss: |\] - ETA: ")
_STEP = re.compile(
    rf"(?i)(?:loss|acc|accuracy|reward|ppl)\w{{0,20}}['\"]?\s{{0,8}}[:=]?\s{{0,8}}['\"]?{_NUMBER}"
    r"|\b(?:epoch|step|iter|iteration|batch|episode)\b[ :=\[(]{0,6}\d+(?: ?/ ?\d+\]?\s*$|\b.{0,80}\d\.\d)"
    r"|^\s{0,12}\d{1,9}(?:[\s|]{1,20}\d{1,9}\.\d+){2}"  # a row of a table
)
PROGRESS_CUES = frozenset(b"loss acc accuracy reward ppl epoch step iter iteration batch episode it s eta".split())
BAR, STEP = 1, 3  # a bar is often drawn once more after a crash, so it proves less


class Voice(enum.StrEnum):
    RAISED = "raised"  # an exception, or a program's own complaint
    SAID = "said"
    WARNED = "warned"


def is_exception(line: str) -> bool:
    return bool(_EXCEPTION.match(line))


def is_quotation(line: str) -> bool:
    """Source code in a traceback, a shell's trace, a dump of settings, or sample text."""
    return bool(_SOURCE.match(line) or _SAMPLE.match(line))


def is_coping(line: str) -> bool:
    return bool(_COPING.search(line))


def voice(line: str, start: int) -> Voice:
    """Of the message that begins at `start`."""
    if is_exception(line):
        return Voice.WARNED if "retrying" in line.lower() else Voice.RAISED
    if _WARNING.search(line, 0, start + 8) or is_coping(line):
        return Voice.WARNED
    return Voice.RAISED if _TOOL.match(line) else Voice.SAID


def progress(line: str) -> int:
    """How much the line proves that the script went on."""
    if _BAR.search(line):
        return BAR
    if line.startswith("wandb:") or _SOURCE.match(line) or is_exception(line):
        return 0
    return STEP if _KERAS.search(line) or _STEP.search(line) else 0


def is_keras_progress(line: str) -> bool:
    return bool(_KERAS.search(line))
