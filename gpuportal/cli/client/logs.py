"""`gpuportal logs`. The log only grows, so a count of the bytes printed is all that going on after a break needs."""

import codecs
import json
import re
import sys
from collections.abc import Callable, Sequence

from gpuportal.cli.client import screen, waiting, wording
from gpuportal.cli.client.exits import Exit
from gpuportal.cli.client.options import Parser, count, identifier
from gpuportal.cli.client.portal import Portal, patiently

# Colours, and the moves that progress bars make. Others could set the title or the clipboard, or make a terminal reply.
_HARMFUL = re.compile(r"\x1b(?!\[[0-9;:]{0,40}[mA-GK])|[\x00-\x07\x0b\x0c\x0e-\x1a\x1c-\x1f\x7f-\x9f]")
_CURSOR_HIDING = re.compile(r"\x1b\[\?25[hl]")
_UNFINISHED = re.compile(r"\x1b(?:\[[0-9;:?]{0,40})?\Z")


def logs(parser: Parser, words: Sequence[str]) -> Exit:
    parser.add_argument("job", type=identifier, metavar="JOB")
    parser.add_waiting(follow=True)
    parser.add_argument("--offset", type=count, default=0, metavar="BYTES", help="begin this far into the log")
    options = parser.read(words)
    portal = Portal.current()
    portal.get(f"jobs/{options.job}")  # a wrong address is no outage to wait out
    if options.follow:
        return follow(waiting.Watch(portal, options.timeout), options.job, options.offset, options.json)
    log = _Log(portal, options.job, options.offset, _json_piece if options.json else None)
    if options.json:
        print(f'{{"id": {options.job}, "log": "', end="")
    patiently(log.print_more)
    log.finish()
    if options.json:
        print(f'", "offset": {log.offset}}}', flush=True)
    return Exit.OK


def follow(watch: waiting.Watch, job_id: int, offset: int, as_json: bool) -> Exit:
    def json_line(text: str) -> None:
        screen.json_line({"id": job_id, "log": text, "offset": log.offset})

    log = _Log(watch.portal, job_id, offset, json_line if as_json else None)
    said = ""
    try:
        for _ in watch.ticks():
            # The state first: a job that was at rest by then has its whole log here.
            job = watch.ask(lambda: watch.portal.get(f"jobs/{job_id}"))
            watch.ask(log.print_more)
            if waiting.is_at_rest(job):
                break
            if said != (said := wording.headline(job)):
                log.end_line()
                screen.tell(said)
    finally:
        log.end_line()
    log.finish()
    if as_json:
        screen.json_line({"id": job_id, "job": job})
    return waiting.tell_ending(job)


class _Log:
    """Without `write`, a file or a pipe gets the bytes as they are."""

    def __init__(self, portal: Portal, job_id: int, offset: int, write: Callable[[str], None] | None) -> None:
        self._portal = portal
        self._job_id = job_id
        self._received = offset
        self._terminal = _Terminal() if write is None and sys.stdout.isatty() else None
        self._write = self._terminal.write if self._terminal else write
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    @property
    def offset(self) -> int:
        """Where the text so far ends, which is before any half of a character."""
        return self._received - len(self._decoder.getstate()[0])

    def print_more(self) -> None:
        for chunk in self._portal.stream(f"jobs/{self._job_id}/log?offset={self._received}"):
            self._received += len(chunk)
            if self._write is None:
                sys.stdout.buffer.write(chunk)
            elif text := self._decoder.decode(chunk):
                self._write(text)
            sys.stdout.flush()

    def end_line(self) -> None:
        if self._terminal:
            self._terminal.end_line()

    def finish(self) -> None:
        if self._write and (text := self._decoder.decode(b"", final=True)):
            self._write(text)
        self.end_line()


class _Terminal:
    def __init__(self) -> None:
        self._held = ""
        self._in_line = False

    def write(self, text: str) -> None:
        text = self._held + text
        end = found.start() if (found := _UNFINISHED.search(text)) else len(text)
        text, self._held = _CURSOR_HIDING.sub("", text[:end]), text[end:]
        if text:
            sys.stdout.write(_HARMFUL.sub(lambda found: screen.plain(found[0]), text))
            self._in_line = not text.endswith("\n")

    def end_line(self) -> None:
        """So that a remark does not wipe a line of the log, or take its colour."""
        print("\x1b[0m" + "\n" * self._in_line, end="", flush=True)
        self._in_line = False


def _json_piece(text: str) -> None:
    """Of one long string, so that a log of any size needs no memory."""
    sys.stdout.write(json.dumps(text)[1:-1])
