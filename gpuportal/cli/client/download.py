"""`gpuportal download`."""

import argparse
import contextlib
import hashlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import IO
from urllib.parse import quote

from gpuportal.cli.client import bars, saving, screen, wording
from gpuportal.cli.client.exits import Exit, Failure, Outage
from gpuportal.cli.client.options import Parser, identifier
from gpuportal.cli.client.portal import CHUNK_BYTES, Json, Portal, patiently

MODEL = "model.tar.gz"
MOST_TRIES = 10


def download(parser: Parser, words: Sequence[str]) -> Exit:
    parser.add_argument("job", nargs="?", type=identifier, metavar="JOB")
    parser.add_argument("name", nargs="?", default=MODEL, metavar="ARTIFACT", help=f"by default, {MODEL}")
    parser.add_argument("-o", "--output", default=".", metavar="PATH", help="a file, a folder, or - for stdout")
    parser.add_argument("--force", action="store_true", help="replace a file that is in the way")
    parser.add_argument("--list", action="store_true", help="list the artifacts, and fetch nothing")
    parser.add_argument("--sweep", type=identifier, metavar="ID", help="in place of JOB: its best that has a model")
    parser.add_argument("--metric", metavar="NAME", help="what ranks the sweep's jobs; by default, a guess")
    options = parser.read(words)
    if (options.job is None) == (options.sweep is None):
        parser.error("name a job, or else --sweep")
    if options.metric and options.sweep is None:
        parser.error("--metric is for --sweep")
    if options.output == "-" and (options.json or sys.stdout.isatty()):
        parser.error("-o - needs stdout for itself: redirect it, and leave out --json")
    portal = Portal.current()
    if options.sweep is not None:
        options.job = _best(portal, options.sweep, options.metric)
    artifacts = portal.get(f"jobs/{options.job}/artifacts")
    if options.list:
        return _list(artifacts, options)
    if (artifact := next((each for each in artifacts if each["name"] == options.name), None)) is None:
        raise _missing(portal.get(f"jobs/{options.job}"), options.name, artifacts)
    if options.output == "-":
        _fetch(portal, options.job, artifact, sys.stdout.buffer)
        sys.stdout.flush()
        return Exit.OK
    target = _target(options.output, artifact["name"])
    if fetched := _is_needed(target, artifact, options.force):
        with saving.whole(Path(os.path.realpath(target)), options.force, content_key=artifact["sha256"]) as file:
            _fetch(portal, options.job, artifact, file, begun=True)
    if options.json:
        screen.json_document({**artifact, "job": options.job, "path": str(target), "fetched": fetched})
    else:
        screen.tell(f"{'Saved' if fetched else 'Already here:'} {screen.size(artifact['size'])}, checksum verified.")
        screen.show(screen.plain(target))
    return Exit.OK


def _best(portal: Portal, sweep_id: int, metric: str | None) -> int:
    compared = portal.get("compare", sweep=sweep_id, metric=metric)
    metric = compared["metric"]
    if (best := next((row for row in compared["items"] if row["id"] == compared["best_model"]), None)) is None:
        lack = f"both a model and a value for {screen.plain(metric)}" if metric else "a metric to rank it by"
        raise Failure(
            Exit.NOT_FOUND, f"No job of sweep {sweep_id} has {lack}. See “gpuportal status --sweep {sweep_id}”."
        )
    rank = f"the {compared['directions'][metric]} {metric} of those with a model: {best['metrics'][metric]:.4g}"
    screen.tell(screen.plain(f"Job {best['id']} has {rank}."))
    return int(best["id"])


def _list(artifacts: list[Json], options: argparse.Namespace) -> Exit:
    if options.json:
        screen.json_document(artifacts)
    elif artifacts:
        rows = [
            (a["name"], a["kind"], screen.size(a["size"]), a["epoch"], screen.moment(a["created"])) for a in artifacts
        ]
        screen.table([("NAME", "KIND", "SIZE", "EPOCH", "CREATED"), *rows], right=[2, 3])
    else:
        screen.tell(f"Job {options.job} has no artifacts. Checkpoints come as it trains, and the model at its end.")
    return Exit.OK


def _missing(job: Json, name: str, artifacts: list[Json]) -> Failure:
    others = ", ".join(screen.plain(each["name"]) for each in artifacts[:5]) + ", ..." * (len(artifacts) > 5)
    has = f"It has {others}." if others else "It has no other artifact either."
    return Failure(Exit.NOT_FOUND, f"Job {job['id']} ({wording.state(job)}) has no {name}. {has}")


def _target(output: str, name: str) -> Path:
    path = Path(output)
    if output.endswith("/") or path.is_dir():
        with contextlib.suppress(OSError):  # the write then says why
            path.mkdir(parents=True, exist_ok=True)
        return path / Path(name).name
    return path


def _is_needed(target: Path, artifact: Json, force: bool) -> bool:
    if not os.path.exists(target):  # noqa: PTH110, which raises for a name that is too long
        return True
    if not target.is_file():
        raise Failure(Exit.LOCAL, f"{target} is not a file, so it is not replaced. For a pipe, use -o -.")
    if force:
        return True
    if target.stat().st_size == artifact["size"]:
        with target.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() == artifact["sha256"]:
                return False
    raise saving.in_the_way(target)


def _fetch(portal: Portal, job_id: int, artifact: Json, file: IO[bytes], begun: bool = False) -> None:
    """If the file has been `begun`, what it holds is not fetched again."""
    route, size = f"jobs/{job_id}/artifacts/{quote(artifact['name'], safe='')}", artifact["size"]
    digest, received = hashlib.sha256(), 0
    while begun and (chunk := file.read(CHUNK_BYTES)):
        digest.update(chunk)
        received += len(chunk)

    def go_on() -> bool:
        """Whether it came to the end. A break after some progress does not count as a failed try."""
        nonlocal received
        before = received
        try:
            with bars.Transfer("Downloading", size - received) as bar:
                for chunk in portal.rest(route, received, artifact["sha256"]):
                    digest.update(chunk)
                    file.write(chunk)
                    received += len(chunk)
                    bar.advance(len(chunk))
        except Outage:
            if received == before:
                raise
            return False
        return True

    while received < size and not patiently(go_on, most_tries=MOST_TRIES):
        pass
    if digest.hexdigest() != artifact["sha256"]:
        advice = "Try again, and tell the portal's staff if it happens twice."
        raise Failure(Exit.CORRUPT, f"{artifact['name']} does not match its checksum, so it is not kept. {advice}")
