"""One thread for each leased account. It watches, and hands everything slow to side threads."""

import contextlib
import functools
import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime

from django.conf import settings
from django.db import close_old_connections, connection
from django.utils import timezone

from clusters.leases import Lease, LeaseLost
from clusters.models import Account, Checkup
from gpuportal.schedulers.errors import ClusterError, LoginRefused, NoRoom
from jobs import hints
from jobs.models import Job, Submission
from workers import (
    attending,
    browsing,
    control,
    delivery,
    environments,
    following,
    housekeeping,
    sampling,
    spares,
    standing,
    statuses,
    submitting,
    timing,
    transfers,
    waiting,
)
from workers.link import Address, Link
from workers.pacing import Every

logger = logging.getLogger(__name__)
TRANSFERS_AT_ONCE = 3
_SLACK = 0.05  # rounds begin a little early as often as a little late, and none of them should be skipped for it


def _follow_seconds(watched: bool) -> float:
    return (settings.FOLLOW_WATCHED_SECONDS if watched else settings.FOLLOW_SECONDS) - _SLACK


class AccountLoop(threading.Thread):
    def __init__(self, lease: Lease) -> None:
        super().__init__(name=f"account-{lease.account_id}", daemon=True)
        self.lease = lease
        self._link: Link | None = None
        self._visit: attending.Visit | None = None
        self._woken = threading.Event()
        self._stopping = False
        self._side: set[str] = set()
        self._follow, self._tick, self._sample = Every(), Every(), Every()
        self._browse, self._housekeeping, self._offers = Every(), Every(), Every()
        self._environments, self._waiting = Every(), Every()
        self._timing = Every()
        self._pools: list[tuple[int, str, str]] = []
        self._contact: datetime | None = None
        self._problems: dict[str, str] = {}

    @property
    def is_busy(self) -> bool:
        """Whether another worker could not simply carry on: work is under way, or a refused login must rest."""
        link = self._link
        return bool(self._side or (link and link.refusal))

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._stopping = True
        self.wake()

    def run(self) -> None:
        while not self._stopping:
            self._woken.clear()
            began = time.monotonic()
            with self._surviving():
                close_old_connections()
                self._round()
            self._woken.wait(min(settings.SCAN_SECONDS, settings.FOLLOW_WATCHED_SECONDS) - (time.monotonic() - began))
        self._hang_up()
        connection.close()

    def _round(self) -> None:
        # Asked before the row is read. A login that ended in between would look like a connection to hang up.
        logging_in = self._visit is not None and self._visit.is_logging_in
        account = Account.objects.select_related("cluster", "checkup").get(pk=self.lease.account_id)
        if account.cluster.unavailable:
            self._report(account, account.cluster.unavailable)
            return
        if self._attend(account, logging_in) or not self._may_work(account):
            return
        link = self._connect(account)
        if not link.refusal:
            if self._problems.pop("login", None):
                self._sample.hurry()
            self._start_side_work(link, account)
            self._watch(link, account)
        # Copied first, so that a side thread's refused login is never reported before it has been recorded.
        problems = self._problems.copy()
        if obstacle := link.transport.obstacle:
            problems["login"] = self._problems["login"] = str(obstacle)
            if standing.record(self.lease, account, obstacle, self._contact):
                return
        else:
            self._start_transfers(link)
        self._report(account, problems.get("login") or next(iter(problems.values()), ""))

    def _attend(self, account: Account, logging_in: bool) -> bool:
        """See to the account's checkup. Returns whether its login has the connection to itself just now."""
        checkup: Checkup | None = getattr(account, "checkup", None)
        is_known = checkup is not None and self._visit is not None and checkup.pk == self._visit.checkup_id
        if logging_in and is_known:
            return True
        if logging_in or account.state != Account.State.CONNECTED:
            self._hang_up()
        if is_known:
            return False
        self._visit = None
        if checkup is None or not checkup.is_under_way:
            return logging_in
        if checkup.stage != Checkup.Stage.ASKED:
            with self.lease.held():
                attending.break_off(checkup)
            return False
        self._visit = attending.Visit(self._connect(account), account, checkup.pk)
        self._problems.clear()
        self._offers.hurry()
        self._aside(f"checkup-{checkup.pk}", self._visit.run)
        return True

    def _may_work(self, account: Account) -> bool:
        if account.state == Account.State.REMOVED:
            self.stop()
        if account.state != Account.State.CONNECTED or account.shown_key:
            return False
        if not account.is_pinned:
            self._hang_up()
            self._report(account, standing.UNCONFIRMED)
        return account.is_pinned

    def _connect(self, account: Account) -> Link:
        address = Address.of(account)
        if not self._link or self._link.address != address:
            self._hang_up()
            self._link = Link(self.lease, address)
            self._sample.hurry()
        elif (self._link.address.scheduler, self._link.address.setup) != (address.scheduler, address.setup):
            self._link = Link(self.lease, address, self._link.transport)
            self._sample.hurry()
        return self._link

    def _hang_up(self) -> None:
        if self._link:
            self._link.close()
            self._link = None

    def _watch(self, link: Link, account: Account) -> None:
        listed = link.listed()
        if not listed.exists():
            self._problems.pop("follow", None)
            self._problems.pop("query", None)
            self._problems.pop("collect", None)
            return
        ticking = self._tick.due(account.cluster.tick_seconds - _SLACK)
        watched = hints.is_watched(account.pk)
        # Files come before the queue, so that the scheduler's word is always the newer.
        if self._follow.due(0 if ticking else _follow_seconds(watched)):
            self._look("follow", lambda: following.follow(link, listed))
        if ticking and not link.refusal:
            self._look("query", lambda: statuses.query(link, listed))
            handles = [submission.handle for submission in listed.filter(ended=None, settled=None)]
            self._aside("collect", lambda: link.scheduler.collect(handles, watched))
            if waiting.due(link).exists() and self._waiting.due(waiting.TICKS * account.cluster.tick_seconds - _SLACK):
                self._aside("waiting", lambda: waiting.explain(link))

    def _look(self, name: str, call: Callable[[], bool]) -> None:
        """`call` returns whether the job folders should be read again at once."""
        with self._calling(name):
            if call():
                self._follow.hurry()
                self.wake()

    def _start_side_work(self, link: Link, account: Account) -> None:
        if submitting.due(link).exists():
            self._aside("submit", lambda: submitting.submit_due(link))
        elif not submitting.waiting(link).exists():
            self._problems.pop("submit", None)
        if control.anything_due(link):
            self._aside("control", lambda: control.send_due(link))
        if timing.due(link).exists() and self._timing.due(account.cluster.tick_seconds - _SLACK):
            self._aside("timing", lambda: timing.read_due(link))
        if not housekeeping.anything_due(link):
            self._problems.pop("housekeeping", None)
        elif self._housekeeping.due(settings.RETRY_SECONDS):
            self._aside("housekeeping", lambda: housekeeping.do_due(link))
        if not (browsed := hints.browsed(account.pk)):
            self._problems.pop("browse", None)
        elif self._browse.due(settings.FILES_SECONDS):
            self._aside("browse", lambda: browsing.refresh(link, browsed))
        if not environments.due(link).exists():
            self._problems.pop("environments", None)
        elif self._environments.due(_follow_seconds(hints.is_watched(account.pk))):
            self._aside("environments", lambda: environments.attend(link))
        if self._offers.due(settings.OFFERS_SECONDS if account.offers else account.cluster.sample_seconds):
            self._aside("offers", lambda: sampling.read_offers(link, account))
        pools = list(account.cluster.pools.values_list("pk", "constraint", "partition"))
        if pools != self._pools and "sample" not in self._side:
            self._pools = pools
            self._sample.hurry()
        if "sample" in self._problems and not sampling.falls_to(account):
            self._problems.pop("sample", None)  # another account has connected, and counts from now on
        interval = account.cluster.tick_seconds if "sample" in self._problems else account.cluster.sample_seconds
        if self._sample.due(interval) and sampling.falls_to(account):
            self._aside("sample", lambda: sampling.sample(link, account.cluster))

    def _start_transfers(self, link: Link) -> None:
        self._start_some("fetch", transfers.due(link), transfers.fetch, link)
        self._start_some("deliver", delivery.due(link).values_list("pk", flat=True), delivery.deliver, link)

    def _start_some(self, kind: str, ids: Iterable[int], work: Callable[[Link, int], bool], link: Link) -> None:
        for pk in ids:
            if sum(name.startswith(f"{kind}-") for name in self._side.copy()) >= TRANSFERS_AT_ONCE:
                return
            self._aside(f"{kind}-{pk}", functools.partial(work, link, pk))

    def _aside(self, name: str, work: Callable[[], object]) -> None:
        """Run `work` unless the last of its name still runs. Daemon threads, so that no transfer delays a stop."""

        def run() -> None:
            has_more: object = False
            try:
                with self._surviving(), spares.connection(), self._calling(name):
                    has_more = work()
            finally:
                self._side.remove(name)
            if has_more:
                self.wake()

        if name not in self._side:
            self._side.add(name)
            threading.Thread(target=run, name=f"{self.name}-{name}", daemon=True).start()

    @contextlib.contextmanager
    def _calling(self, name: str) -> Iterator[None]:
        """A failed call is a state of the connection, never of a job. It stands until the same kind of call works."""
        try:
            yield
        except LoginRefused as error:
            self._problems["login"] = str(error)
        except NoRoom as error:
            self._problems[name] = f"{str(error).rstrip('.')}. {Account.FULL}"
        except ClusterError as error:
            self._problems[name] = str(error)
        else:
            self._problems.pop(name, None)
            if name in ("follow", "query", "sample"):
                self._contact = timezone.now()

    @contextlib.contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except (LeaseLost, Account.DoesNotExist):
            self.stop()
        except (Job.DoesNotExist, Submission.DoesNotExist):
            logger.info("A job was deleted while %s worked on it.", self.name)
        except Exception:
            logger.exception("A round of %s failed.", self.name)

    def _report(self, account: Account, problem: str) -> None:
        if problem != account.problem or account.shown:
            with self.lease.held():
                contact = self._contact or account.last_contact
                still_wanted = Account.objects.filter(pk=account.pk, state=Account.State.CONNECTED)
                still_wanted.update(problem=problem, last_contact=contact, shown={})
