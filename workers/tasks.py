"""A message carries an id and only wakes a worker. A rescan finds the work of any that was lost."""

from celery import bootsteps

from jobs import blobs, storage
from jobs.datasets import checking, keeping
from jobs.hours import tallying
from jobs.notifications import outbox
from jobs.occupancy import history
from workers import periodic, spares, verification
from workers.app import app
from workers.manager import Manager
from workers.notifying import sending

manager = Manager()


class AccountLoops(bootsteps.StartStopStep):
    def start(self, parent: object) -> None:
        manager.start()

    def stop(self, parent: object) -> None:
        manager.stop()

    def terminate(self, parent: object) -> None:
        manager.stop()


app.steps["worker"].add(AccountLoops)


@app.task(name="workers.rescan")
def rescan() -> None:
    periodic.rescan()


@app.task(name="workers.verify")
def verify(artifact_id: int) -> None:
    with spares.connection():
        verification.verify(artifact_id)


@app.task(name="workers.check_dataset")
def check_dataset(dataset_id: int) -> None:
    checking.check(dataset_id)


@app.task(name="workers.notify")
def notify(destination_id: int) -> None:
    sending.send_due(destination_id)


@app.task(name="workers.sweep")
def sweep() -> None:
    blobs.sweep()
    storage.sweep()
    keeping.sweep()
    outbox.prune()
    tallying.catch_up()
    history.roll_up()
