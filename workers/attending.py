"""Carry out a checkup: log in with its asker at hand, then test the account."""

import dataclasses
import time
from collections.abc import Iterator

from django.conf import settings
from django.db import connection
from django.db.models import QuerySet
from django.utils import timezone
from django.views.decorators.debug import sensitive_variables
from redis import RedisError

from clusters import answers
from clusters.models import Account, Checkup
from gpuportal.schedulers import checkup
from gpuportal.schedulers.checkup import Grade, Result
from gpuportal.schedulers.errors import ClusterError, NotReached, SignInNeeded, UntrustedHost
from gpuportal.schedulers.questions import Question
from workers import standing
from workers.link import Link

_BROKEN_OFF = Result("Login", Grade.BAD, "The portal's worker stopped before it was done. Try again.")


class _CalledOff(SignInNeeded):
    def __init__(self, message: str = "The sign-in was broken off. Try again.") -> None:
        super().__init__(message)


class Visit:
    """Runs in a side thread. Its loop makes no call, and writes nothing, while `is_logging_in`."""

    def __init__(self, link: Link, account: Account, checkup_id: int) -> None:
        self.checkup_id = checkup_id
        self.is_logging_in = True
        self._link = link
        self._account = account
        self._results: list[Result] = []

    def run(self) -> bool:
        try:
            self._write(stage=Checkup.Stage.LOGIN)
            if self._log_in():
                self.is_logging_in = False
                for result in self._tests():
                    self._note(result)
        except _CalledOff:
            pass
        finally:
            self.is_logging_in = False
            with self._link.lease.held():
                results = [dataclasses.asdict(result) for result in self._results or [_BROKEN_OFF]]
                self._row().update(stage=Checkup.Stage.DONE, results=results, question={}, reply_key="")
        return True

    def _log_in(self) -> bool:
        account = self._account
        try:
            took_a_person = self._link.transport.sign_in(self._ask)
        except ClusterError as error:
            test = {NotReached: "Network", UntrustedHost: "Host key"}.get(type(error), "Login")
            with self._link.lease.held():
                self._note(Result(test, Grade.BAD, str(error)))
                if isinstance(error, UntrustedHost):
                    standing.distrust(account, error)
            return False
        via = f", through {account.cluster.jump_host}" if account.cluster.jump_host else ""
        later = "If the connection drops, you will be asked to sign in again." if took_a_person else ""
        with self._link.lease.held():
            self._write(stage=Checkup.Stage.TESTS, question={}, reply_key="")
            self._note(Result("Login", Grade.GOOD, f"Logged in as {account.username}{via}. {later}".strip()))
            Account.objects.filter(pk=account.pk).update(
                state=Account.State.CONNECTED, attended=took_a_person, shown={}, problem="", last_contact=timezone.now()
            )
        return True

    def _tests(self) -> Iterator[Result]:
        transport, cluster = self._link.transport, self._account.cluster
        chosen = cluster.environments.values_list("name", "setup", "python").first() or ("", "", "python3")
        test = "Scheduler"
        try:
            yield from checkup.of_scheduler(transport, cluster.scheduler, cluster.setup)
            test = "Folder"
            yield from checkup.of_folder(transport, self._account.work_root)
            test = "Python"
            yield checkup.of_python(transport, *chosen)
        except ClusterError as error:
            yield Result(test, Grade.BAD, f"{error} The tests after this one were not run.")

    @sensitive_variables()
    def _ask(self, question: Question) -> list[str]:
        try:
            if not question.prompts:
                self._write(question=dataclasses.asdict(question), reply_key="")
                return []
            with answers.inbox() as inbox:
                self._write(question=dataclasses.asdict(question), reply_key=inbox.reply_key)
                deadline = time.monotonic() + settings.ANSWER_SECONDS
                while time.monotonic() < deadline:
                    if (given := inbox.wait(min(settings.SCAN_SECONDS, 1))) is not None:
                        return given
                    if self._link.transport.is_closed or not self._row().exists():
                        raise _CalledOff
            raise SignInNeeded(f"No answer was given within {settings.ANSWER_SECONDS:g} s. Connect again when ready.")
        except RedisError:
            raise SignInNeeded("Your answers cannot reach the worker, because Redis is down. Try again.") from None
        finally:
            connection.close()  # this may be a thread of paramiko's

    def _note(self, result: Result) -> None:
        self._results.append(result)
        self._write(results=[dataclasses.asdict(result) for result in self._results])

    def _write(self, **fields: object) -> None:
        with self._link.lease.held():
            if not self._row().update(**fields):
                raise _CalledOff

    def _row(self) -> QuerySet[Checkup]:
        return Checkup.objects.filter(pk=self.checkup_id)


def break_off(orphan: Checkup) -> None:
    """For one that another worker began. Call under the lease."""
    results = [*orphan.results, dataclasses.asdict(dataclasses.replace(_BROKEN_OFF, test="Check"))]
    Checkup.objects.filter(pk=orphan.pk).update(stage=Checkup.Stage.DONE, results=results, question={}, reply_key="")
