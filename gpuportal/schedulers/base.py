"""What all schedulers do alike. A subclass supplies the commands and reads their output."""

import contextlib
import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, TypeVar

from gpuportal.schedulers import launcher, receipts
from gpuportal.schedulers.archive import Archive
from gpuportal.schedulers.census import Census, OwnJob
from gpuportal.schedulers.errors import ClusterError, NoRoom, Refused, Unreachable
from gpuportal.schedulers.exchange import Reply
from gpuportal.schedulers.flags import check_handle, check_request
from gpuportal.schedulers.offers import Offers
from gpuportal.schedulers.prospects import Survey
from gpuportal.schedulers.transport import Transport
from gpuportal.schedulers.values import Absent, Allocation, Handle, Phase, PoolQuery, PoolUsage, Request, Status

T = TypeVar("T")

# Jobs by token and id. An id alone may have been used again.
Listing = dict[tuple[str, str], Status]

SUBMITS_PER_CALL = 20
JOBS_PER_COMMAND = 500
TAIL_BYTES = 8192
EMPTY_FOLDERS = ("inputs", "starts", "checkpoints", "incoming", "keep", "origin", "requests", "replies", "work")

_FULL = re.compile(r"(?i)no space left|quota exceeded|tar: .*wrote only|error writing script/environment")


