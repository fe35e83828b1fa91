"""Time what is done to a sweep of 1,000 jobs, through the API and its page. No scheduler or worker runs.

python -m benchmarks.sweeps
"""

import contextlib
import io
import os
import re
import tempfile
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import django


@contextlib.contextmanager
def timed(what: str) -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    print(f"{what:<36}{time.perf_counter() - wall:7.2f} s, of which {time.process_time() - cpu:.2f} s on the CPU")


def project(files: int) -> bytes:
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for number in range(files):
            archive.writestr(f"module{number}.py" if number else "train.py", f"print({number})")
    return data.getvalue()


def measure(home: Path) -> None:
    from django.conf import settings
    from django.core.management import call_command
    from django.db import transaction

    from gpuportal.practice.clusters import Access
    from jobs import admission, series
    from jobs.models import Job
    from portal.server import practice
    from tests.labs import group
    from tests.people import Person, upload

    settings.ALLOWED_HOSTS.append("testserver")
    call_command("migrate", verbosity=0)
    practice.register(Access("127.0.0.1", 1, "nobody", home / "key", "", str(home / "jobs"), "python3", True))
    person, grid = Person("someone"), "--lr 1..40\n--seed 1..25"
    person.submit()  # which imports what the first request would
    with timed("make, of one script"):
        sweep = person.send("sweeps", grid=grid).json()
    with timed("make, of a project of 200 files"):
        assert person.send("sweeps", grid=grid, script=upload("project.zip", project(200))).status_code == 201
    with transaction.atomic(), mock.patch("os.fsync"):  # only to set the scene
        for job in Job.objects.filter(sweep=sweep["id"]):
            series.append(job, {f"loss{n}": [(epoch, job.seed / epoch) for epoch in range(1, 101)] for n in range(5)})
    path = f"/sweeps/{sweep['id']}"
    person.page(path)
    with timed("its page, with 5 metrics a job"):
        (poll,) = re.findall(r'hx-get="(/sweeps/.+?)"', person.page(path))
    with timed("a poll that finds nothing new"):
        assert person.browser.get(poll, headers={"HX-Request": "true"}).status_code == 204
    group("lab", person)
    with timed("share"):
        assert person.api.post(f"/api/v1{path}/share", {"group": "lab"}).json()["changed"] == 1000
    for action in ("pause", "resume", "cancel"):
        with timed(action):
            assert person.api.post(f"/api/v1{path}/{action}").json()["changed"] == 1000
    with timed("delete"):
        assert person.api.delete(f"/api/v1{path}").status_code == 204
    sent = person.send("sweeps", grid="--lr 1..100", at_once=100).json()
    admission.admit_due()
    with timed("an idle scan of 990 behind their cap"):
        admission.admit_due()
    for action in ("pause", "resume"):
        with timed(f"{action} 100 that were admitted"):
            assert person.api.post(f"/api/v1/sweeps/{sent['id']}/{action}").json()["changed"] == 100


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(GPUPORTAL_HOME=folder, GPUPORTAL_DATABASE_URL="", DJANGO_SETTINGS_MODULE="portal.settings")
        django.setup()
        measure(Path(folder))
