"""Wait for a job or a sweep to come to rest, however long the portal is away meanwhile."""

import math
import time
from collections.abc import Callable, Collection, Iterable, Iterator

from gpuportal.cli.client import bars, screen, wording
from gpuportal.cli.client.exits import Exit, Failure, Outage
from gpuportal.cli.client.portal import SILENCE_SECONDS, Json, Portal, Result, patiently

POLL_SECONDS = 1.0
# Nothing more happens in these without a person. The worst comes first. A state that is unknown here is under way.
AT_REST = {
    "failed": Exit.FAILED,
    "cancelled": Exit.CANCELLED,
    "held": Exit.HELD,
    "paused": Exit.PAUSED,
    "succeeded": Exit.OK,
}


class Watch:
    def __init__(self, portal: Portal, timeout: float | None) -> None:
        self.portal = portal
        self._timeout = timeout
        self._deadline = time.monotonic() + (timeout or math.inf)

    def ticks(self) -> Iterator[None]:
        pause = 0.1
        while True:
            yield
            if self._left() <= 0:
                raise Failure(Exit.TIMEOUT, f"Stopped waiting after {self._timeout:g} s. Nothing was cancelled.")
            time.sleep(max(0, min(pause, self._left())))
            pause = min(2 * pause, POLL_SECONDS)

    def ask(self, question: Callable[[], Result]) -> Result:
        self.portal.silence_seconds = min(SILENCE_SECONDS, max(self._left(), 2))
        try:
            return patiently(question, self._left())
        except Outage as outage:
            raise Failure(Exit.TIMEOUT, f"Stopped waiting after {self._timeout:g} s. {outage}") from None

    def job(self, job_id: int) -> Json:
        said = ""
        with bars.Bar() as bar:
            for _ in self.ticks():
                job: Json = self.ask(lambda: self.portal.get(f"jobs/{job_id}"))
                if is_at_rest(job):
                    break
                if said != (said := wording.headline(job)):
                    screen.tell(said)
                bar.draw(f"Job {job_id}", _share(job), wording.progress(job) or wording.state(job))
        return job

    def sweep(self, sweep_id: int, until: Collection[str] = tuple(AT_REST)) -> Json:
        with bars.Bar() as bar:
            for _ in self.ticks():
                sweep: Json = self.ask(lambda: self.portal.get(f"sweeps/{sweep_id}"))
                done = sum(count for state, count in sweep["states"].items() if state in until)
                if done == (whole := sum(sweep["states"].values())):
                    break
                if "held" in until and wording.is_blocked(sweep) and done + sweep["states"]["waiting"] == whole:
                    break
                bar.draw(f"Sweep {sweep_id}", done / whole, wording.tally(sweep))
        return sweep

    def _left(self) -> float:
        return self._deadline - time.monotonic()


def is_at_rest(job: Json) -> bool:
    return wording.state(job) in AT_REST


def states_of(sweep: Json) -> list[str]:
    return [state for state, count in sweep["states"].items() if count]


def outcome(states: Iterable[str]) -> Exit:
    """That of the worst."""
    seen = set(states)
    return next((code for state, code in AT_REST.items() if state in seen), Exit.OK)


def tell_ending(job: Json) -> Exit:
    screen.tell(wording.headline(job))
    if job["findings"] and job["state"] in ("failed", "held"):
        screen.tell(wording.findings(job))
    return outcome([job["state"]])


def _share(job: Json) -> float | None:
    steps = (job["step"] or 0) / job["steps"] if job["steps"] else None
    if job["epoch"] and job["epochs"]:
        return float((job["epoch"] - 1 + (steps or 0)) / job["epochs"])
    return None if job["epoch"] else steps
