"""The options that several commands share."""

import argparse
import math
import re
from collections.abc import Sequence

from gpuportal.cli import CLIENT_COMMANDS


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str) -> None:
        summary = CLIENT_COMMANDS[command]
        # With abbreviations, each new option could change the meaning of somebody's script.
        super().__init__(f"gpuportal {command}", description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False)
        self.add_argument("--json", action="store_true", help="print JSON")
        self.wants_json = False

    def read(self, words: Sequence[str], advice: str = "") -> argparse.Namespace:
        """`advice` is for a word that is no option."""
        try:
            "".join(words).encode()
        except UnicodeEncodeError:
            self.error("a word of the command is not valid UTF-8")
        options, unknown = self.parse_known_intermixed_args(words)
        if unknown:
            self.error(f"unrecognized arguments: {' '.join(unknown)}{advice and f'. {advice}'}")
        if getattr(options, "timeout", None) and not (vars(options).get("wait") or vars(options).get("follow")):
            self.error("--timeout is for a command that waits or follows")
        self.wants_json = options.json
        return options

    def add_waiting(self, until: str = "", follow: bool = False) -> None:
        if until:
            self.add_argument("--wait", action="store_true", help=f"wait until {until}")
        if follow:
            self.add_argument("-f", "--follow", action="store_true", help="print the log until the job comes to rest")
        self.add_argument("--timeout", type=_seconds, metavar="SECONDS", help="stop waiting after this long")


def count(text: str) -> int:
    if not re.fullmatch("[0-9]{1,18}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def identifier(text: str) -> int:
    """As the pages write it, too."""
    return count(text.removeprefix("#"))


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0")
    return seconds
