"""A rule is the wordings of one kind of message, and the part that such a message plays in a log."""

import enum
import re
import string
from dataclasses import dataclass
from functools import cached_property

_SEPARATORS = bytes(code for code in range(256) if chr(code) not in string.ascii_letters + "\n")
_LETTERS = bytes.maketrans(
    string.ascii_uppercase.encode() + _SEPARATORS, string.ascii_lowercase.encode() + b" " * len(_SEPARATORS)
)
_DROPPED = b"0123456789+-\x08" + bytes(range(128, 256))

_UNSURE = "\0"
_BREAK = re.compile(r"\\[bs]|\\[^\w+-]")
_ATOM = re.compile(r"\\.|\[(?:\\.|[^\]\\])+\]")
_GROUP = re.compile(r"\([^()]*\)")
_LOOKS = ("(?=", "(?!", "(?<")
_REPEATED = re.compile(r".(?:[?*+]|\{[\d,]+\})[?+]?|\.")


def shape(text: bytes) -> bytes:
    """Only the words, in lower case. The lines of a log have few shapes, since they differ mostly in numbers."""
    return text.translate(_LETTERS, _DROPPED)


class Role(enum.Enum):
    VERDICT = enum.auto()  # the scheduler stopped, held or refused the job
    REASON = enum.auto()  # a verdict, but only where it follows a hold: a site words its own policy
    ERROR = enum.auto()  # ends a script, unless that catches it
    STOP = enum.auto()  # ends the training, and the script may still exit with 0
    SETUP = enum.auto()  # a shell complains and goes on, so the damage shows later
    GUESS = enum.auto()  # a death that has one likely reason
    HINT = enum.auto()  # harmless alone, but explains a vague error
    ECHO = enum.auto()  # an error that only repeats that something else went wrong
    FALLBACK = enum.auto()  # the GPU is not used
    MARK = enum.auto()  # tells the course of the job
    CONTEXT = enum.auto()  # tells what the script was doing, and counts in quoted source too


@dataclass(frozen=True, eq=False)
class Rule:
    """Stored states refer to `name`. Without a `cause`, the message is about something that we have no name for.

    Each line of `wordings` is a regular expression, in which case is ignored and `~` is a gap of up to 300 characters.
    Its words outside groups must be whole words of the message: they select the lines on which it is tried.
    """

    name: str
    cause: str
    role: Role
    wordings: str
    title: str = ""  # in place of the cause's own
    advice: str = ""
    because: tuple[str, ...] = ()  # causes that are the real one, if there was even a warning of them
    needs: str = ""  # a context without which the message is a plain error
    unless: str = ""  # and one with which it is
    otherwise: str = ""  # the rule that such an exception falls to, if it is more than a plain one
    firm: bool = False  # an error even where it is not worded as an exception


class Wording:
    def __init__(self, rule: Rule, source: str) -> None:
        self.rule = rule
        self.source = source
        self.cues = _cues(source)
        self.reads_numbers = bool(re.search(r"\d", re.sub(r"\{[\d,]+\}", "", source)))

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        first, *others = self.source.split("~")
        # An atomic gap is never tried again, so several in a row do not multiply.
        return re.compile(first + "".join(f"(?>.{{0,300}}?{part})" for part in others), re.IGNORECASE | re.ASCII)


def _cues(source: str) -> frozenset[bytes]:
    """The words that every match holds."""
    text = _ATOM.sub(lambda atom: " " if _BREAK.fullmatch(atom[0]) else _UNSURE, source)
    while _GROUP.search(text):
        text = _GROUP.sub(lambda group: " " if group[0].startswith(_LOOKS) else _UNSURE, text)
    text = _REPEATED.sub(_UNSURE, text)
    words = re.findall(rf"[a-z{_UNSURE}]+", re.sub(r"[\d-]", "", text.lower()))
    return frozenset(word.encode() for word in words if _UNSURE not in word)
