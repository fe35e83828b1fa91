"""HTCondor's commands."""

import contextlib
import dataclasses
import random
import re
import shlex
import time
from collections.abc import Collection, Mapping, Sequence

from gpuportal.schedulers.base import JOBS_PER_COMMAND, Listing, Scheduler, batches, refusal
from gpuportal.schedulers.census import Census, OwnJob
from gpuportal.schedulers.errors import ClusterError, Unreachable
from gpuportal.schedulers.exchange import Reply
from gpuportal.schedulers.flags import TOKEN_ATTRIBUTE
from gpuportal.schedulers.htcondor import (
    allocations,
    counting,
    feed,
    setbacks,
    slots,
    spool,
    states,
    submit_file,
    survey,
)
from gpuportal.schedulers.offers import Offers, names
from gpuportal.schedulers.prospects import Setback, Survey
from gpuportal.schedulers.values import Allocation, Handle, Phase, PoolQuery, PoolUsage, Request, Status

HISTORY_SCAN_LIMIT = 20_000  # a busy site's history is too long to read in one call
MOST_RETURNS = 3  # starts that a withdrawn job gets to return its files, before they are given up
CANCEL_SECONDS = 15  # for which a cancel waits for a job without chirp to save
CANCEL_POLL_SECONDS = 0.5
LOGS_PER_CALL = 200
FEW_JOBS = 10  # of more, those that have never started are sorted out in one go, to spare a script for each
FEED_SECONDS = 20  # after which a call to `collect` reads no more feeds

_AS_JSON = f"-json -attributes {','.join(states.ATTRIBUTES)}"
_NO_HISTORY = re.compile(r"HISTORY is (unset|not defined)")


