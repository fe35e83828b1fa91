"""A line being taken apart, and the layout that results.

The line is in lower case with every digit a 0, so one layout serves all the lines that differ only in their numbers.
"""

import re
from dataclasses import dataclass, field

Span = tuple[int, int]

NUMBER = r"[-+]?(?:0{1,3}(?:,000){1,4}(?![0.])|(?:0{1,20}+(?:\.0{0,30}+)?|\.0{1,30}+)(?:e[-+]?0{1,3})?)"
COUNT = r"(?:0{1,3}(?:,000){1,3}(?!0)|0{1,12}+)"
UNIT = r"(?:ms(?:ecs?)?|milliseconds?|us|\xc2\xb5s|s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?|rs?)?|d(?:ays?)?)"
CLOCKED = r"(?:0{1,4} days?, )?0{1,4}:00(?::00)?(?:\.0{1,9})?"
DURATION = rf"(?:{CLOCKED}|{NUMBER} ?{UNIT}(?![a-z])(?:[ :]?{NUMBER} ?{UNIT}(?![a-z])){{0,3}})"


def pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.ASCII)


@dataclass
class Layout:
    """Where a line's fields are. Layouts are cached, so none is changed once it has been handed out."""

    # "report": counters with results. "heading": counters that might be settings. "loose": results without counters.
    # "setting": one name and its value. "foreign": an error or the like, which may quote code. "": anything else.
    kind: str = ""
    phase: str = ""  # "train", "val", "test", "other" (such as a download) or ""
    bar: str = ""  # "keras", "steps", "epochs" or ""
    is_titled: bool = False  # the bar has a description
    # "named", "global", "bare" (a fraction), "doubtful" (perhaps of samples), "samples" or "index" (a leading number)
    counter: str = ""
    body: int = 0  # where the logging prefix ends
    tail: int = 0  # where another line begins, after a bar
    clock: Span | None = None
    throughput: Span | None = None  # samples or tokens a second
    counts: dict[str, Span] = field(default_factory=dict)
    # By role: the value, and the seconds in its unit. A negative unit marks a rate.
    times: dict[str, tuple[Span, float]] = field(default_factory=dict)
    pairs: list[tuple[Span, Span, str]] = field(default_factory=list)  # name, value and phase
    is_convincing: bool = True  # even if nothing has been counted yet
    total_is_index: bool = False  # the total of epochs is the last one's index


class Sheet:
    def __init__(self, text: str) -> None:
        self.text = text
        self.layout = Layout()
        self.step_at: int | None = None
        self.is_cell = False  # a row of a table of names and values
        self.is_passing = False  # the counter is mentioned in passing, as in "at step 5"

    def strike(self, span: Span, filler: str = ";") -> None:
        """Take a part out, keeping the rest in place. A name and its value can meet across a filler of spaces."""
        start, end = span
        self.text = self.text[:start] + filler * (end - start) + self.text[end:]

    def strike_all(self, wanted: re.Pattern[str]) -> None:
        self.text = wanted.sub(lambda found: ";" * len(found[0]), self.text)

    def keep(self, found: re.Match[str], **groups: str) -> None:
        """Note the groups that matched as counts, under the given roles."""
        for role, group in groups.items():
            if found[group]:
                self.layout.counts[role] = found.span(group)
