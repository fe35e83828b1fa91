"""A prepared query does what Django's own would, on either database."""

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from jobs import prepared
from jobs.models import Job, Series, Submission
from jobs.transitions import locked
from tests.jobs.test_pages import HOSTILE


def columns(row):
    return {field.attname: getattr(row, field.attname) for field in row._meta.concrete_fields}


def test_each_call_has_its_own_arguments_in_their_places(alice):
    first, second = alice.submit(name=f"100% {HOSTILE} %s"), alice.submit(name="other")
    query = prepared.Query(lambda name, pk: Job.objects.filter(pk=pk, state="pending").filter(name=name))
    Job.objects.update(state="pending")
    for job in (first, second):
        assert columns(query.get(job.name, job.pk)) == columns(Job.objects.get(pk=job.pk))
    assert query.first(first.name, second.pk) is None
    with pytest.raises(Job.DoesNotExist):
        query.get("", 0)


def test_a_saved_row_reads_back_whole_and_changes_no_other(alice):
    job, other = alice.submit(), alice.submit()
    before = columns(Job.objects.get(pk=other.pk))
    job.metrics, job.reason, job.silent_since = {HOSTILE: 0.5, "é": None}, "100% %s", job.created
    prepared.save(job)
    assert columns(Job.objects.get(pk=job.pk)) == columns(job)
    assert columns(Job.objects.get(pk=other.pk)) == before


@pytest.mark.parametrize("model", [Job, Series, Submission])
def test_the_models_that_are_saved_so_lose_nothing_by_it(model):
    assert not any("save" in vars(each) for each in model.__mro__ if each.__module__.startswith("jobs"))
    assert not any(getattr(field, "auto_now", False) for field in model._meta.concrete_fields)


def test_a_job_is_locked_every_time_where_the_database_locks_rows(alice):
    job = alice.submit()
    for _ in range(2):
        with transaction.atomic(), CaptureQueriesContext(connection) as made, locked(job.pk):
            statement = made[-1]["sql"]
        assert statement.endswith("FOR NO KEY UPDATE") == (connection.vendor == "postgresql")
