"""Measures the CPU time of an idle scan of 1,000 waiting jobs, and of the job list, beside 100,000 finished jobs.

From the checkout's root: .venv/bin/python -m benchmarks.admission
"""

import functools
import os
import tempfile
import time
from collections.abc import Callable

import django

FINISHED, WAITING, USERS = 100_000, 1000, 20


def report(name: str, call: Callable[[], object]) -> None:
    times = []
    for _ in range(5):
        began = time.process_time()
        call()
        times.append(time.process_time() - began)
    print(f"{name}: {1000 * sorted(times)[2]:.0f} ms")


def main() -> None:
    from django.conf import settings
    from django.core.management import call_command
    from django.db import connection

    from gpuportal.practice.clusters import Access
    from jobs import admission
    from jobs.models import Group, Job, Quota, Submission
    from portal.models import User
    from portal.server import practice
    from tests.people import Person

    settings.ALLOWED_HOSTS.append("testserver")
    call_command("migrate", verbosity=0)
    practice.register(Access("127.0.0.1", 1, "nobody", "key", "", "jobs", "python3", True))
    person = Person("user")
    users = [person.user, *(User.objects.create(username=f"user{number}") for number in range(1, USERS))]
    lab = Group.objects.create(name="lab")
    lab.members.set(users[:5])
    Quota.objects.create(group=lab, gpus=1)
    first = person.submit(group="lab")

    def copy(model: type[Job | Submission], count: int, **columns: str) -> None:
        names = [field.column for field in model._meta.concrete_fields if not field.primary_key]
        table, values = model._meta.db_table, ", ".join(columns.get(name, name) for name in names)
        with connection.cursor() as cursor:
            cursor.execute(
                f"WITH RECURSIVE numbers(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM numbers WHERE n <= {count}) "
                f"INSERT INTO {table} ({', '.join(names)}) SELECT {values} FROM numbers, {table} WHERE id = {first.pk}"
            )

    waits = f"n > {FINISHED + 1}"
    owner = f"IIF({waits}, 1, n % {USERS} + 1)"
    state, group = f"IIF({waits}, 'waiting', 'succeeded')", f"IIF({owner} <= 5, group_id, NULL)"
    copy(Job, FINISHED + WAITING, state=state, owner_id=owner, group_id=group)
    copy(Submission, FINISHED + WAITING, job_id="n", token="n", closed=f"NOT {waits}", admitted=f"NOT {waits}")
    admission.admit_due()
    report("An idle scan under a limit on GPUs", admission.admit_due)
    Quota.objects.update(gpu_hours=100, storage_gb=100)
    report("An idle scan under all three limits", admission.admit_due)
    for path in ("/jobs", "/groups/lab"):
        report(path, functools.partial(person.page, path))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(GPUPORTAL_HOME=home, GPUPORTAL_DATABASE_URL="", DJANGO_SETTINGS_MODULE="portal.settings")
        django.setup()
        main()
