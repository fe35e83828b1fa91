import csv
import hashlib
import io
import math
import random
import re

import pytest
from django.core.files.base import ContentFile
from django.db import connection
from django.test.utils import CaptureQueriesContext

from jobs import series
from jobs.comparing import arguments, guessing
from jobs.models import Job, Series
from jobs.transitions import locked


def report(job_id, source=Series.Source.HOOK, **metrics):
    with locked(job_id) as job:
        series.append(job, {name: list(enumerate(values, 1)) for name, values in metrics.items()}, source)


def give_model(job_id, empty=False):
    job, data = Job.objects.get(pk=job_id), f"model {job_id}".encode()
    fields = {"kind": "model", "name": "model.tar.gz", "stage": "ready", "sha256": hashlib.sha256(data).hexdigest()}
    job.artifacts.create(submission=job.submissions.get(), file=ContentFile(data, "model"), empty=empty, **fields)


@pytest.fixture
def jobs(alice):
    listed = "--size 100\n--size 9\n--size 2e1 --note '=1+1<b>'\n--size 50\n--amp"
    ids = alice.send("sweeps", list=listed, arguments="--epochs 3").json()["jobs"]
    report(ids[0], val_loss=[0.9, 0.3, 0.8], val_acc=[0.1, 0.9, 0.2])
    report(ids[1], val_loss=[0.5, 0.4, None], val_acc=[0.5])
    report(ids[2], val_loss=[0.7, 0.6, 0.5])
    report(ids[3], val_loss=[None, math.inf])
    return ids


def compare(person, jobs, query="", route="compare"):
    return person.get(f"{route}?jobs={','.join(map(str, jobs))}&{query}")


@pytest.mark.parametrize(
    ("query", "order"),
    [
        ("", [0, 1, 2, 3, 4]),
        ("sort=-metric:val_loss", [2, 1, 0, 3, 4]),
        ("highest=val_loss", [0, 2, 1, 3, 4]),
        ("value=last", [2, 0, 1, 3, 4]),
        ("metric=val_acc&value=last", [1, 0, 2, 3, 4]),
        ("sort=argument:--size", [1, 2, 3, 0, 4]),
        ("sort=-argument:--size", [0, 3, 2, 1, 4]),
        ("sort=-job", [4, 3, 2, 1, 0]),
    ],
)
def test_numbers_sort_as_numbers_with_the_missing_last(alice, jobs, query, order):
    expected = [jobs[index] for index in order]
    assert [item["id"] for item in compare(alice, jobs, query).json()["items"]] == expected
    page = alice.page(f"/sweeps/{Job.objects.first().sweep_id}?{query}")
    assert list(map(int, re.findall(r'id="job-(\d+)"', page))) == expected
    assert "<b>" not in page


def test_a_comparison_has_what_differs_and_each_metrics_best(alice, jobs):
    report(jobs[0], Series.Source.LOG, val_loss=[0.01])
    answer = compare(alice, jobs).json()
    assert (answer["metric"], answer["arguments"]) == ("val_loss", ["--size", "--note", "--amp"])
    assert answer["directions"] == {"val_loss": "lowest", "val_acc": "highest"}
    assert [item["metrics"] for item in answer["items"][::3]] == [{"val_loss": 0.3, "val_acc": 0.9}, {"val_loss": None}]
    line = compare(alice, jobs[:2], route="compare/chart").json()["lines"][1]
    assert (line["label"], line["points"]) == (f"#{jobs[1]} size=9", [[1, 0.5], [2, 0.4], [3, None]])
    rows = list(csv.reader(io.StringIO(compare(alice, jobs, route="compare/csv").content.decode("utf-8-sig"))))
    assert rows[0][3:] == ["size", "note", "amp", "val_loss (lowest)", "val_acc (highest)"]
    assert rows[3][3:] == ["20.0", "'=1+1<b>", "", "0.5", ""]


