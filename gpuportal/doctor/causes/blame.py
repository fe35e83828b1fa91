"""Decide which of the things that a log said ended the job."""

import re

from gpuportal.doctor.causes.ledger import ENOUGH, OFTEN_CAUGHT, Ledger, Sighting
from gpuportal.doctor.causes.rule import Role
from gpuportal.doctor.causes.rules import BY_NAME, RULES
from gpuportal.doctor.causes.voice import BAR, STEP, Voice, is_exception

KILLED, TERMINATED = 137, 143
LAST_WORDS_LINES, LAST_LINES, EPILOGUE_LINES, MESSAGE_LINES = 4, 12, 60, 300
STRAGGLING = 2 * STEP  # what other ranks and closing bars still print after a crash

_VERDICTS = (
    *("host-oom", "disk-full", "crlf-script", "env-activation", "invalid-account", "invalid-partition", "qos-limit"),
    *("missing-input", "time-limit", "missing-output", "preempted"),
)
_CRASHES = ("gpu-oom", "host-oom", "shared-memory", "disk-full", "gpu-hardware")
_ALL = frozenset(rule.cause for rule in RULES)  # with "", a bug in the script
_OWN_BUG = re.compile(r"\b(?:Name|Type|Attribute|Key|Index|Value|UnboundLocal|ZeroDivision|Syntax|Assertion)Error")

# What may only be the consequence of an earlier error.
_FOLLOWS = {
    "missing-output": _ALL,
    "missing-input": _ALL - {""},
    "missing-module": {
        "no-internet",
        "disk-full",
        "glibc-too-old",
        "keras-version",
        "gpu-arch-unsupported",
        "cuda-mismatch",
    },
    "cuda-mismatch": {"glibc-too-old", "gpu-hardware", "gpu-arch-unsupported"},
    "corrupt-checkpoint": {*_CRASHES, "no-internet"},
    "disk-full": {"shared-memory"},
    "gpu-busy": {"gpu-hardware"},
    "gpu-oom": {"gpu-hardware"},
}
_AFTER_SETUP = ("missing-module", "missing-input", "missing-output", "cuda-mismatch", "glibc-too-old", "keras-version")


