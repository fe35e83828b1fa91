"""`gpuportal status`."""

import argparse
from collections.abc import Sequence

from gpuportal.cli.client import screen, waiting, wording
from gpuportal.cli.client.exits import Exit
from gpuportal.cli.client.options import Parser, count, identifier
from gpuportal.cli.client.portal import Json, Portal

PAGE = 1000


def status(parser: Parser, words: Sequence[str]) -> Exit:
    parser.add_argument("job", nargs="?", type=identifier, metavar="JOB", help="without one, jobs are listed")
    parser.add_argument("--sweep", type=identifier, metavar="ID", help="show this sweep, and list its jobs")
    parser.add_waiting("it comes to rest; the exit code says how")
    listing = parser.add_argument_group("the list")
    listing.add_argument("--state", help="only those in this state, or active for all that are unfinished")
    listing.add_argument("--cluster", metavar="NAME", help="only those on this cluster")
    listing.add_argument("--owner", metavar="USER", help="only this user's")
    listing.add_argument("--group", metavar="NAME", help="only those shared with this group")
    listing.add_argument("--search", metavar="WORDS", help="only those with these in their name or script")
    listing.add_argument("--limit", type=count, default=20, metavar="N", help="the newest N (20), or 0 for all")
    options = parser.read(words)
    filters = {name: getattr(options, name) for name in ("state", "cluster", "owner", "group", "sweep")}
    filters["q"] = options.search
    if options.job is not None and any(value is not None for value in filters.values()):
        parser.error("--sweep and the list's options do not go with a job")
    if options.wait and options.job is None and options.sweep is None:
        parser.error("--wait needs a job or --sweep")
    portal = Portal.current()
    watch = waiting.Watch(portal, options.timeout) if options.wait else None
    if options.job is not None:
        states = _job(portal, options, watch)
    elif options.sweep is not None:
        states = _sweep(portal, options, watch, filters)
    else:
        _list(portal, options, filters)
    return waiting.outcome(states) if watch else Exit.OK


def _job(portal: Portal, options: argparse.Namespace, watch: waiting.Watch | None) -> list[str]:
    job = portal.get(f"jobs/{options.job}")  # a wrong address is no outage to wait out
    if watch:
        job = watch.job(options.job)
    if options.json:
        screen.json_document(job)
    else:
        wording.show_job(job, portal.url)
    return [job["state"]]


def _sweep(portal: Portal, options: argparse.Namespace, watch: waiting.Watch | None, filters: Json) -> list[str]:
    sweep = portal.get(f"sweeps/{options.sweep}")
    if watch:
        sweep = watch.sweep(options.sweep)
    if options.json:
        screen.json_document(sweep)
    else:
        wording.show_sweep(sweep, portal.url)
        screen.show("")
        _list(portal, options, filters)
    return waiting.states_of(sweep)


def _list(portal: Portal, options: argparse.Namespace, filters: Json) -> None:
    jobs: list[Json] = []
    while True:
        limit = min(PAGE, options.limit - len(jobs)) if options.limit else PAGE
        page = portal.get("jobs", **filters, limit=limit, before=jobs[-1]["id"] if jobs else None)
        jobs += page["items"]
        if len(page["items"]) < limit or len(jobs) == options.limit:
            break
    if options.json:
        screen.json_document({"items": jobs, "count": page["count"]})
    elif not jobs and any(filters.values()):
        screen.tell("No job that you can see matches.")
    elif not jobs:
        screen.tell("You have no jobs. See “gpuportal submit --help”.")
    else:
        wording.show_jobs(jobs)
        if page["count"] > len(jobs):
            screen.tell(f"These are the newest {len(jobs):,} of {page['count']:,}. --limit 0 lists all.")
