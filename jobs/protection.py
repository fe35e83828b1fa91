"""What an eviction would do to a job: the runner's word, or until it has spoken, the best that is known."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from django.conf import settings
from django.utils import timezone

from gpuportal.runner import protection
from gpuportal.runner.protection import EXACT, INEXACT, NONE, OWN, UNKNOWN, Protection
from jobs import units
from jobs.models import Job
from jobs.states import State

RUNNER, FORECAST, CHECKPOINTS, SILENCE = "runner", "forecast", "checkpoints", "silence"

_RESUMES = "After an eviction it goes on from its last checkpoint."
_SAVED = {
    protection.KERAS: "its Keras fit",
    protection.LOOP: "its training loop",
    protection.NAMED: "the state that it names in gpuportal.epochs",
    protection.LIGHTNING: "its Lightning trainer",
    protection.TRAINER: "its Hugging Face Trainer",
    "": "its training",
}
_HEADLINES = {
    EXACT: ("Protected", "Expected to be protected"),
    INEXACT: ("Resumes, but not to the same bits", "Expected to resume, but not to the same bits"),
    NONE: ("Unprotected", "Expected to be unprotected"),
    UNKNOWN: ("Checkpointed", "Protection is not known yet"),
}


@dataclass(frozen=True)
class Verdict:
    protection: Protection
    source: str
    has_saved: bool = False

    @property
    def is_unprotected(self) -> bool:
        return self.protection.level == NONE

    @property
    def loss(self) -> str:
        """What becomes of it after an interruption, if it is unprotected."""
        return "loses all since its last checkpoint" if self.has_saved else "starts over"

    @property
    def headline(self) -> str:
        if self.source == SILENCE:
            return "Unprotected so far"
        if self._is_own:
            return "Expected to protect itself" if self.source == FORECAST else "Protects itself"
        return _HEADLINES[self.protection.level][self.source == FORECAST]

    @property
    def meaning(self) -> str:
        level = self.protection.level
        if self.is_unprotected:
            return f"After an eviction or a pause it {self.loss}."
        if self._is_own:
            return "The script saves and resumes by itself."
        if level == UNKNOWN:
            return "The job's page tells once training begins." if self.source == FORECAST else _RESUMES
        same = ", and a resume restores it bit for bit" if level == EXACT else ""
        return f"The runner saves {_SAVED[self.protection.method]}{same}."

    @property
    def tone(self) -> str:
        """The class of its note."""
        if self.is_unprotected:
            return "error" if self.source == RUNNER else "warning"
        if self._is_own:
            return ""
        if self.protection.level == INEXACT:
            return "warning"
        return "success" if self.source == RUNNER else ""

    @property
    def _is_own(self) -> bool:
        return self.protection.method == OWN and not self.is_unprotected

    def __str__(self) -> str:
        place = f" ({self.protection.place})" if self.protection.place else ""
        return f"{self.headline}{place}. {self.protection.reason or self.meaning}"


def read(fields: Mapping[str, Any]) -> Protection | None:
    """From a journal, a row or a forecast. All of them quote the user's script, so every text is bounded."""
    level, method, lines = fields.get("level"), fields.get("method"), fields.get("advice")
    if level not in (EXACT, INEXACT, NONE, UNKNOWN):
        return None
    # A line of code that was cut or mended would be copied as if it were right.
    advice = tuple(lines) if isinstance(lines, list) and len(lines) == 2 else ()
    if any(not line or _line(line, 2000) != line for line in advice):
        advice = protection.advice()
    method = method if method in (*_SAVED, OWN) else ""
    return Protection(level, method, _line(fields.get("reason"), 2000), _line(fields.get("place"), 300), advice)


def _line(value: object, longest: int) -> str:
    return "".join(sign if sign.isprintable() else " " for sign in value[:longest]) if isinstance(value, str) else ""


def of(job: Job) -> Verdict | None:
    reported, forecast = read(job.protection), read(job.forecast)
    # The runner finds no training to follow in a script that saves itself, and learns better only at its exit 85.
    if job.saves == Job.Saves.FILES and (reported is None or reported.level == NONE):
        return Verdict(Protection(INEXACT, OWN), CHECKPOINTS)
    if reported:
        return Verdict(reported, RUNNER, has_saved=bool(job.saves))
    if job.saves:
        return Verdict(Protection(UNKNOWN), CHECKPOINTS)
    if _is_silent(job):
        return Verdict(_silence(forecast), SILENCE)
    return Verdict(forecast, FORECAST) if forecast and not job.is_finished else None


def _is_silent(job: Job) -> bool:
    if job.state != State.RUNNING or job.silent_since is None or job.account.problem:
        return False
    return bool((timezone.now() - job.silent_since).total_seconds() >= settings.SILENT_SECONDS)


def _silence(forecast: Protection | None) -> Protection:
    waited = units.duration(settings.SILENT_SECONDS)
    reason = f"It has run for over {waited}, and the runner has seen no training that it can follow so far."
    if forecast and forecast.level == NONE:
        return replace(forecast, reason=f"{reason} {forecast.reason}", advice=forecast.advice or protection.advice())
    return Protection(NONE, reason=reason, advice=(forecast and forecast.advice) or protection.advice())
