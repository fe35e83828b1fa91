"""`gpuportal submit`."""

import argparse
import os
import re
import shlex
from collections.abc import Sequence

from gpuportal.cli.client import job_form, logs, screen, waiting, wording
from gpuportal.cli.client.exits import Exit, Failure, Outage
from gpuportal.cli.client.multipart import Form
from gpuportal.cli.client.options import Parser
from gpuportal.cli.client.portal import Json, Portal, patiently

MOST_TRIES = 16
_LIST_FILE = re.compile(r"(?i)[^-=\n][^=\n]*\.(csv|tsv|txt|json)")


def submit(parser: Parser, words: Sequence[str]) -> Exit:
    options = _read(parser, words)
    portal, route = Portal.current(), "sweeps" if options.is_sweep else "jobs"
    of_sweep = [(name, text) for name in ("grid", "list") if (text := "\n".join(getattr(options, name)))]
    of_sweep += [("at_once", options.at_once)] * (options.at_once is not None)
    with job_form.opened(portal, options, of_sweep) as form:
        if options.dry_run:
            return _preview(form.post(portal, f"{route}/preview"), options.json)
        made = _send(portal, route, form, options.idempotency_key)
    if options.is_sweep:
        screen.tell(f"Submitted sweep {made['id']}, of {made['count']:,} jobs: {portal.url}/sweeps/{made['id']}")
    else:
        screen.tell(f"Submitted job {made['id']} to {screen.plain(made['cluster'])}: {portal.url}/jobs/{made['id']}")
    _warn(made)
    if made.get("state") == "waiting" and not (options.wait or options.follow):
        screen.tell(wording.headline(made))
    watch = waiting.Watch(portal, options.timeout)
    if options.follow:
        return logs.follow(watch, made["id"], 0, options.json)
    if not options.json:
        screen.show(made["id"])
    code = Exit.OK
    if options.wait and options.is_sweep:
        made = watch.sweep(made["id"])
        screen.tell(wording.sweep_headline(made))
        code = waiting.outcome(waiting.states_of(made))
    elif options.wait:
        code = waiting.tell_ending(made := watch.job(made["id"]))
    if options.json:
        screen.json_document(made)
    return code


def _read(parser: Parser, words: Sequence[str]) -> argparse.Namespace:
    parser.usage = "%(prog)s SCRIPT --cluster NAME [options] [-- the script's arguments]"
    parser.add_argument("script", nargs="?", metavar="SCRIPT", help="a script, a notebook, an archive or a folder")
    parser.add_waiting("it comes to rest; the exit code says how", follow=True)
    parser.add_argument("--dry-run", action="store_true", help="only print the submit file, or a sweep's arguments")
    parser.add_argument("--idempotency-key", metavar="KEY", help="the same command with this key submits only once")
    job_form.add_options(parser, without=["script"])
    sweep = parser.add_argument_group("a sweep")
    sweep.add_argument(
        "--grid", action="append", default=[], metavar="'--lr .1 .01'", help="Values to try. May repeat."
    )
    sweep.add_argument("--list", action="append", default=[], metavar="ARGUMENTS", help="One job's. May repeat.")
    sweep.add_argument("--list-file", metavar="PATH", help="A file with a job on each line, or a CSV table.")
    sweep.add_argument("--at-once", metavar="N", help="How many of its jobs may be with the scheduler at a time.")
    options = job_form.read_options(parser, _joined(words))
    # A sweep of one job, with a file's name as its only argument, is not what anyone means.
    if len(options.list) == 1 and not options.list_file and _LIST_FILE.fullmatch(options.list[0]):
        options.list_file = options.list.pop()
    options.is_sweep = bool(options.grid or options.list or options.list_file is not None)
    if options.script is None and not (options.git_url or options.dry_run):
        parser.error("name a script, an archive or a folder, or give --git-url")
    if options.at_once is not None and not options.is_sweep:
        parser.error("--at-once is for a sweep: add --grid or --list")
    if options.is_sweep and options.trial:
        parser.error("--trial is for one job. Try one of the sweep's first, without --grid or --list")
    if options.is_sweep and options.follow:
        parser.error("--follow is for one job. For a sweep, use --wait")
    if options.idempotency_key is not None and not re.fullmatch("[!-~]{1,255}", options.idempotency_key):
        parser.error("--idempotency-key takes 1 to 255 ASCII characters, with no space")
    return options


def _joined(words: Sequence[str]) -> list[str]:
    """These options' values begin with a dash as a rule, which argparse takes only after an equals sign."""
    joined: list[str] = []
    rest = iter(words)
    for word in rest:
        if word == "--":
            return [*joined, word, *rest]
        if word in ("--grid", "--list", "--arguments") and (value := next(rest, None)) is not None:
            word = f"{word}={value}"
        joined.append(word)
    return joined


def _send(portal: Portal, route: str, form: Form, given_key: str | None) -> Json:
    key = given_key or os.urandom(16).hex()
    doubt = f"It may have been submitted. To be sure of exactly one, repeat the command with --idempotency-key {key}"
    try:
        made: Json = patiently(lambda: form.post(portal, route, key), most_tries=MOST_TRIES)
    except Outage as outage:
        raise Failure(outage.code, f"{outage} {doubt}") from None
    return made


def _preview(answer: Json, as_json: bool) -> Exit:
    _warn(answer)
    if as_json:
        screen.json_document(answer)
    elif "submit_file" in answer:
        screen.show(answer["submit_file"].rstrip("\n"))
    else:
        screen.table([shlex.join(words)] for words in answer["arguments"])
    return Exit.OK


def _warn(answer: Json) -> None:
    for warning in answer.get("warnings", ()):
        screen.tell(f"Warning: {screen.plain(warning)}")
    if (forecast := answer.get("forecast")) and forecast["level"] == "none":
        screen.tell(f"Warning: an eviction is expected to make it start over. {screen.plain(forecast['reason'])}")
