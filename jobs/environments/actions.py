"""Add and delete a user's environment. Each only writes rows: the account's loop does the rest."""

import posixpath
import secrets

from django.db import IntegrityError, transaction

from clusters.models import OwnEnvironment
from jobs import hints
from jobs.environments import choosing
from jobs.models import Job
from jobs.states import FINISHED, IllegalMove


def add(environment: OwnEnvironment) -> OwnEnvironment:
    """It takes the place of one of its name that failed."""
    account = environment.account
    environment.folder = posixpath.join(account.work_root, "environments", f"{environment.name}-{secrets.token_hex(4)}")
    namesakes = choosing.own(environment.owner_id).filter(account=account, name=environment.name)
    try:
        with transaction.atomic():
            namesakes.filter(state=OwnEnvironment.State.FAILED).update(state=OwnEnvironment.State.REMOVED)
            environment.save()
            hints.wake(account.pk)
    except IntegrityError:
        raise IllegalMove(f"You have just added an environment named “{environment.name}”.") from None
    return environment


def delete(environment: OwnEnvironment) -> None:
    using = Job.objects.filter(owner=environment.owner_id, account=environment.account_id, environment=environment.name)
    if environment.state == OwnEnvironment.State.READY and (job := using.exclude(state__in=FINISHED).first()):
        raise IllegalMove(f"Job {job.pk} has not ended, and needs “{environment.name}”. Let it end, or cancel it.")
    OwnEnvironment.objects.filter(pk=environment.pk).update(state=OwnEnvironment.State.REMOVED)
    hints.wake(environment.account_id)
