"""`gpuportal usage`."""

import argparse
from collections.abc import Sequence
from datetime import date

from gpuportal.cli.client import screen
from gpuportal.cli.client.exits import Exit
from gpuportal.cli.client.options import Parser, count
from gpuportal.cli.client.portal import Portal

_COUNTS = {"gpus": "GPUS", "in_use": "IN USE", "free": "FREE"}
_HOURS = {
    "gpu_hours": "GPU-HOURS",
    "useful_gpu_hours": "USEFUL",
    "idle_gpu_hours": "IDLE",
    "lost_gpu_hours": "LOST",
    "saved_gpu_hours": "SAVED",
}


def usage(parser: Parser, words: Sequence[str]) -> Exit:
    parser.add_argument("--days", type=count, metavar="N", help="GPU-hours of the last N days (30)")
    parser.add_argument("--since", type=_day, metavar="DATE", help="GPU-hours from this day, such as 2026-01-31")
    parser.add_argument("--until", type=_day, metavar="DATE", help="GPU-hours up to and including this day")
    options = parser.read(words)
    if options.days is not None and options.since:
        parser.error("give --days or --since, not both")
    report = Portal.current().get("usage", days=options.days, since=options.since, until=options.until)
    if options.json:
        screen.json_document(report)
    elif pools := report["pools"]:
        hours = {name: title for name, title in _HOURS.items() if name in pools[0]}
        rows = [
            [pool[name] for name in ("cluster", "pool", *_COUNTS)]
            + [None if pool[name] is None else f"{pool[name]:,.2f}" for name in hours]
            for pool in pools
        ]
        heading = ["CLUSTER", "POOL", *_COUNTS.values(), *hours.values()]
        screen.table([heading, *rows], right=range(2, len(heading)))
    else:
        screen.tell("There are no pools. Add a cluster under Clusters.")
    return Exit.OK


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a date like 2026-01-31") from None
