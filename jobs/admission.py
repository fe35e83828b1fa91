"""Let jobs through to their schedulers as their limits allow, in the order in which they came.

A waiting job has a submission that is not `admitted`, which no worker sends. Only a holder of the gate admits one.
"""

from collections import defaultdict
from collections.abc import Sequence

from django.db.models import Case, F, Max, QuerySet, Value, When

from jobs import hints
from jobs.models import Event, Job, Submission
from jobs.quotas import gate, use
from jobs.quotas.ledger import BEHIND_IN_SWEEP, Ledger
from jobs.states import State
from jobs.transitions import locked, move

MOST_IN_A_SCAN = 200  # the thread that admits them also renews the leases
_ITS_TURN = "Its turn has come."


def hold_back(jobs: Sequence[Job]) -> None:
    """For jobs that were made or resumed in the present transaction, and are submitting. `admit_due` goes on."""
    for job in jobs:
        if job.state == State.SUBMITTING:
            wait(job, BEHIND_IN_SWEEP)
            job.save()


def wait(job: Job, reason: str) -> None:
    """Call with the job locked, in the transaction that added its submission."""
    _unsent(job).update(admitted=False)
    move(job, State.WAITING, reason, reason)


def enter(job: Job) -> None:
    """Put a job that has just been made or resumed at the end of the line. Call with the gate held."""
    ledger = Ledger()
    if not (job.sweep_id or ledger.rules.binding(job.owner_id)):
        return
    _unsent(job).update(admitted=False)
    # So that resuming a whole sweep does not go through the whole line for each of its jobs.
    is_behind = job.sweep_id and _line().filter(job__sweep=job.sweep_id).exclude(job=job).exists()
    if reason := BEHIND_IN_SWEEP if is_behind else _decide(ledger)[job.pk]:
        wait(job, reason)
        job.save()
    else:
        _unsent(job).update(admitted=True)


def keep_place(job: Job) -> None:
    """For a job that the portal continues by itself. It takes nothing more, so it needs no gate and no turn."""
    ledger = Ledger()
    if ledger.rules.binding(job.owner_id):
        (claim,) = use.claims(_unsent(job))
        if reason := ledger.obstacle(claim) or ledger.excess(claim):
            wait(job, reason)


def admit_due() -> None:
    """A worker calls this every scan. It takes no lock and writes nothing unless there is news."""
    shown = dict(_line().values_list("job", "job__reason"))
    if not shown or all(reason and reason == shown.get(pk) for pk, reason in _decide(Ledger()).items()):
        return
    with gate.held():
        by_reason = defaultdict(list)
        for job_id, reason in _decide(Ledger()).items():
            by_reason[reason].append(job_id)
        for job_id in _lock(Job.objects.filter(pk__in=by_reason.pop("", [])[:MOST_IN_A_SCAN])):
            with locked(job_id) as job:
                _unsent(job).update(admitted=True)
                move(job, State.SUBMITTING, _ITS_TURN)
                hints.wake(job.account_id)
        for reason, job_ids in by_reason.items():
            outdated = _lock(Job.objects.filter(pk__in=job_ids).exclude(reason=reason))
            Job.objects.filter(pk__in=outdated).update(reason=reason, revision=F("revision") + 1)


def _decide(ledger: Ledger) -> dict[int, str]:
    """Why each job in the line must wait, in their order. Empty for those that may go."""
    return {claim.job: ledger.consider(claim) for claim in use.claims(_in_turn())}


def _in_turn() -> QuerySet[Submission]:
    """After each turn a sweep goes to the end of the line, or its thousand jobs would hold up a group for weeks."""
    turns = Event.objects.filter(job__sweep__in=_line().values("job__sweep"), state=State.SUBMITTING, text=_ITS_TURN)
    last_turns = turns.order_by().values_list("job__sweep").annotate(Max("time"))
    moved = [When(job__sweep=sweep_id, created__lt=time, then=Value(time)) for sweep_id, time in last_turns]
    return _line().order_by(Case(*moved, default="created"), "id") if moved else _line()


def _line() -> QuerySet[Submission]:
    return Submission.objects.filter(closed=False, admitted=False).order_by("id")


def _unsent(job: Job) -> QuerySet[Submission]:
    return job.submissions.filter(closed=False, attempted=False)


def _lock(jobs: QuerySet[Job]) -> list[int]:
    """Those that still wait. One that is being changed is left for the next scan, which keeps its place for it."""
    free = jobs.filter(state=State.WAITING).select_for_update(no_key=True, skip_locked=True)
    return list(free.order_by("id").values_list("pk", flat=True))
