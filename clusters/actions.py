"""What a person can do with an account. Each only writes rows: the account's loop does the rest."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from django.db import transaction
from django.views.decorators.debug import sensitive_variables

from clusters import answers
from clusters.models import Account, Checkup, Cluster

DISCONNECTED = "The account is disconnected. Its jobs keep running, and new ones wait until it is connected again."
REMOVED = "This account was removed. Its jobs keep running, and are followed again once you connect it."


class NotDone(Exception):
    """The message tells the user why not."""


@dataclass(frozen=True)
class Login:
    """All that a user chooses about their account. `private_key` is sealed."""

    method: str
    username: str
    jump_username: str
    private_key: str
    public_key: str
    certificate: str


def save(cluster: Cluster, owner_id: int, login: Login, work_root: str) -> Account:
    """Create or change the user's account. A changed login ends its connection."""
    with transaction.atomic():
        defaults = {"state": Account.State.NEW}
        account = Account.objects.get_or_create(cluster=cluster, owner_id=owner_id, defaults=defaults)[0]
        with _locked(account):
            if account.username not in ("", login.username):
                if _has_work(account):
                    raise NotDone(
                        f"Jobs of yours are still under way as {account.username}, and another user could not follow "
                        "them. Keep that name until they have ended or are paused."
                    )
                gone = f"It was prepared as {account.username}, whose files this login may not see."
                account.environments.exclude(state="removed").update(state="failed", problem=gone)
            changes = {"key_file": "", **vars(login)}
            if account.state == Account.State.REMOVED or any(getattr(account, k) != v for k, v in changes.items()):
                _end(account)
            _update(account, work_root=work_root, **changes)
    return account


def connect(account: Account) -> None:
    """Log in unless the connection stands, then test the account."""
    with _locked(account):
        if account.state == Account.State.REMOVED:
            raise NotDone("This account has been removed. Enter its login again.")
        if account.method == Account.Method.CERTIFICATE and not account.certificate:
            raise NotDone("This account has no certificate yet. Enter it below.")
        if not any(checkup.is_under_way for checkup in Checkup.objects.filter(account=account)):
            cancel(account)
            Checkup.objects.create(account=account)


def cancel(account: Account) -> None:
    Checkup.objects.filter(account=account).delete()


@sensitive_variables()
def answer(account: Account, reply_key: str, given: Sequence[str]) -> None:
    waiting = Checkup.objects.filter(account=account, reply_key=reply_key).exclude(reply_key="")
    checkup = waiting.first()
    if not checkup or len(given) != len(checkup.question["prompts"]):
        raise NotDone("That question is no longer open, so your answer was not sent.")
    if not answers.send(reply_key, given):
        raise NotDone("Your answer was not sent, because the worker that asked is not there. Connect again.")
    waiting.update(reply_key="", question={})


def trust(account: Account, fingerprint: str, *, by_staff: bool, checked: bool) -> None:
    """Pin the key that the host showed, for this account alone unless it replaces one that staff pinned."""
    with _locked(account):
        shown = account.shown_key
        if not shown or shown.fingerprint != fingerprint:
            raise NotDone("That is not the key that the host showed last, so nothing was pinned. Look at it again.")
        if shown.replaces_staffs and not by_staff:
            raise NotDone("The portal's staff pinned this host's key, so only they can accept a new one.")
        if shown.pinned and not checked:
            raise NotDone("The new key was not accepted. First compare it with the site's, and tick the box.")
        pin = {"jump_host_key" if shown.is_jump else "host_key": shown.key}
        if shown.replaces_staffs:
            Cluster.objects.filter(pk=account.cluster_id).update(**pin)
        else:
            _update(account, **pin)
        _update(account, shown={})
        cancel(account)
        connect(account)


def disconnect(account: Account) -> None:
    with _locked(account):
        _end(account)


def remove(account: Account) -> None:
    """Forget the login and its keys. The row stays for as long as jobs, environments or datasets refer to it."""
    with _locked(account):
        holdings = (account.jobs, account.submissions, account.removals, account.environments, account.dataset_copies)
        if not any(rows.exists() for rows in holdings):
            account.delete()
            return
        cancel(account)
        secrets = dict.fromkeys(("key_file", "private_key", "public_key", "certificate"), "")
        _update(account, state=Account.State.REMOVED, problem=REMOVED, shown={}, **secrets)


def _end(account: Account) -> None:
    cancel(account)
    if account.state != Account.State.NEW:
        _update(account, state=Account.State.OFF, problem=DISCONNECTED)


def _has_work(account: Account) -> bool:
    return account.submissions.filter(attempted=True, settled=None).exists() or (
        account.jobs.filter(state="syncing").exists()
    )


def _update(account: Account, **fields: object) -> None:
    for name, value in fields.items():
        setattr(account, name, value)
    account.save(update_fields=list(fields))


@contextlib.contextmanager
def _locked(account: Account) -> Iterator[None]:
    """The same lock as a worker's write takes, so that neither undoes the other."""
    with transaction.atomic():
        try:
            account.refresh_from_db(from_queryset=Account.objects.select_for_update(no_key=True))
        except Account.DoesNotExist:
            raise NotDone("This account has been removed.") from None
        yield
