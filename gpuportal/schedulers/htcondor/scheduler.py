"""HTCondor's commands."""

import re
import shlex
from collections.abc import Sequence

from gpuportal.schedulers import receipts
from gpuportal.schedulers.base import JOBS_PER_COMMAND, Listing, Scheduler, batches
from gpuportal.schedulers.errors import Unreachable
from gpuportal.schedulers.flags import TOKEN_ATTRIBUTE
from gpuportal.schedulers.htcondor import slots, states, submit_file
from gpuportal.schedulers.values import Handle, Phase, PoolQuery, PoolUsage, Request, Status

HISTORY_SCAN_LIMIT = 20_000  # a busy site's history is too long to read in one call

_AS_JSON = f"-json -attributes {','.join(states.ATTRIBUTES)}"
_NO_HISTORY = re.compile(r"HISTORY is (unset|not defined)")


class HTCondor(Scheduler):
    submit_name = "job.sub"
    access = "chirp"

    _submit_command = f"condor_submit -terse {submit_name}"
    _evidence = ("receipt", submit_file.EVENT_LOG)
    _doubtful = re.compile(r"(?i)can't find address|failed to connect|communication error|timed? ?out|CEDAR|SECMAN")

    def usage(self, pools: Sequence[PoolQuery]) -> list[PoolUsage]:
        reply = self._run(slots.command(pools))
        if reply.code != 0:
            raise self._failure("HTCondor did not list its slots", reply)
        return slots.parse(reply.text, pools)

    @classmethod
    def _render(cls, request: Request) -> str:
        return submit_file.render(request)

    def _read_id(self, receipt: str) -> str | None:
        return states.parse_id(receipt)

    def _queue(self) -> Listing:
        reply = self._run(f"condor_q {_AS_JSON} -constraint '{TOKEN_ATTRIBUTE} =!= undefined'")
        if reply.code != 0:
            raise Unreachable(f"HTCondor did not list its queue: {reply.complaint}")
        return states.parse_queue(reply.text)

    def _records(self, handles: Sequence[Handle]) -> Listing:
        logs = [f"{handle.folder}/{receipts.folder(handle)}/{submit_file.EVENT_LOG}" for handle in handles]
        ended = {
            (handle.token, handle.id): status
            for handle, events in zip(handles, self._tails(logs), strict=True)
            if (status := states.parse_ending(events, handle.id))
        }
        untold = [handle for handle in handles if (handle.token, handle.id) not in ended]
        if not untold:
            return ended
        try:
            return self._history([handle.token for handle in untold]) | ended
        except Unreachable as error:
            return ended | {(handle.token, handle.id): Status(Phase.UNKNOWN, reason=str(error)) for handle in untold}

    def _history(self, tokens: Sequence[str]) -> Listing:
        limits = f"-match {len(tokens)} -scanlimit {HISTORY_SCAN_LIMIT}"
        reply = self._run(f"condor_history {_AS_JSON} {limits} -constraint {_any_of(tokens)}")
        if reply.code == 0:
            return states.parse_history(reply.text)
        if _NO_HISTORY.search(reply.complaint):
            return {}
        raise Unreachable(f"HTCondor did not list its history: {reply.complaint}")

    def _cancel(self, handles: Sequence[Handle]) -> None:
        for batch in batches(handles, JOBS_PER_COMMAND):
            reply = self._run(f"condor_rm -constraint {_any_of([handle.token for handle in batch])}")
            if reply.code == 0:
                continue
            # It fails alike when the jobs have left already and when the schedd is down. The queue tells which.
            staying = {key for key, status in self._queue().items() if status.phase is not Phase.UNKNOWN}
            if any((handle.token, handle.id) in staying for handle in batch):
                raise self._failure("HTCondor did not remove the job", reply)

    def _interrupt(self, handle: Handle, hard: bool) -> None:
        reply = self._run(f"condor_vacate_job {'-fast' if hard else ''} {handle.id}.0")
        if reply.code != 0:
            raise self._failure("HTCondor did not evict the job", reply)


def _any_of(tokens: Sequence[str]) -> str:
    return shlex.quote(f'stringListMember({TOKEN_ATTRIBUTE} ?: "", "{",".join(tokens)}")')
