"""200 open job pages, beside one.

20 real jobs run on the practice Slurm. Each prints a line every second, and ends an epoch with two metrics every five.
It saves a checkpoint every 30 s. 40 members of a group have five pages open each, so a job has ten: its owner's and
nine of others. A page is simulated by the requests that its scripts make: the page, then a poll one second after each
answer, or later if the answer asks for that, and a fetch of whatever a poll announced and did not bring. Once all pages
are open, every request in 30 s counts, from when it was due, and so does one that is still unanswered.

The worker reaches the login node through a relay, which counts the bytes both ways for the same 30 s. The jobs and the
schedulers' answers vary a little, so 5% more still holds. Server, worker, clusters, jobs and pages share one machine.
"""

import asyncio
import contextlib
import html
import itertools
import json
import re
import statistics
import time
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlencode

from benchmarks.targets import serving
from benchmarks.targets.row import Row, p95
from tests.stack.harness import Api, Portal

PAGES, PEOPLE, JOBS = 200, 40, 20
SECONDS, OPENING_SECONDS = 30, 30
TARGET_SECONDS, LEEWAY = 0.25, 1.05
SCRIPT = """
import time
from gpuportal import epochs
state = {}
for epoch in epochs(1, 1000, state=state):
    state["epoch"] = epoch
    for _ in range(4):
        print("Still reading the data.", flush=True)
        time.sleep(1)
    print(f"Epoch {epoch}/999 loss: {1 / epoch:.4f} accuracy: {1 - 0.5 / epoch:.4f}", flush=True)
    time.sleep(1)
"""
_ROUTES = {"logSize": "log/view", "points": "charts", "readings": "telemetry"}
_POLLER = re.compile(r'data-log-size="(\d+)" data-points="(\d+)" data-readings="(\d+)"\s+hx-get="([^"]+)"')


@dataclass(frozen=True)
class _Watched:
    seconds: list[float]  # of each request
    gaps: list[float]  # between a page's refreshes
    relayed: int  # bytes

    def __str__(self) -> str:
        gaps = f"{statistics.mean(self.gaps):.1f} s (p95 {p95(self.gaps):.1f})"
        return f"p95 {serving.milliseconds(p95(self.seconds))}, refreshed every {gaps}"


