"""Slurm's commands."""

import re
import time
from collections.abc import Collection, Mapping, Sequence

from gpuportal.schedulers import launcher
from gpuportal.schedulers.base import JOBS_PER_COMMAND, Listing, Scheduler, batches
from gpuportal.schedulers.census import Census, OwnJob
from gpuportal.schedulers.errors import Unreachable
from gpuportal.schedulers.exchange import Reply
from gpuportal.schedulers.offers import Offers
from gpuportal.schedulers.prospects import Survey
from gpuportal.schedulers.slurm import (
    allocations,
    counting,
    gpus,
    inventory,
    limits,
    notes,
    states,
    submit_file,
    survey,
)
from gpuportal.schedulers.values import Allocation, Handle, Phase, PoolQuery, PoolUsage, Request, Status

SAVING_SECONDS = 600  # that a withdrawn job gets, before it is cancelled
ACCOUNTING_DAYS = 30
REQUEUE_SECONDS = 45  # Slurm's default KillWait, and then some
REQUEUE_POLL_SECONDS = 1.0

# A login's SBATCH_ACCOUNT and the like would override what the job's own file asks for.
_SBATCH = (
    "".join(
        f"grep -q '^#SBATCH --{option}=' job.sbatch && unset SBATCH_{option.upper()}; "
        for option in ("account", "qos", "reservation")
    )
    + "sbatch --parsable"
)

_ALREADY_ENDED = re.compile(r"already completing or completed|Invalid job id")
_NO_ACCOUNTING = re.compile(r"accounting storage is disabled|sacct: (command )?not found")