class Blame:
    def __init__(self, ledger: Ledger, exit_code: int | None) -> None:
        self._ledger = ledger
        self._exit_code = exit_code
        self._has_failed = exit_code not in (None, 0, KILLED, TERMINATED)  # by itself
        self._seen = [seen for seen in ledger.sightings() if seen.at > ledger.mark("restart")]
        self._errors = [seen for seen in self._seen if self._is_error(seen)]

    def causes(self) -> list[Sighting]:
        """The root cause, and then the scheduler's verdict if that is only its consequence."""
        verdict = self._verdict()
        if verdict is None:
            error = self._error()
            return [error] if error and error.rule.cause else []
        error = self._before(verdict)
        return [seen for seen in (error, verdict) if seen and seen.rule.cause]

    def _is_error(self, seen: Sighting) -> bool:
        if seen.rule.role is Role.STOP:
            return True
        if seen.rule.role not in (Role.ERROR, Role.GUESS) or seen.voice is Voice.WARNED:
            return False
        if seen.voice is Voice.RAISED or seen.rule.role is Role.GUESS:
            return True
        # What is not worded as an error counts as a later line of an exception's message, or as the last words.
        raised = [each for each in self._seen if is_exception(each.evidence) and each.progress == seen.progress]
        if any(0 < seen.at - each.at <= MESSAGE_LINES for each in raised):
            return True
        lines = LAST_WORDS_LINES if seen.rule.cause in OFTEN_CAUGHT else EPILOGUE_LINES
        return self._has_failed and self._lines_after(seen) <= lines and not self._since(seen)

    def _lines_after(self, seen: Sighting) -> int:
        return self._ledger.lines - seen.at

    def _since(self, seen: Sighting) -> int:
        return self._ledger.progress - seen.progress

    def _recovered(self, seen: Sighting, until: Sighting | None = None) -> bool:
        return seen.at < self._ledger.mark("recovery") < (until.at if until else self._ledger.lines + 1)

    def _leads_to(self, earlier: Sighting, later: Sighting, progress: int = 0) -> bool:
        went_on = later.progress - earlier.progress > progress or self._recovered(earlier, later)
        return earlier.at < later.at and not went_on

    def _verdict(self) -> Sighting | None:
        verdicts = [seen for seen in self._seen if seen.rule.role in (Role.VERDICT, Role.REASON)]
        if not verdicts or self._is_history(last := verdicts[-1]):
            return None
        named = [seen for seen in verdicts if seen.rule.cause and (seen is last or self._leads_to(seen, last, 2 * BAR))]
        # HTCondor logs an eviction on the way to every hold or removal.
        held = max((seen.at for seen in verdicts if seen.rule.name == "hold"), default=0)
        named = [seen for seen in named if seen.rule.cause != "preempted" or seen.at > held]
        # A hold's text says more than its code.
        return min(
            named,
            key=lambda seen: (seen.rule.role is Role.REASON, _VERDICTS.index(seen.rule.cause), seen.at),
            default=last,
        )

    def _is_history(self, verdict: Sighting) -> bool:
        """The job was started again."""
        for error in self._errors:
            if error.at > verdict.at:
                is_aftermath = error.rule.role is Role.GUESS or error.rule.cause in (
                    "",
                    "nccl-timeout",
                    "missing-output",
                )
                signalled = self._exit_code in (KILLED, TERMINATED) and not self._recovered(verdict, error)
                if not (is_aftermath and (signalled or self._leads_to(verdict, error, 2 * BAR))):
                    return True
        progress, resumed = self._since(verdict), self._recovered(verdict)
        if self._exit_code:
            return resumed and progress >= STEP  # a script may train on between the warning and the kill
        return resumed or progress >= (STEP if self._exit_code is None else BAR)

    def _before(self, verdict: Sighting) -> Sighting | None:
        """The error after which the job hung until its time was up, or lacked its output."""
        error = self._root(self._errors[-1]) if self._errors else None
        if verdict.rule.cause == "missing-output":
            error = self._setup(error) or error
        if error is None or error.rule.cause == verdict.rule.cause or not self._leads_to(error, verdict, 2 * BAR):
            return None
        hung = error.rule.cause in (*_CRASHES, "nccl-timeout") and error.voice is Voice.RAISED
        return (
            error
            if verdict.rule.cause == "missing-output" or (hung and verdict.rule.cause in ("time-limit", ""))
            else None
        )

    def _error(self) -> Sighting | None:
        last = self._errors[-1] if self._errors and self._stands(self._errors[-1]) else None
        if self._exit_code == 0:
            return last if last and last.rule.role is Role.STOP else None
        if self._exit_code == KILLED and (last is None or last.rule.cause in ("missing-module", "missing-input")):
            evidence = f"Exit code {KILLED}: killed by signal 9."
            return Sighting(BY_NAME["killed"], Voice.SAID, self._ledger.lines, self._ledger.progress, evidence=evidence)
        root = self._root(last) if last else None
        return self._setup(root) or root

    def _stands(self, error: Sighting) -> bool:
        """Nothing shows that the script got over it."""
        progress = self._since(error)
        if error.rule.role is Role.STOP:
            return progress <= STRAGGLING  # Keras still prints the epoch's result
        echoed = any(seen.rule.role is Role.ECHO and seen.at > error.at for seen in self._seen)
        if self._has_failed:
            return progress < (STEP if self._recovered(error) else ENOUGH if echoed else STRAGGLING + 1)
        if progress > BAR or self._recovered(error):
            return False
        if self._exit_code or echoed or error.rule.firm or error.rule.role is Role.GUESS:
            return True
        # The job may still be running, and a script that goes on printing has caught the error.
        return self._lines_after(error) <= (1 if error.rule.cause in OFTEN_CAUGHT else LAST_LINES)

    def _root(self, error: Sighting) -> Sighting:
        for cause in error.rule.because:
            if hint := self._hint(cause, error):
                return hint
        for earlier in reversed(self._errors):
            if self._leads_to(earlier, error, STRAGGLING) and _may_follow(error, earlier):
                return self._root(earlier)
        return error

    def _hint(self, cause: str, error: Sighting) -> Sighting | None:
        hints = [seen for seen in self._seen if seen.rule.cause == cause and seen.rule is not error.rule]
        hints = [hint for hint in hints if hint.rule.name != "dynamic-library"]  # any import of TensorFlow may say it
        return next((hint for hint in reversed(hints) if abs(error.progress - hint.progress) <= STEP), None)

    def _setup(self, error: Sighting | None) -> Sighting | None:
        """A complaint of the shell, if the script then never got going, or failed as one does in the wrong place."""
        complaints = [seen for seen in self._seen if seen.rule.role is Role.SETUP and not self._since(seen)]
        if not complaints:
            return None
        first = min(complaints, key=lambda seen: (seen.rule.cause != "crlf-script", seen.at))
        if first.rule.cause == "env-activation":  # of a packed environment that never arrived
            lacking = [
                seen for seen in self._errors if seen.rule.cause in ("missing-input", "no-internet", "disk-full")
            ]
            first = next((seen for seen in lacking if self._leads_to(seen, first)), first)
        if error is None:
            return first if self._lines_after(complaints[-1]) <= (EPILOGUE_LINES if self._has_failed else 1) else None
        if error.at < first.at:
            return error if error.rule.cause else first
        if error.rule.cause == "missing-input" and first.rule.cause != "crlf-script":
            return None
        return first if error.rule.cause in _AFTER_SETUP or error.rule.name == "old-python" else None


def _may_follow(error: Sighting, earlier: Sighting) -> bool:
    name, cause = error.rule.name, earlier.rule.cause
    if error.rule.cause == "nccl-timeout" or name == "vague-nccl":
        # A shell's complaint does not end a rank.
        return cause != error.rule.cause and (cause not in OFTEN_CAUGHT or is_exception(earlier.evidence))
    if earlier.rule.name == "wrapper":  # it only announces the message below it
        return False
    if error.rule.role is Role.GUESS:
        # A rank that is killed makes the others time out, and torchrun names it only afterwards.
        fatal = (*_CRASHES, "") if name == "killed-rank" else (*_CRASHES, "", "nccl-timeout")
        return cause in fatal and earlier.rule.role is not Role.GUESS
    if name in ("crash", "failed-write", "launch-failure", "vague-gpu"):
        return cause in _CRASHES or (name == "crash" and cause == "nccl-timeout")
    if not error.rule.cause:
        # A library often prints the reason, and then raises something that only says that it failed.
        is_told = cause not in ("", *OFTEN_CAUGHT) and error.at - earlier.at <= EPILOGUE_LINES
        has_traceback = error.at - earlier.at > 1 or not is_exception(earlier.evidence)
        return earlier.rule.role is Role.STOP or (is_told and not (has_traceback and _OWN_BUG.search(error.evidence)))
    if error.rule.cause == "missing-input" and not cause:
        return not is_exception(error.evidence)  # a later command of the job script
    if error.rule.cause == "missing-module" and earlier.rule.name == "package":
        return True
    return cause != error.rule.cause and cause in _FOLLOWS.get(error.rule.cause, ())