@dataclass
class _Relay:
    port: int
    count: int = 0

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.port)
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))

    async def _copy(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(ConnectionError), contextlib.closing(writer):
            while data := await reader.read(1 << 16):
                self.count += len(data)
                writer.write(data)
                await writer.drain()


@dataclass
class _Page:
    """As portal/static/js/job.js, on a connection of its own."""

    port: int
    cookie: str
    job: int
    seconds: list[float] = field(default_factory=list)
    polls: list[float] = field(default_factory=list)  # the times of their answers
    pause: int = 1
    offset: int = 0
    waiting_since: float | None = None
    _streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def watch(self, delay: float) -> None:
        await asyncio.sleep(delay)
        shown, url = dict.fromkeys(_ROUTES, "0"), ""
        text = await self._get(f"/jobs/{self.job}")
        while True:
            due = time.perf_counter() + self.pause
            if text:
                poller = _POLLER.search(text)
                assert poller, f"Job {self.job} has ended."
                url = html.unescape(poller[4])
                for measure, wanted in zip(_ROUTES, poller.groups(), strict=False):
                    if wanted != shown[measure]:
                        await self._catch_up(measure, text)
                        shown[measure] = wanted
            await asyncio.sleep(due - time.perf_counter())
            text = await self._get(f"{url}&{urlencode({**shown, 'offset': self.offset})}", due)
            self.polls.append(time.perf_counter())

    async def _catch_up(self, measure: str, text: str) -> None:
        brought = re.search(f'id="news-{measure}"[^>]*>([^<]*)', text)
        query = f"?offset={self.offset}" if measure == "logSize" else ""
        answer = brought[1] if brought else await self._get(f"/jobs/{self.job}/{_ROUTES[measure]}{query}")
        if measure == "logSize":
            self.offset = json.loads(answer)["offset"]

    async def _get(self, path: str, due: float | None = None) -> str:
        began, polling = due or time.perf_counter(), "HX-Request: true\r\n" if due else ""
        self.waiting_since = began
        while True:
            is_new = self._streams is None
            reader, writer = self._streams = self._streams or await asyncio.open_connection("127.0.0.1", self.port)
            writer.write(f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nCookie: {self.cookie}\r\n{polling}\r\n".encode())
            try:
                head = (await reader.readuntil(b"\r\n\r\n")).decode()
                break
            except (asyncio.IncompleteReadError, ConnectionError):  # a browser, too, tries again if one was idle
                self.close()
                if is_new:
                    raise
        assert head.split()[1] in ("200", "204"), f"{path}: {head}"
        if due:
            self.pause = int(asked[1]) if (asked := re.search(r"Retry-After: (\d+)", head)) else 1
        length = re.search(r"Content-Length: (\d+)", head)
        body = await reader.readexactly(int(length[1]) if length else 0)
        self.seconds.append(time.perf_counter() - began)
        self.waiting_since = None
        return body.decode()

    def close(self) -> None:
        if self._streams:
            self._streams[1].close()
            self._streams = None


def measure(folder: Path) -> list[Row]:
    with serving.portal_in(folder) as portal:
        alone, crowded = asyncio.run(_measure(portal.start()))
    least, most = alone.relayed, crowded.relayed
    return [
        Row(
            f"{PAGES} open pages of {JOBS} running jobs",
            str(crowded),
            f"one page: {alone}",
            f"p95 {serving.milliseconds(TARGET_SECONDS)}",
            p95(crowded.seconds) <= TARGET_SECONDS,
        ),
        Row(
            f"Cluster traffic with {PAGES} open pages",
            f"{most / SECONDS / 1000:.1f} kB/s",
            f"one page: {least / SECONDS / 1000:.1f} kB/s",
            "no more than with one",
            0 < most <= LEEWAY * least,
        ),
    ]


async def _measure(portal: Portal) -> list[_Watched]:
    relay = _Relay(json.loads((portal.home / "practice" / "ports.json").read_text())["ssh"])
    server = await asyncio.start_server(relay.serve, "127.0.0.1", 0)
    made = await asyncio.to_thread(serving.inside, portal, "make_lab", PEOPLE, server.sockets[0].getsockname()[1])
    people = made["headers"]
    jobs = await asyncio.to_thread(_start_jobs, portal.url, [each["Authorization"].split()[1] for each in people])
    found = []
    await asyncio.sleep(SECONDS)  # so that both counts take in a checkpoint of every job
    for count in (1, PAGES):
        pages = [_Page(portal.port, people[n % PEOPLE]["Cookie"], jobs[(n + n // PEOPLE) % JOBS]) for n in range(count)]
        found.append(await _watch(pages, relay, OPENING_SECONDS * count / PAGES))
    server.close()
    return found


def _start_jobs(url: str, tokens: list[str]) -> list[int]:
    owners = [Api(url, token) for token in tokens[:JOBS]]
    fields = {"gpus": 0, "cpus": 1, "memory_mb": 512, "group": "lab", "checkpoint_epochs": 6}
    jobs = [api.submit("practice-slurm", SCRIPT, **fields) for api in owners]
    for api, job in zip(owners, jobs, strict=True):
        api.wait(job, lambda shape: shape["state"] == "running" and shape["epoch"], 300)
    return jobs


async def _watch(pages: list[_Page], relay: _Relay, opening: float) -> _Watched:
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(page.watch(opening * n / len(pages))) for n, page in enumerate(pages)]
        await asyncio.sleep(opening + 3)
        relay.count, offsets = 0, [page.offset for page in pages]
        for page in pages:
            page.seconds.clear()
            del page.polls[:-1]
        await asyncio.sleep(SECONDS)
        for task, page in zip(tasks, pages, strict=True):
            if page.waiting_since:
                page.seconds.append(time.perf_counter() - page.waiting_since)
            task.cancel()
            page.close()
    assert any(page.offset > before for page, before in zip(pages, offsets, strict=True)), "No page saw its log grow."
    gaps = [later - earlier for page in pages for earlier, later in itertools.pairwise(page.polls)]
    return _Watched([seconds for page in pages for seconds in page.seconds], gaps, relay.count)
