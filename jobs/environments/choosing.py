"""Which environments a user's job may run in."""

from django.core.exceptions import ValidationError
from django.db.models import QuerySet

from clusters.models import Account, Environment, OwnEnvironment
from jobs.models import Job

AnyEnvironment = Environment | OwnEnvironment


def own(user_id: int) -> QuerySet[OwnEnvironment]:
    return OwnEnvironment.objects.filter(owner=user_id).exclude(state=OwnEnvironment.State.REMOVED)


def offered(user_id: int, account: Account) -> dict[str, AnyEnvironment]:
    """By name, with the cluster's default first."""
    mine = own(user_id).filter(account=account).defer("log", "packages")
    every: list[AnyEnvironment] = [*account.cluster.environments.all(), *mine]
    return {environment.name: environment for environment in every}


def usable(user_id: int, account: Account) -> list[str]:
    return [name for name, environment in offered(user_id, account).items() if _is_ready(environment)]


def preferred(user_id: int, account: Account) -> str:
    """What the form starts with: the user's newest environment, unless they have chosen another since."""
    newest = own(user_id).filter(account=account, state=OwnEnvironment.State.READY).first()
    if newest is None or account.cluster.practice:
        return ""
    last = Job.objects.filter(owner=user_id, account=account, created__gt=newest.created).first()
    return last.environment if last else newest.name


def choose(user_id: int, account: Account, name: str) -> AnyEnvironment:
    choices = offered(user_id, account)
    if (environment := choices.get(name or next(iter(choices)))) is None:
        raise ValidationError(f"{account.cluster} has no environment “{name}”. It has {', '.join(choices)}.")
    if isinstance(environment, OwnEnvironment) and environment.state == OwnEnvironment.State.FAILED:
        raise ValidationError(f"The environment “{name}” could not be prepared. {environment.problem}")
    if not _is_ready(environment):
        raise ValidationError(f"The environment “{name}” is still being prepared. Submit the job once it is ready.")
    return environment


def file_of(environment: AnyEnvironment | None) -> str:
    """The archive or image that a job is sent, if any."""
    return environment.found.archive or environment.found.image if isinstance(environment, OwnEnvironment) else ""


def warnings(environment: AnyEnvironment) -> list[str]:
    if isinstance(environment, OwnEnvironment) and environment.found.archive and not environment.found.disk_mb:
        return [f"The size of {environment.name} is not known. Ask for enough disk to hold it, packed and unpacked."]
    return []


def _is_ready(environment: AnyEnvironment) -> bool:
    return isinstance(environment, Environment) or environment.state == OwnEnvironment.State.READY