class Slurm(Scheduler):
    name = "slurm"
    submit_name = "job.sbatch"
    access = "shared"

    # Some sites refuse a job that asks to be requeued, each in its own words.
    _submit_commands = (f"{_SBATCH} {submit_name}", f"{_SBATCH} --no-requeue {submit_name}")
    _evidence = ("receipt",)
    _doubtful = re.compile(
        r"(?i)timed? ?out|unable to contact|zero bytes|connection|communication|temporarily|standby mode|try again"
        r"|authentication error"
    )
    # These variables override options and hide jobs. The three that stay are how some sites say who pays.
    _after_setup = """
        for name in $(env | cut -d = -f 1 | tr -c 'A-Za-z0-9_\\n' _); do
            case $name in
                SBATCH_ACCOUNT | SBATCH_QOS | SBATCH_RESERVATION) ;;
                SBATCH_* | SQUEUE_* | SINFO_* | SACCT_* | SCANCEL_* | SCONTROL_* | SRUN_*) unset "$name" ;;
            esac
        done
    """

    def query(self, handles: Sequence[Handle]) -> dict[str, Status]:
        statuses = super().query(handles)
        # Without cgroups, a job that Slurm kills for its memory is only FAILED, and the cause is in its output.
        if killed := [handle for handle in handles if statuses[handle.token].exit_code == submit_file.KILLED]:
            tails = self._tails([f"{handle.folder}/{launcher.LOG}" for handle in killed])
            for handle, tail in zip(killed, tails, strict=True):
                statuses[handle.token] = states.explain_kill(statuses[handle.token], tail)
        return statuses

    def usage(self, pools: Sequence[PoolQuery]) -> list[PoolUsage]:
        return gpus.usage(self._list(gpus.NODES_COMMAND, "nodes"), self._list(gpus.JOBS_COMMAND, "queue"), pools)

    def census(self, pools: Sequence[PoolQuery], own: Collection[OwnJob] = ()) -> Census:
        nodes, jobs = self._list(counting.NODES_COMMAND, "nodes"), self._list(counting.JOBS_COMMAND, "queue")
        return counting.parse(nodes, jobs, self._run(counting.PRIVACY_COMMAND).text, pools, own)

    def offers(self) -> Offers:
        nodes = self._list(inventory.NODES_COMMAND, "partitions")
        # These fail where there is no accounting, or where the site keeps them private.
        replies = [self._run(inventory.ASSOCIATIONS_COMMAND), self._run(inventory.RESERVATIONS_COMMAND)]
        return inventory.parse(nodes, *(reply.text if reply.code == 0 else "" for reply in replies))

    @classmethod
    def _render(cls, request: Request) -> str:
        return submit_file.render(request)

    def _read_id(self, receipt: str) -> str | None:
        return states.parse_id(receipt)

    def _queue(self) -> Listing:
        return states.parse(self._list(f"squeue -h -a --me -t all -O '{states.QUEUE_FORMAT}'", "queue"))

    def _records(self, handles: Sequence[Handle]) -> Listing:
        try:
            records = self._history([handle.token for handle in handles])
            # Accounting can lag, or go on showing a job as running that the controller has lost.
            known = {key: status for key, status in records.items() if status.phase is Phase.ENDED}
        except Unreachable as error:
            known = {(handle.token, handle.id): Status(Phase.UNKNOWN, reason=str(error)) for handle in handles}
        ended = {key for key, status in known.items() if status.phase is Phase.ENDED}
        if untold := [handle for handle in handles if (handle.token, handle.id) not in ended]:
            for handle, reply in zip(untold, self._transport.run_each(list(map(notes.read, untold))), strict=True):
                if status := notes.parse(reply.text):
                    known[handle.token, handle.id] = status
        return known

    def _history(self, tokens: Sequence[str]) -> Listing:
        names = ",".join(submit_file.NAME_PREFIX + token for token in tokens)
        reply = self._run(f"sacct -n -P -X -S now-{ACCOUNTING_DAYS}days --name={names} -o {states.ACCOUNTING_FORMAT}")
        if reply.code == 0:
            return states.parse(reply.text)
        if _NO_ACCOUNTING.search(reply.complaint):
            return {}
        raise Unreachable(f"Slurm did not list its records: {reply.complaint}")

    def _allocations(self, handles: Sequence[Handle]) -> dict[str, list[Allocation]]:
        names = ",".join(submit_file.NAME_PREFIX + handle.token for handle in handles)
        every_run = f"sacct -n -P -X -D -S now-{ACCOUNTING_DAYS}days --name={names} -o {allocations.FORMAT}"
        listing = self._run(f"SLURM_TIME_FORMAT=%s {every_run} || {allocations.QUEUE_COMMAND}")
        listed = allocations.parse_listed(listing.text)
        replies = self._transport.run_each(list(map(allocations.read, handles)))
        return {
            handle.token: allocations.merge(
                listed.get((handle.token, handle.id), []), allocations.parse_noted(reply.text)
            )
            for handle, reply in zip(handles, replies, strict=True)
        }

    def _survey(self, requests: Mapping[Handle, Request]) -> Survey:
        pending = survey.parse_jobs(self._list(survey.JOBS_COMMAND, "queue"))
        jobs = {handle: pending[handle.token, handle.id] for handle in requests if (handle.token, handle.id) in pending}
        restarted = [handle for handle, job in jobs.items() if job.restarts >= survey.IN_A_ROW]
        tails = self._tails([f"{handle.folder}/{notes.path(handle)}" for handle in restarted]) if restarted else []
        ran = dict(zip(restarted, map(notes.last_run, tails), strict=True))
        # Slurm's reason is worth telling even where these fail, or the site keeps them private.
        commands = {survey.NODES_COMMAND, survey.POLICY_COMMAND, *(limits.command(job.reason) for job in jobs.values())}
        replies = {command: self._run(command) for command in commands if command and jobs}
        tables = {command: reply.text for command, reply in replies.items() if reply.code == 0}
        return survey.ClusterSurvey(requests, jobs, ran, tables)

    def _cancel(self, handles: Sequence[Handle]) -> None:
        self._scancel(list(self._mark(handles)))

    def _withdraw(self, handles: Sequence[Handle]) -> None:
        """scancel would leave the runner only KillWait to save, so its step is warned first."""
        marked = self._mark(handles)
        if not marked:
            return
        steps = set(re.findall(r"^(\d+)\.\d+$", self._list("squeue -h -a -s --me -o %i", "steps"), re.MULTILINE))
        saving = [handle for handle, seconds in marked.items() if handle.id in steps and seconds < SAVING_SECONDS]
        for batch in batches(saving, JOBS_PER_COMMAND):
            # This fails for a job that is already being ended. The next call goes on from whatever happened.
            self._run(f"scancel --signal=TERM {' '.join(handle.id for handle in batch)}")
        self._scancel([handle for handle in marked if handle not in saving])

    def _mark(self, handles: Sequence[Handle]) -> dict[Handle, int]:
        """Forbid those that have not ended to go on. Returns for how many seconds each has been so marked."""
        # scancel takes many ids but only one name, so the tokens are checked against the queue.
        queue = {key for key, status in self._queue().items() if status.phase is not Phase.ENDED}
        live = [handle for handle in handles if (handle.token, handle.id) in queue]
        marks = [f"{handle.folder}/{notes.withdrawn(handle)}" for handle in live]
        scripts = [f"mkdir {mark} 2>/dev/null; echo $(($(date +%s) - $(stat -c %Y {mark})))" for mark in marks]
        ages = [reply.text.strip() for reply in self._transport.run_each(scripts)] if live else []
        # On a full disk there is no mark. The job could save nothing either, and would requeue itself.
        return {
            handle: int(age) if re.fullmatch(r"-?[0-9]{1,18}", age) else SAVING_SECONDS
            for handle, age in zip(live, ages, strict=True)
        }

    def _scancel(self, handles: Sequence[Handle]) -> None:
        for batch in batches([handle.id for handle in handles], JOBS_PER_COMMAND):
            reply = self._run(f"scancel {' '.join(batch)}")
            errors = [line for line in _errors(reply) if "Kill job error" in line or self._doubtful.search(line)]
            if not all(map(_ALREADY_ENDED.search, errors)) or (reply.code != 0 and not errors):
                raise self._failure("Slurm did not cancel the job", reply)

    def _interrupt(self, handle: Handle, hard: bool) -> None:
        # KILL for the job itself would cancel it.
        signal_steps = f"""
            for step in $(squeue -h -s -j {handle.id} -o %i); do
                case $step in {handle.id}.[0-9]*) scancel --signal={"KILL" if hard else "TERM"} "$step"; esac
            done
        """
        if self._queue().get((handle.token, handle.id), Status(Phase.MISSING)).requeues is False:
            self._run(signal_steps)  # the job ends as evicted
            return
        # Without "Incomplete", a requeue revives a job that was cancelled a moment ago.
        reply = self._run(f"{signal_steps if hard else ''}\nscontrol requeue Incomplete {handle.id}")
        # A batch script whose step was killed may have been the first to ask.
        if reply.code != 0 and "pending execution" not in reply.complaint:
            raise self._failure("Slurm did not requeue the job", reply)
        self._end_delay(handle)

    def _end_delay(self, handle: Handle) -> None:
        """A requeued job waits for two minutes. Slurm sets that time only once the job has left its node."""
        deadline = time.monotonic() + REQUEUE_SECONDS
        while time.monotonic() < deadline:
            # Waiting first matters too: a node refuses a job that comes back in the second in which it left.
            time.sleep(REQUEUE_POLL_SECONDS)
            phase = self._queue().get((handle.token, handle.id), Status(Phase.MISSING)).phase
            if phase is Phase.QUEUED:
                self._run(f"scontrol update JobId={handle.id} StartTime=now")  # if refused, the job only starts later
            if phase is not Phase.UNKNOWN:
                return

    def _list(self, command: str, what: str) -> str:
        reply = self._run(command)
        # squeue can exit 0 after a timeout, and its empty list must not be taken for an empty queue.
        if reply.code != 0 or any(map(self._doubtful.search, _errors(reply))):
            raise Unreachable(f"Slurm did not list its {what}: {reply.complaint}")
        return reply.text


def _errors(reply: Reply) -> list[str]:
    """Slurm's own error lines, without what the setup printed."""
    lines = reply.stderr.decode(errors="replace").splitlines()
    return [line for line in lines if re.match(r"(squeue|sinfo|scancel): error|slurm_load_\w+", line)]