class HTCondor(Scheduler):
    name = "htcondor"
    submit_name = "job.sub"
    access = "chirp"

    _submit_commands = (f"condor_submit -terse {submit_name}",)
    _evidence = ("receipt", submit_file.EVENT_LOG)
    _doubtful = re.compile(r"(?i)can't find address|failed to connect|communication error|timed? ?out|CEDAR|SECMAN")

    def usage(self, pools: Sequence[PoolQuery]) -> list[PoolUsage]:
        reply = self._run(slots.command(pools))
        if reply.code != 0:
            raise self._failure("HTCondor did not list its slots", reply)
        return slots.parse(reply.text, pools)

    def census(self, pools: Sequence[PoolQuery], own: Collection[OwnJob] = ()) -> Census:
        listed = self._run(counting.slots_command(pools))
        if listed.code != 0:
            raise self._failure("HTCondor did not list its slots", listed)
        jobs = self._run(counting.jobs_command(pools))
        if jobs.code != 0 and own:  # the portal's jobs would pass for other people's
            raise self._failure("HTCondor did not list its queue", jobs)
        return counting.parse(listed.text, jobs.text if jobs.code == 0 else None, pools, own)

    def offers(self) -> Offers:
        reply = self._run(slots.MODELS_COMMAND)
        if reply.code != 0:
            raise self._failure("HTCondor did not list its slots", reply)
        return Offers(gpu_models=names(set(re.split(r"[\n|]", reply.text)) - {"undefined", "error"}))

    @classmethod
    def _render(cls, request: Request) -> str:
        return submit_file.render(request)

    def _extra_files(self, request: Request) -> dict[str, bytes]:
        return submit_file.blank_outputs(request)

    def _read_id(self, receipt: str) -> str | None:
        return states.parse_id(receipt)

    def _queue(self) -> Listing:
        return states.parse_queue(self._ads())

    def _present(self, handles: Sequence[Handle]) -> Listing:
        """A job that keeps being thrown back is queued, though it has a slot for most of the time."""
        ads = self._ads()
        queue, tries = states.parse_queue(ads), states.parse_tries(ads)
        active = {key for key, status in queue.items() if status.phase in (Phase.QUEUED, Phase.RUNNING)}
        suspects = {key for key in active if tries[key] >= setbacks.IN_A_ROW}
        for handle, setback in self._setbacks([each for each in handles if (each.token, each.id) in suspects]).items():
            key = handle.token, handle.id
            queue[key] = dataclasses.replace(queue[key], phase=Phase.QUEUED, reason=setback.reason, node="")
        return queue

    def _setbacks(self, handles: Sequence[Handle]) -> dict[Handle, Setback]:
        found = {}
        for batch in batches(handles, LOGS_PER_CALL):
            for handle, reply in zip(batch, self._transport.run_each(list(map(setbacks.read, batch))), strict=True):
                if setback := setbacks.parse(reply.text, handle.id):
                    found[handle] = setback
        return found

    def _allocations(self, handles: Sequence[Handle]) -> dict[str, list[Allocation]]:
        replies = self._transport.run_each(list(map(allocations.read, handles)))
        return {handle.token: allocations.parse(reply.text) for handle, reply in zip(handles, replies, strict=True)}

    def _survey(self, requests: Mapping[Handle, Request]) -> Survey:
        thrown_back = self._setbacks(list(requests))
        kinds = {request.kind: request for handle, request in requests.items() if handle not in thrown_back}
        jobs, listed = "", None
        if kinds:
            reply = self._run(f"condor_q -long -constraint {_any_of([each.token for each in kinds.values()])}")
            if reply.code != 0:
                raise Unreachable(f"HTCondor did not list its queue: {reply.complaint}")
            jobs = reply.text
        if ads := survey.ads(jobs):
            reply = self._run(survey.slots_command(ads, only_gpus=all(each.gpus for each in kinds.values())))
            listed = reply.text if reply.code == 0 else None
        return survey.PoolSurvey(requests, jobs, listed, thrown_back)

    def _ads(self) -> str:
        reply = self._run(f"condor_q {_AS_JSON} -constraint '{TOKEN_ATTRIBUTE} =!= undefined'")
        if reply.code != 0:
            raise Unreachable(f"HTCondor did not list its queue: {reply.complaint}")
        return reply.text

    def _standings(self, handles: Sequence[Handle]) -> dict[Handle, states.Standing]:
        found = states.parse_standings(self._ads())
        return {handle: found[handle.token, handle.id] for handle in handles if (handle.token, handle.id) in found}

    def _records(self, handles: Sequence[Handle]) -> Listing:
        """A job has not ended until what it returned is in its place."""
        endings = self._endings(handles)
        statuses = {handle: endings.get((handle.token, handle.id)) for handle in handles}
        exited = [handle for handle, status in statuses.items() if status and status.exit_code is not None]
        scripts = [spool.returned(handle) for handle in exited]
        replies = self._transport.run_each(scripts, before=spool.FUNCTIONS) if scripts else []
        for handle, reply in zip(exited, replies, strict=True):
            if reply.code != 0:
                reason = f"Its files are not yet in the job folder: {reply.complaint}"
                endings[handle.token, handle.id] = Status(Phase.UNKNOWN, reason=reason)
        return endings

    def _endings(self, handles: Sequence[Handle]) -> Listing:
        logs = list(map(spool.event_log, handles))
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

    def _collect(self, handles: Sequence[Handle], watched: bool) -> None:
        if len(handles) > FEW_JOBS:
            unstarted = set(self._transport.run(spool.unstarted(handles)).text.splitlines())
            handles = [handle for handle in handles if spool.event_log(handle) not in unstarted]
        replies = self._bring(handles)
        if watched:
            self._follow(replies)
        _check_brought(replies)

    def _bring(self, handles: Sequence[Handle]) -> dict[Handle, Reply]:
        replies: list[Reply] = []
        for batch in batches(handles, JOBS_PER_COMMAND):
            scripts = [spool.saved(handle) for handle in batch]
            replies += self._transport.run_each(scripts, before=self._preamble + spool.FUNCTIONS)
        return dict(zip(handles, replies, strict=True))

    def _follow(self, brought: dict[Handle, Reply]) -> None:
        deadline = time.monotonic() + FEED_SECONDS
        executing = [handle for handle, reply in brought.items() if spool.EXECUTING in reply.text]
        # In a new order each time, so that starters which do not answer cannot starve the same jobs.
        for handle in random.sample(executing, len(executing)):
            additions = None
            for window in feed.WINDOWS:
                if additions is None and time.monotonic() < deadline:
                    text = self._run(feed.read(handle, window)).text
                    additions = feed.parse(text, before_checkpoint=brought[handle].code != spool.UNREADABLE)
            for addition in additions or ():
                reply = self._transport.upload(feed.write(handle, addition), [addition.data], len(addition.data))
                if reply.code != 0:
                    raise refusal(f"Could not write to the job folder {handle.folder}", reply)

    def _withdraw(self, handles: Sequence[Handle]) -> None:
        """One step for each job: hold it, bring its outbox once it has left its node, and only then remove it."""
        standings = self._standings(handles)
        # Marked first, so that neither a release nor a start that is just beginning can train.
        self._hold([handle for handle, job in standings.items() if job.active and job.withdrawals < 2])
        brought = self._bring([handle for handle, job in standings.items() if job.parked])
        done = []
        for handle, reply in brought.items():
            withdrawals = standings[handle].withdrawals
            if reply.code == spool.UNREADABLE and withdrawals <= MOST_RETURNS:
                self._have_returned(handle, max(withdrawals, 1) + 1)
            elif reply.code in (0, spool.UNREADABLE):
                done.append(handle)
            elif not withdrawals:
                self._hold([handle])
        self._remove(done)
        _check_brought(brought)

    def _hold(self, handles: Sequence[Handle]) -> None:
        for batch in batches(handles, JOBS_PER_COMMAND):
            jobs = f"-constraint {_any_of([handle.token for handle in batch])}"
            reply = self._run(f"""
                condor_qedit {jobs} {submit_file.WITHDRAWN_ATTRIBUTE} 1 >/dev/null
                condor_hold -reason 'Withdrawn through gpuportal' {jobs}
            """)
            # It also fails for jobs that were held, or ended, a moment ago.
            if reply.code != 0 and any(job.active for job in self._standings(batch).values()):
                raise self._failure("HTCondor did not hold the job", reply)

    def _have_returned(self, handle: Handle, withdrawals: int) -> None:
        """The launcher of a withdrawn job exits at once, and HTCondor then returns the outbox that it was sent."""
        job = f"-constraint {_any_of([handle.token])}"
        reply = self._run(f"""
            condor_qedit {job} {submit_file.WITHDRAWN_ATTRIBUTE} {withdrawals} && condor_release {job}
        """)
        if reply.code != 0:
            raise self._failure("HTCondor did not start the job to return its files", reply)

    def _cancel(self, handles: Sequence[Handle]) -> None:
        with contextlib.suppress(ClusterError):
            self._rescue(handles)
        self._remove(handles)

    def _rescue(self, handles: Sequence[Handle]) -> None:
        """condor_rm destroys the spool, and brings nothing back from a node."""
        brought = self._bring(handles)
        self._follow(brought)
        saving = [
            handle
            for handle, reply in brought.items()
            if spool.EXECUTING in reply.text and reply.code != spool.UNREADABLE
        ]
        if saving:
            self._hold(saving)
            deadline = time.monotonic() + CANCEL_SECONDS
            while time.monotonic() < deadline and any(job.on_node for job in self._standings(saving).values()):
                time.sleep(CANCEL_POLL_SECONDS)
            self._bring(saving)

    def _remove(self, handles: Sequence[Handle]) -> None:
        for batch in batches(handles, JOBS_PER_COMMAND):
            reply = self._run(f"condor_rm -constraint {_any_of([handle.token for handle in batch])}")
            if reply.code == 0:
                continue
            # It fails alike when the jobs have left already and when the schedd is down. The queue tells which.
            if any(job.active or job.parked for job in self._standings(batch).values()):
                raise self._failure("HTCondor did not remove the job", reply)

    def _interrupt(self, handle: Handle, hard: bool) -> None:
        reply = self._run(f"condor_vacate_job {'-fast' if hard else ''} {handle.id}.0")
        if reply.code != 0:
            raise self._failure("HTCondor did not evict the job", reply)


def _check_brought(replies: dict[Handle, Reply]) -> None:
    for handle, reply in replies.items():
        if reply.code not in (0, spool.UNREADABLE, spool.UNFINISHED):
            raise refusal(f"Could not bring what the job saved into its folder {handle.folder}", reply)


def _any_of(tokens: Sequence[str]) -> str:
    return shlex.quote(f'stringListMember({TOKEN_ATTRIBUTE} ?: "", "{",".join(tokens)}")')
