"""`gpuportal usage`."""

import argparse
from collections.abc import Callable, Sequence
from datetime import date
from typing import Any

from gpuportal.cli.client import screen
from gpuportal.cli.client.exits import Exit
from gpuportal.cli.client.options import Parser, count
from gpuportal.cli.client.portal import Json, Portal
from gpuportal.doctor import amounts

_ASKED = ("days", "since", "until", "by", "group", "user", "cluster", "pool")
_COUNTS = ("gpus", "portal", "others", "elsewhere", "free", "offline", "queued")
_HOURS = {
    "gpu_hours": "GPU-HOURS",
    "useful_gpu_hours": "USEFUL",
    "idle_gpu_hours": "IDLE",
    "lost_gpu_hours": "LOST",
    "saved_gpu_hours": "SAVED",
}


def usage(parser: Parser, words: Sequence[str]) -> Exit:
    hours = parser.add_argument_group("the GPU-hours")
    hours.add_argument("--days", type=count, metavar="N", help="of the last N days (30)")
    hours.add_argument("--since", type=_day, metavar="DATE", help="from this day in UTC, such as 2026-01-31")
    hours.add_argument("--until", type=_day, metavar="DATE", help="up to and including this day")
    hours.add_argument("--by", choices=["pool", "group", "user"], help="what the rows are")
    hours.add_argument("--group", metavar="NAME", help="only this group's, for its leads and staff")
    hours.add_argument("--user", metavar="NAME", help="only this user's")
    hours.add_argument("--cluster", metavar="NAME", help="only those on this cluster")
    hours.add_argument("--pool", metavar="NAME", help="only those in this pool")
    options = parser.read(words)
    if options.days is not None and options.since:
        parser.error("give --days or --since, not both")
    portal = Portal.current()
    history = portal.get("usage/history", **{name: getattr(options, name) for name in _ASKED})
    now = portal.get("usage/now") if portal.get("me")["staff"] else None
    limits = portal.get("limits")
    if options.json:
        screen.json_document({"now": now, "history": history, "limits": limits})
        return Exit.OK
    if now:
        _show_now([each for each in now["clusters"] if options.cluster in (None, each["cluster"])], options.pool)
    _show_hours(history, options.user or options.group)
    _show_limits(limits)
    return Exit.OK


def _show_now(clusters: list[Json], only_pool: str | None) -> None:
    rows = [
        [cluster["cluster"], pool["pool"], *(pool[name] for name in _COUNTS), _span(pool["wait_seconds"])]
        for cluster in clusters
        for pool in cluster["pools"]
        if only_pool in (None, pool["pool"])
    ]
    if not rows:
        return
    screen.show("GPUs now")
    heading = ["CLUSTER", "POOL", *map(str.upper, _COUNTS), "WAIT"]
    screen.table([heading, *rows], right=range(2, len(heading)))
    for cluster in clusters:
        if cluster["counted"] is None:
            screen.show(screen.plain(f"{cluster['cluster']} has not been counted yet."))
        elif cluster["stale"]:
            screen.show(screen.plain(f"{cluster['cluster']} was last counted {_span(cluster['age_seconds'])} ago."))
    screen.show("")


def _show_hours(history: Json, named: str | None) -> None:
    whose = f"{named}'s" if named else "Your" if history["scope"] == "own" else "Everybody's"
    since, until = screen.moment(history["since"]), screen.moment(history["until"])
    screen.show(screen.plain(f"{whose} GPU-hours, from {since} to {until}"))
    if not history["rows"]:
        screen.show("None were spent.")
        return
    names = ["cluster", "pool"] if history["by"] == "pool" else [history["by"]]
    total = {**dict.fromkeys(names, ""), names[0]: "Total", **history["total"]}
    rows = [
        [
            *(row[name] for name in names),
            *("unknown" if row[name] is None else f"{row[name]:,.2f}" for name in _HOURS),
            row["evictions"],
        ]
        for row in history["rows"] + [total] * (len(history["rows"]) > 1)
    ]
    heading = [*map(str.upper, names), *_HOURS.values(), "EVICTIONS"]
    screen.table([heading, *rows], right=range(len(names), len(heading)))


def _show_limits(limits: Json) -> None:
    def share(standing: Json, name: str, written: Callable[[Any], str]) -> str:
        used, most = written(standing["used"][name]), standing["limits"][name]
        return f"{used}, no limit" if most is None else f"{used} of {written(most)}"

    rows = [
        [
            whose,
            share(standing, "gpus", str),
            share(standing, "gpu_hours", "{:,.2f}".format),
            share(standing, "storage_bytes", screen.size),
            f"{standing['period']['name']}, until {screen.moment(standing['period']['until'])}",
        ]
        for whose, standing in [("you", limits), *((f"group {each['name']}", each) for each in limits["groups"])]
    ]
    screen.show("\nLimits")
    screen.table([["FOR", "GPUS", "GPU-HOURS", "STORAGE", "PERIOD"], *rows])


def _span(seconds: float | None) -> str | None:
    return None if seconds is None else amounts.span(seconds)


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a date like 2026-01-31") from None
