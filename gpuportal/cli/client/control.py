"""`gpuportal cancel`, `pause` and `resume`."""

import argparse
import contextlib
import json
from collections.abc import Callable, Sequence

from gpuportal.cli.client import job_form, screen, waiting, wording
from gpuportal.cli.client.exits import Exit, Failure
from gpuportal.cli.client.options import Parser, identifier
from gpuportal.cli.client.portal import Json, Portal

# The states in which a wait has got what it was for, besides success.
_AIMS = {"cancel": {"cancelled"}, "pause": {"paused"}, "resume": set()}


def cancel(parser: Parser, words: Sequence[str]) -> Exit:
    return _stop("cancel", "it is cancelled", parser, words)


def pause(parser: Parser, words: Sequence[str]) -> Exit:
    return _stop("pause", "it is paused, with its checkpoint on the portal", parser, words)


def resume(parser: Parser, words: Sequence[str]) -> Exit:
    parser.usage = "%(prog)s JOB... [options to change] [-- the script's new arguments]"
    parser.epilog = "What is not given stays as it was."
    _add_targets(parser, "it comes to rest again; the exit code says how")
    parser.add_argument("--failed", action="store_true", help="with --sweep: its failed and held jobs, not the paused")
    job_form.add_options(parser, without=["start_from", "trial"])
    options = _checked(parser, job_form.read_options(parser, words))
    if options.failed and options.sweep is None:
        parser.error("--failed is for --sweep")
    changed = {name for name, _ in job_form.texts(options)}
    changed |= {name for name in ("script", "files") if getattr(options, name) is not None}
    if options.sweep is not None and changed - {"memory_mb", "disk_mb", "minutes"}:
        parser.error("a sweep's resume changes only --memory-mb, --disk-mb and --minutes. For more, name its jobs")
    more = [("failed", "true")] * options.failed
    portal = Portal.current()
    with job_form.opened(portal, options, more) if changed or more else contextlib.nullcontext() as form:
        return _act("resume", portal, options, lambda route: form.post(portal, route) if form else portal.post(route))


def _stop(action: str, until: str, parser: Parser, words: Sequence[str]) -> Exit:
    _add_targets(parser, until)
    parser.add_argument("--reason", metavar="TEXT", help="with --sweep: what staff tell its owner")
    options = _checked(parser, parser.read(words))
    if options.reason and options.sweep is None:
        parser.error("--reason is for --sweep")
    portal = Portal.current()
    if not options.reason:
        return _act(action, portal, options, portal.post)
    body = json.dumps({"reason": options.reason}).encode()
    headers = {"Content-Type": "application/json", "Content-Length": str(len(body))}
    return _act(action, portal, options, lambda route: portal.post(route, [body], headers))


def _add_targets(parser: Parser, until: str) -> None:
    parser.add_argument("jobs", nargs="*", type=identifier, metavar="JOB")
    parser.add_argument("--sweep", type=identifier, metavar="ID", help="all jobs of this sweep")
    parser.add_waiting(until)


def _checked(parser: Parser, options: argparse.Namespace) -> argparse.Namespace:
    if bool(options.jobs) == (options.sweep is not None):
        parser.error("name one or more jobs, or else --sweep")
    return options


def _act(action: str, portal: Portal, options: argparse.Namespace, post: Callable[[str], Json]) -> Exit:
    watch = waiting.Watch(portal, options.timeout)
    if options.sweep is not None:
        sweep = post(f"sweeps/{options.sweep}/{action}")
        if options.wait:
            sweep = watch.sweep(options.sweep, {*wording.FINISHED, *(_AIMS[action] or waiting.AT_REST)})
        _report(sweep, wording.sweep_headline(sweep) + _under_way(action, sweep), options.json)
        # Jobs that had ended before are no failure of a cancellation or a pause.
        return waiting.outcome(waiting.states_of(sweep)) if options.wait and action == "resume" else Exit.OK

    # One that is refused does not keep the others from being asked, and all are asked before any is waited for.
    accepted, code = [], Exit.OK
    for job_id in dict.fromkeys(options.jobs):
        try:
            accepted.append(post(f"jobs/{job_id}/{action}"))
        except Failure as failure:
            if len(options.jobs) == 1 or failure.code == Exit.UNAVAILABLE:
                raise
            screen.tell(f"gpuportal {action}: job {job_id}: {failure}")
            if options.json:
                screen.json_line({"id": job_id, "detail": str(failure), "errors": failure.errors})
            code = code or failure.code
    states = set()
    for job in accepted:
        if options.wait:
            job = watch.job(job["id"])
            states.add(job["state"])
        _report(job, wording.headline(job), options.json)
    return code or waiting.outcome(states - _AIMS[action])


def _under_way(action: str, sweep: Json) -> str:
    """A sweep's states do not show what has been asked of its jobs."""
    if action == "resume" or {*sweep["states"]} <= {*wording.FINISHED, *_AIMS[action]}:
        return ""
    return f" Those on the cluster are being {'cancelled' if action == 'cancel' else 'paused'}."


def _report(answer: Json, words: str, as_json: bool) -> None:
    if as_json:
        screen.json_line(answer)
    else:
        screen.show(words)
