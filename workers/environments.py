"""Prepare an account's new environments, and remove its deleted ones."""

from django.conf import settings
from django.db.models import QuerySet

from clusters.models import OwnEnvironment
from gpuportal.schedulers.environments import preparation, recipes
from gpuportal.schedulers.errors import NoRoom, Refused
from workers.link import Link

State = OwnEnvironment.State


def due(link: Link) -> QuerySet[OwnEnvironment]:
    return OwnEnvironment.objects.filter(account=link.lease.account_id, state__in=(State.PREPARING, State.REMOVED))


def attend(link: Link) -> None:
    for environment in due(link).select_related("account__cluster").order_by("state", "id"):
        if environment.state == State.PREPARING:
            _follow(link, environment)
        else:
            preparation.remove(link.transport, _task(environment))
            with link.lease.held():
                environment.delete()


def _follow(link: Link, environment: OwnEnvironment) -> None:
    task = _task(environment)
    try:
        progress = preparation.look(link.transport, task)
        if progress is None and environment.log:
            progress = preparation.Progress(environment.log, f"Its folder {task.folder} has gone. Try again.")
        elif progress is None:
            preparation.start(link.transport, task, _channel())
            return
    except (Refused, NoRoom) as error:
        progress = preparation.Progress(environment.log, str(error))
    if progress == preparation.Progress(environment.log):
        return
    environment.log = progress.log
    if progress.found:
        environment.mark_ready(progress.found)
    elif progress.problem:
        environment.state, environment.problem = State.FAILED, progress.problem
    changes = {name: getattr(environment, name) for name in ("log", "state", "problem", "facts")}
    with link.lease.held():
        OwnEnvironment.objects.filter(pk=environment.pk, state=State.PREPARING).update(**changes)


def _task(environment: OwnEnvironment) -> preparation.Task:
    cluster, is_wanted = environment.account.cluster, environment.state == State.PREPARING
    return preparation.Task(
        folder=environment.folder,
        description=environment.given,
        shares_files=cluster.shares_files,
        recipe=recipes.read(environment.packages, environment.python) if environment.packages and is_wanted else None,
        has_gpus=not cluster.practice,
    )


def _channel() -> str:
    from rattler import Channel  # slow to import

    return settings.CONDA_FORGE_URL or Channel("conda-forge").base_url
