"""Record what only a person can mend, so that it outlasts the worker and no login is tried meanwhile."""

from datetime import datetime

from clusters.leases import Lease
from clusters.models import Account
from gpuportal.schedulers.errors import LoginRefused, SignInNeeded, UntrustedHost

UNCONFIRMED = "Its host key has not been confirmed yet."


def record(lease: Lease, account: Account, obstacle: LoginRefused, last_contact: datetime | None) -> bool:
    """Returns whether it is such an obstacle."""
    if not isinstance(obstacle, UntrustedHost | SignInNeeded):
        return False
    with lease.held():
        row = Account.objects.filter(pk=account.pk, state=Account.State.CONNECTED)
        row.update(last_contact=max(filter(None, [last_contact, account.last_contact]), default=None))
        if isinstance(obstacle, UntrustedHost):
            distrust(account, obstacle)
        else:
            problem = f"{obstacle} The portal does not try by itself. Jobs keep running, and new ones wait."
            row.update(state=Account.State.DROPPED, problem=problem)
    return True


def distrust(account: Account, error: UntrustedHost) -> None:
    """Call under the lease."""
    shown = {"key": error.key, "is_jump": error.is_jump, "pinned": account.pinned_key(error.is_jump)}
    Account.objects.filter(pk=account.pk).exclude(state=Account.State.REMOVED).update(shown=shown, problem=str(error))