def test_the_best_model_is_of_the_best_job_that_has_one(alice, jobs):
    give_model(jobs[3])
    assert "has a model" in compare(alice, jobs, route="compare/model").json()["detail"]
    give_model(jobs[0], empty=True), give_model(jobs[1]), give_model(jobs[2])
    response = compare(alice, jobs, route="compare/model")
    assert (response.getvalue(), response["Gpuportal-Job"]) == (f"model {jobs[1]}".encode(), str(jobs[1]))
    assert f"job-{jobs[1]}-model.tar.gz" in response["Content-Disposition"]
    page = alice.page(f"/sweeps/{Job.objects.first().sweep_id}?highest=val_loss")
    assert f"The best that has one is #{jobs[2]}" in page
    link = re.search(r'id="best-model"[^>]*href="(.+?)"', page)[1].replace("&amp;", "&")
    assert alice.browser.get(link).getvalue() == f"model {jobs[2]}".encode()


def test_wrong_choices_and_others_jobs_are_refused(alice, bob, jobs):
    for query in ("metric=val_los", "sort=size", "highest=x", "value=mean", "jobs=x", "metric=%00"):
        assert compare(alice, jobs, query).status_code == 422, query
    assert alice.get("compare").status_code == 422
    assert "Tick jobs" in alice.page("/compare")
    mixed = [bob.submit().pk, jobs[0]]
    for route in ("compare", "compare/chart", "compare/csv", "compare/model"):
        assert compare(bob, mixed, route=route).status_code == 404
        assert bob.browser.get(f"/{route}?jobs={jobs[0]}").status_code == 404
        assert bob.get(f"{route}?sweep={Job.objects.last().sweep_id}").status_code == 404


def test_a_sweeps_page_reads_no_metrics_file_and_polls_cheaply(alice, jobs):
    def visit(path, **headers):
        with CaptureQueriesContext(connection) as queries:
            response = alice.browser.get(path, headers=headers)
        assert all(query["sql"].lstrip("(").startswith("SELECT") for query in queries)
        return response, len(queries)

    large = alice.send("sweeps", grid="--lr 1..55").json()
    for job_id in large["jobs"][:20]:
        report(job_id, loss=[job_id])
    for each in Series.objects.all():
        each.path.unlink()
    page, count = visit(f"/sweeps/{large['id']}")
    assert count == visit(f"/sweeps/{Job.objects.last().sweep_id}")[1]
    assert "first 18 jobs" in page.text and "1 to 50 of 55" in page.text
    poll = re.search(r'hx-get="(/sweeps/.+?)"', page.text)[1]
    assert visit(poll, HX_Request="true")[0].status_code == 204
    report(large["jobs"][-1], loss=[-7.5])
    assert "<strong>-7.5</strong>" in visit(poll, HX_Request="true")[0].text


def test_summaries_follow_epochs_that_are_trained_again_and_older_jobs_need_none(alice):
    job, chance, x = alice.submit(), random.Random(1), 5

    def check():
        values = [y for _, y in series.read(job)["loss"] if y is not None]
        for query, choose in (("", min), ("highest=loss", max)):
            assert compare(alice, [job.pk], query).json()["items"][0]["metrics"]["loss"] == choose(values, default=None)

    for turn in range(15):
        new = [(x := x + chance.choice([1, 1, 1, 0, 0, -2]), chance.choice([None, *range(9)])) for _ in range(2)]
        series.append(job, {"loss": new})
        if turn % 5 == 3:
            job.series.update(lowest=None, highest=None, last_x=None, last_y=None)
        check()


def test_a_command_line_is_told_into_names_and_values():
    words = "a.yaml --lr=1 -v --shift -1 2 --tag x --tag y net.depth=3 data".split()  # noqa: SIM905
    assert arguments.named(words) == {
        **{"argument 1": "a.yaml", "--lr": "1", "-v": "yes", "--shift": "-1 2"},
        **{"--tag (1)": "x", "--tag": "y", "net.depth": "3", "argument 2": "data"},
    }
    assert sorted(["net101", "10", "Net50", "-1e-3"], key=arguments.order) == ["-1e-3", "10", "Net50", "net101"]


def test_a_metrics_direction_is_guessed_from_its_name():
    higher = ["val_accuracy", "acc@1", "eval/f1", "mAP50", "mean_io_u", "mIoU", "top5", "rougeL", "r2", "AUROC"]
    lower = ["loss", "dice_loss", "top1_err", "val_mae", "mape", "perplexity", "false_positives", "something"]
    assert [name for name in higher + lower if guessing.higher_is_better(name)] == higher
    assert guessing.main_metric(["lr", "loss", "eval_runtime", "eval_accuracy", "eval_loss"]) == "eval_loss"
    assert guessing.main_metric(["lr", "reward"]) == "reward"
