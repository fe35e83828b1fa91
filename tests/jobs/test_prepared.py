"""A prepared query does what Django's own would, on either database."""

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from jobs import prepared
from jobs.models import Event, Examination, Job, Series, Submission
from jobs.transitions import locked
from tests import labs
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


@pytest.mark.parametrize("model", [Examination, Job, Series, Submission])
def test_the_models_that_are_saved_so_lose_nothing_by_it(model):
    assert not any("save" in vars(each) for each in model.__mro__ if each.__module__.startswith("jobs"))
    assert not any(getattr(field, "auto_now", False) for field in model._meta.concrete_fields)


def test_a_job_is_locked_every_time_where_the_database_locks_rows(alice):
    job = alice.submit()
    for _ in range(2):
        with transaction.atomic(), CaptureQueriesContext(connection) as made, locked(job.pk):
            statement = made[-1]["sql"]
        assert statement.endswith("FOR NO KEY UPDATE") == (connection.vendor == "postgresql")


def test_related_rows_come_in_the_same_query(alice, bob, django_assert_num_queries):
    labs.group("vision", alice)
    jobs = [alice.submit(group="vision"), bob.submit(cluster="practice-slurm"), alice.submit()]
    related = Job.objects.select_related("account__cluster", "owner", "group")
    query = prepared.Query(lambda ids: related.filter(pk__in=prepared.members(ids)))

    def whole(job):
        return [row and columns(row) for row in (job, job.account, job.cluster, job.owner, job.group)]

    for chosen in (jobs, jobs[1:2], []):
        ids = [job.pk for job in chosen]
        wanted = [whole(job) for job in related.filter(pk__in=ids)]
        with django_assert_num_queries(1):
            assert [whole(job) for job in query.rows(ids)] == wanted


def test_a_column_that_was_left_out_is_read_when_it_is_needed(alice, django_assert_num_queries):
    job = alice.submit()
    (row,) = prepared.Query(lambda job: Submission.objects.filter(job=job).only("job", "closed")).of(job)
    with django_assert_num_queries(0):
        assert row.job is job
        assert row.closed is False
    assert row.options == job.submissions.get().options


def test_ids_come_as_numbers_however_many_there_are(alice):
    assert prepared.ids(Job.objects.values("id")) == []
    first, second = alice.submit(name="100%"), alice.submit()
    assert sorted(prepared.ids(Job.objects.values("id"))) == [first.pk, second.pk]
    assert prepared.ids(Job.objects.filter(name__icontains="0%").values("id")) == [first.pk]


def test_a_fingerprint_changes_with_its_own_rows_alone(alice):
    job, other = alice.submit(), alice.submit()
    queries = [
        prepared.Query(lambda job: Event.objects.filter(job=job).values_list("text", "time")),
        prepared.Query(lambda job: Job.objects.filter(pk=job).values_list("metrics", "exit_code", "reason")),
    ]
    for change, changed in (
        (lambda: other.events.update(text="Other."), [False, False]),
        (lambda: job.events.update(text=HOSTILE), [True, False]),
        (lambda: job.events.all().delete(), [True, False]),
        (lambda: Job.objects.update(exit_code=0), [False, True]),
        (lambda: Job.objects.update(metrics={"loss": 1}), [False, True]),
    ):
        before = prepared.fingerprints(queries, job.pk)
        change()
        assert [old != new for old, new in zip(before, prepared.fingerprints(queries, job.pk), strict=True)] == changed


def test_only_the_named_fields_are_saved(alice):
    job = alice.submit(name="before")
    job.name, job.reason = "after", "Because."
    prepared.save(job, ["reason"])
    assert Job.objects.values_list("name", "reason").get() == ("before", "Because.")


def test_postgresql_keeps_the_plan_and_a_rollback_does_no_harm(alice):
    job = alice.submit()
    query = prepared.Query(lambda pk: Job.objects.filter(pk=pk).values_list("seed", "code_hash"))
    for _ in range(2):
        with transaction.atomic():
            query.tuples(job.pk)
            transaction.set_rollback(True)
        assert [query.tuples(job.pk) for _ in range(3)] == [[(job.seed, job.code_hash)]] * 3
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT statement FROM pg_prepared_statements")
            assert sum('AS "code_hash" FROM' in text for (text,) in cursor.fetchall()) == 1