class Scheduler(ABC):
    """Thread-safe. A call raises a ClusterError when it fails, and ValueError for a value that fails its check.

    `setup` is POSIX shell, written by staff, and runs before each of the scheduler's commands.
    """

    name: ClassVar[str]
    submit_name: ClassVar[str]
    access: ClassVar[str]
    # How long after its marker a submit may still arrive: the call's deadline, and as long again for a busy scheduler.
    settle_seconds: float = 120

    _submit_commands: ClassVar[tuple[str, ...]]  # each is tried if the one before was refused
    _evidence: ClassVar[tuple[str, ...]]  # files beside the attempt markers that can name the job's id
    _doubtful: ClassVar[re.Pattern[str]]  # complaints that leave open whether the scheduler acted
    _after_setup: ClassVar[str] = ""

    def __init__(self, transport: Transport, setup: str = "") -> None:
        self._transport = transport
        self._preamble = f"{preamble(setup)}{self._after_setup}\n"

    @classmethod
    def submit_file(cls, request: Request) -> str:
        check_request(request)
        request.site.check(cls.name)
        return cls._render(request)

    def stage(self, request: Request, files: Mapping[str, bytes | Path], private: Collection[str] = ()) -> None:
        """Create the job folder with `files`, the launcher and the submit file. Safe to repeat.

        Only the account can read the files that `private` names.
        """
        own = {
            self.submit_name: self.submit_file(request).encode(),
            launcher.NAME: launcher.script(request, self.access).encode(),
            **self._extra_files(request),
        }
        archive = Archive({**files, **own}, executable=[launcher.NAME], private=private)
        # The launcher's log is the last submission's, unless this one has been staged before.
        script = f"""
            export LC_ALL=C
            mkdir -p -m 700 {request.folder} && cd -P -- {request.folder} || exit
            [ -d {receipts.folder(request)} ] || rm -f {launcher.LOG}
            tar -xmof - || exit
            mkdir -p {" ".join(EMPTY_FOLDERS)} {receipts.folder(request)}
        """
        reply = self._transport.upload(script, archive, archive.size)
        if reply.code != 0:
            raise refusal(f"Could not write the job folder {request.folder}", reply)

    def submit(self, requests: Sequence[Request]) -> list[Handle | ClusterError]:
        """Submit staged requests, each at most once however often it is passed. The outcomes are in their order."""
        for request in requests:
            check_request(request)
        outcomes: list[Handle | ClusterError] = []
        try:
            for batch in batches(requests, SUBMITS_PER_CALL):
                replies = self._attempt(batch, 1)
                for request, reply in zip(batch, replies, strict=True):
                    try:
                        outcomes.append(self._conclude(request, reply, 1))
                    except ClusterError as error:
                        outcomes.append(error)
                if self._is_doubtful(replies[-1]):  # each further attempt would only have to settle too
                    raise self._failure("The scheduler is not answering", replies[-1])
        except Unreachable as error:
            outcomes += [error] * (len(requests) - len(outcomes))
        return outcomes

    def find(self, request: Request) -> Handle | Absent:
        """Look for a submission by its token: in the job folder, the queue and the scheduler's records."""
        check_request(request)
        trace = self._trace(request)
        return self._search(request, trace) or Absent(trace.seconds_ago)

    def query(self, handles: Sequence[Handle]) -> dict[str, Status]:
        """Each handle's status by its token, from one look at the queue."""
        if not _checked(handles):
            return {}
        known = self._present(handles)
        left = [handle for handle in handles if (handle.token, handle.id) not in known]
        for batch in batches(left, JOBS_PER_COMMAND):
            known = self._records(batch) | known
        return {handle.token: known.get((handle.token, handle.id), Status(Phase.MISSING)) for handle in handles}

    def cancel(self, handles: Sequence[Handle]) -> None:
        """Ask for these jobs to end; `query` tells when they have. One that has already ended is left alone."""
        if _checked(handles):
            self._cancel(handles)

    def withdraw(self, handles: Sequence[Handle]) -> None:
        """End these jobs with a warning and time to save. Call it every few seconds, until `query` says ENDED.

        By then, all that they saved is in their job folders.
        """
        if _checked(handles):
            self._withdraw(handles)

    def collect(self, handles: Sequence[Handle], watched: bool) -> None:
        """Bring what jobs have saved elsewhere into their job folders, and their live progress too if `watched`."""
        if _checked(handles):
            self._collect(handles, watched)

    def interrupt(self, handle: Handle, hard: bool) -> None:
        """Have a running job evicted and requeued, with no warning if `hard`. Refused if it is not running."""
        check_handle(handle)
        status = self._queue().get((handle.token, handle.id))
        if status is None or status.phase is not Phase.RUNNING:
            raise Refused("The job is not running, so there is nothing to evict.")
        self._interrupt(handle, hard)

    def survey(self, requests: Mapping[Handle, Request]) -> contextlib.closing[Survey]:
        """Why these jobs wait, and what would match them, from one look at the queue and one at the machines."""
        _checked(list(requests))
        return contextlib.closing(self._survey(requests))

    def allocations(self, handles: Sequence[Handle]) -> dict[str, list[Allocation]]:
        """When each job has held its nodes, by its token and in order. Empty where no record is left."""
        return self._allocations(handles) if _checked(handles) else {}

    @abstractmethod
    def usage(self, pools: Sequence[PoolQuery]) -> list[PoolUsage]:
        """Count everybody's GPUs. One that is in use counts in the first pool that can claim it."""

    @abstractmethod
    def census(self, pools: Sequence[PoolQuery], own: Collection[OwnJob] = ()) -> Census:
        """Count everybody's GPUs by model and state, with those of `own` apart, and the jobs that wait for them."""

    @abstractmethod
    def offers(self) -> Offers:
        """What this login may ask for."""

    @classmethod
    @abstractmethod
    def _render(cls, request: Request) -> str: ...

    def _extra_files(self, request: Request) -> dict[str, bytes]:
        """What else the submit file needs in the job folder."""
        return {}

    @abstractmethod
    def _read_id(self, receipt: str) -> str | None: ...

    @abstractmethod
    def _queue(self) -> Listing:
        """All of the account's jobs that carry a token."""

    def _present(self, handles: Sequence[Handle]) -> Listing:
        """The queue, as `query` tells it."""
        return self._queue()

    @abstractmethod
    def _records(self, handles: Sequence[Handle]) -> Listing:
        """How jobs that have left the queue ended."""

    @abstractmethod
    def _history(self, tokens: Sequence[str]) -> Listing:
        """The scheduler's own records: empty where it keeps none."""

    @abstractmethod
    def _allocations(self, handles: Sequence[Handle]) -> dict[str, list[Allocation]]: ...

    @abstractmethod
    def _survey(self, requests: Mapping[Handle, Request]) -> Survey: ...

    @abstractmethod
    def _cancel(self, handles: Sequence[Handle]) -> None: ...

    @abstractmethod
    def _withdraw(self, handles: Sequence[Handle]) -> None: ...

    def _collect(self, handles: Sequence[Handle], watched: bool) -> None:  # noqa: B027 (most jobs write directly)
        pass

    @abstractmethod
    def _interrupt(self, handle: Handle, hard: bool) -> None: ...

    def _run(self, script: str) -> Reply:
        return self._transport.run(self._preamble + script)

    def _tails(self, paths: Sequence[str]) -> list[str]:
        """The ends of some files, in one round trip. That of a missing file is empty."""
        replies = self._transport.run_each([f"[ -f {path} ] && tail -c {TAIL_BYTES} {path}" for path in paths])
        return [reply.text for reply in replies]

    def _failure(self, what: str, reply: Reply) -> ClusterError:
        return (Unreachable if self._is_doubtful(reply) else Refused)(f"{what}: {reply.complaint}")

    def _is_doubtful(self, reply: Reply) -> bool:
        return reply.was_killed or (reply.code != 0 and self._doubtful.search(reply.complaint) is not None)

    def _attempt(self, requests: Sequence[Request], attempt: int, command: int = 0) -> list[Reply]:
        scripts = [receipts.submit(request, self._submit_commands[command], attempt) for request in requests]
        return self._transport.run_each(scripts, before=self._preamble)

    def _conclude(self, request: Request, reply: Reply, attempt: int, command: int = 0) -> Handle:
        if reply.code == 0 and (job_id := self._read_id(reply.text)):
            return Handle(request.token, request.folder, job_id)
        if reply.code == receipts.NOT_BEGUN:
            raise refusal(f"Could not use the job folder {request.folder}", reply)
        if self._is_doubtful(reply):
            raise self._failure("The scheduler did not say whether it took the job", reply)
        # Even a command that reports a failure may have been heard.
        trace = self._trace(request)
        if handle := self._search(request, trace):
            return handle
        if reply.code == receipts.ALREADY_ATTEMPTED:
            if trace.seconds_ago is None or trace.seconds_ago < self.settle_seconds or attempt > 1:
                raise Unreachable("An earlier submit of this job got no answer, and may yet reach the scheduler.")
            return self._conclude(request, self._attempt([request], trace.attempts + 1)[0], trace.attempts + 1)
        self._transport.run(receipts.withdraw(request, attempt))
        error = refusal("The scheduler refused the job", reply)
        if isinstance(error, Refused) and command + 1 < len(self._submit_commands):
            return self._conclude(request, self._attempt([request], attempt, command + 1)[0], attempt, command + 1)
        raise error

    def _trace(self, request: Request) -> receipts.Trace:
        reply = self._transport.run(receipts.inspect(request, self._evidence))
        if reply.code != 0:
            raise Unreachable(f"Could not read the job folder {request.folder}: {reply.complaint}")
        return receipts.parse(reply.text)

    def _search(self, request: Request, trace: receipts.Trace) -> Handle | None:
        job_id = self._read_id(trace.receipt) or _id_of(request.token, self._queue())
        if job_id is None:
            # Records that are down cost nothing: a job that ran has left its id in the job folder.
            with contextlib.suppress(Unreachable):
                job_id = _id_of(request.token, self._history([request.token]))
        return Handle(request.token, request.folder, job_id) if job_id else None


def preamble(setup: str) -> str:
    """Shell that runs a cluster's setup, and undoes what would trouble the lines after it."""
    return f'eval {shlex.quote(launcher.unix_lines(setup))} </dev/null >&2\nset +eux\ncd "$HOME" 2>/dev/null\n'


def batches(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def refusal(what: str, reply: Reply) -> ClusterError:
    full = _FULL.search((reply.stderr + reply.stdout).decode(errors="replace"))
    return (NoRoom if full else Refused)(f"{what}: {reply.complaint}")


def _checked(handles: Sequence[Handle]) -> Sequence[Handle]:
    for handle in handles:
        check_handle(handle)
    return handles


def _id_of(token: str, listing: Listing) -> str | None:
    return next((job_id for found, job_id in listing if found == token), None)
