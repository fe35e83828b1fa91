import re

import pytest
from django.core.files.base import ContentFile

from clusters.models import Account
from jobs import listings, logs, urls
from jobs.api.routes import router
from jobs.models import Examination, Group, Job, Quota
from jobs.transitions import locked
from tests.labs import act, group, limit, spend
from tests.people import Person, upload


@pytest.fixture
def lab(alice, bob):
    return group("lab", bob, leads=[alice])


@pytest.fixture
def shared(alice, lab):
    """A job with a log, a listed file and a checkpoint."""
    job = alice.submit(name="resnet", group="lab", cluster="practice-slurm")
    submission = job.submissions.get()
    checkpoint = {"kind": "checkpoint", "name": "checkpoint.tar", "epoch": 1, "stage": "ready"}
    job.artifacts.create(submission=submission, **checkpoint).file.save("checkpoint.tar", ContentFile(b"weights"))
    with locked(job.pk) as job:
        logs.append(job, b"loss 0.5\n")
    listings.write(job, job.account_id, listings.Listing([listings.File("plot.png", 1, 1, submission.pk, 1)], time=1))
    return job


def routes(job):
    for path, view in router.path_operations.items():
        for operation in view.operations if "job_id" in path else ():
            path = path.replace("{int:job_id}", str(job.pk)).replace("{name}", "checkpoint.tar")
            yield operation.methods[0], f"/api/v1{path}"


def pages(job):
    for pattern in urls.urlpatterns:
        if "job_id" in (path := str(pattern.pattern)):
            path = path.replace("<int:job_id>", str(job.pk)).replace("<str:name>", "checkpoint.tar")
            yield "/" + path.replace("<int:input_id>", str(job.inputs.get().pk))


def body(response):
    return response.getvalue().decode()


def test_a_member_reads_what_the_owner_reads_and_changes_nothing(alice, bob, staff, shared):
    before = Job.objects.values().get()
    for method, path in [*routes(shared), ("POST", f"/api/v1/jobs/{shared.pk}/share")]:
        expected = alice.api.get(path).status_code if method in ("GET", "HEAD") else 403
        assert [person.api.generic(method, path).status_code for person in (bob, staff)] == [expected, 404], path
    for path in [*pages(shared), f"/jobs/{shared.pk}/share"]:
        expected = 403 if path.endswith(("/again", "/resume")) else alice.browser.get(path).status_code
        assert bob.browser.get(path).status_code == expected, path
        if expected in (403, 405) or path.endswith("/files"):
            assert bob.browser.post(path).status_code == 403, path
        assert staff.browser.post(path).status_code == 404, path
    assert Job.objects.values().get() == before
    assert "Only its owner, alice" in act(bob, shared, "cancel", 403)["detail"]
    assert body(bob.get(f"jobs/{shared.pk}/log")) == "loss 0.5\n"
    assert body(bob.get(f"jobs/{shared.pk}/artifacts/checkpoint.tar")) == "weights"


@pytest.mark.parametrize("state", ["waiting", "running", "held", "failed"])
def test_a_member_gets_no_buttons(alice, bob, shared, state):
    finding = {"cause": "memory", "fatal": True, "title": "Memory", "remedies": [{"label": "More", "changes": {}}]}
    Job.objects.update(state=state, findings=[finding])
    for path in (f"/jobs/{shared.pk}", f"/jobs/{shared.pk}/files"):
        controls = [re.findall(r'form="act"|/again|/resume|/share', person.page(path)) for person in (alice, bob)]
        assert (bool(controls[0]), controls[1]) == (True, [])


def test_a_member_sees_no_secret_and_no_account(alice, bob, shared):
    private = {"username": "a_netid", "work_root": "/home/private/jobs", "problem": "a_netid@login: refused"}
    Account.objects.filter(pk=shared.account_id).update(owner=alice.user, **private)
    folder = "/home/private/jobs/1"
    shared.submissions.update(folder=folder, submit_file=f"cd {folder}", kept_because=f"{folder}/x is not here.")
    said = f"MY_TOKEN, GIT_TOKEN, a_netid, {folder} and grant-77."
    Job.objects.update(
        secrets=["MY_TOKEN"],
        git={"url": "https://example.org/x", "ref": "", "entry": "", "commit": "", "secret": "GIT_TOKEN"},
        site_options={"slurm_account": "grant-77"},
        datasets=[{"name": "d", "place": "d", "kind": "address", "source": "https://example.org/d?key=SIGNED"}],
        findings=[{"cause": "x", "fatal": True, "title": "Refused", "evidence": said}],
        warnings=[said],
        reason=said,
    )
    shared.artifacts.update(problem=said)
    Examination.objects.create(job=shared, report="User: a_netid")
    shared.events.create(kind="notice", text=f"{said} The secret OLD_TOKEN has been deleted.")

    def everything(person):
        answers = [person.api.get(path) for method, path in routes(shared) if method == "GET"]
        paths = [f"/jobs/{shared.pk}{end}" for end in ("", "?all", "/live", "/files")]
        answers += [person.get("jobs"), *map(person.browser.get, ["/jobs", "/groups/lab", *paths])]
        return "".join(map(body, answers))

    words = ["MY_TOKEN", "GIT_TOKEN", "OLD_TOKEN", "a_netid", "/home/private", "grant-77", "SIGNED"]
    words.append(shared.submissions.get().token)
    owners, members = everything(alice), everything(bob)
    assert [word for word in words if word in owners] == words
    assert [word for word in words if word in members] == []


def test_shared_jobs_are_listed_and_can_be_filtered(alice, bob, shared):
    own, _ = bob.submit(), alice.submit(name="private")

    def listed(query):
        return [(row["id"], row["owner"], row["group"]) for row in bob.get(f"jobs?{query}").json()["items"]]

    assert listed("") == [(own.pk, "bob", None), (shared.pk, "alice", "lab")]
    assert [listed("owner=bob"), listed("group=lab"), listed("group=%00x")] == [listed("")[:1], listed("")[1:], []]
    for page in (bob.page("/jobs"), bob.page("/jobs?group=lab"), bob.page("/groups/lab")):
        assert ("resnet" in page, "private" in page) == (True, False)
    assert "resnet" not in bob.page("/jobs?owner=bob")


def test_a_job_is_shared_on_the_form_and_from_its_page(alice, bob, lab):
    assert "<option>lab</option>" in alice.page("/jobs/new")
    alice.browser.post(
        "/jobs/new", {"script": upload(), "cluster": "practice-slurm", "pools": "normal", "group": "lab"}
    )
    job = Job.objects.get()
    for name, status in (("", 404), ("unknown", 404), ("lab", 200)):
        alice.browser.post(f"/jobs/{job.pk}/share", {"group": name})
        assert bob.get(f"jobs/{job.pk}").status_code == status
    assert [event.text for event in job.events.all()][1:] == ["No longer shared.", "Shared with the group lab."]


def test_a_job_is_shared_only_with_its_owners_groups(alice, bob, staff, shared):
    group("other", bob)
    assert "You are in no group “other”. Choose one of lab" in alice.refusal(group="other")
    assert "Ask the staff" in staff.refusal(group="lab")
    assert "group" in act(alice, shared, "share", 422, group="other")["errors"]
    assert "send it empty" in act(alice, shared, "share", 422)["detail"]
    response = alice.api.post(f"/api/v1/jobs/{shared.pk}/share", {"group": None}, content_type="application/json")
    assert response.json()["group"] is None


def test_a_resume_and_a_rerun_keep_the_group(alice, lab):
    job = alice.submit(group="lab")
    act(alice, job, "pause")
    assert "<option selected>lab</option>" in alice.page(f"/jobs/{job.pk}/resume")
    assert [act(alice, job, "resume")["group"], act(alice, job, "rerun", 201)["group"]] == ["lab", "lab"]
    assert act(alice, job, "rerun", 201, group="")["group"] is None
    lab.memberships.all().delete()
    assert act(alice, job, "rerun", 201)["group"] is None


@pytest.mark.parametrize("leaver", ["alice", "bob"])
def test_leaving_a_group_ends_access_both_ways(alice, bob, lab, shared, leaver):
    assert bob.submit(start_from=f"{shared.pk}").origin_label
    lab.memberships.filter(user__username=leaver).delete()
    assert [person.get(f"jobs/{shared.pk}").status_code for person in (alice, bob)] == [200, 404]
    assert bob.get("jobs").json()["count"] == 1
    assert "no job" in bob.refusal(start_from=f"{shared.pk}")


def test_members_see_the_groups_use_and_leads_also_each_members(alice, bob, staff, lab, shared):
    Quota.objects.create(group=lab, gpus=4, gpu_hours=100)
    spend(bob, 12.5)
    for person, sees_each in ((alice, True), (bob, False), (staff, True)):
        (answer,) = person.get("groups").json()["items"]
        assert answer == person.get("groups/lab").json()
        assert (answer["limits"]["gpus"], answer["used"]["gpus"], answer["used"]["gpu_hours"]) == (4, 1, 12.5)
        hours = {member["name"]: member["used"] and member["used"]["gpu_hours"] for member in answer["members"]}
        assert hours == ({"alice": 0, "bob": 12.5} if sees_each else {"alice": None, "bob": None})
        page = person.page("/groups/lab")
        assert "<strong>12.5</strong> of 100" in page
        assert ("/usage/history?group=lab" in page, "resnet" in page) == (sees_each, person is not staff)
    other = Person("carol")
    assert [other.get("groups/lab").status_code, other.browser.get("/groups/lab").status_code] == [404, 404]
    assert (other.get("groups").json()["count"], "You are in no group" in other.page("/groups")) == (0, True)


def test_the_pages_take_a_fixed_number_of_queries(alice, bob, django_assert_max_num_queries):
    limit(bob, gpus=1)
    for number in range(8):
        group(f"lab{number}", alice, bob, gpus=9)
        alice.submit(group="lab0")
    for path, most in (("/groups", 20), ("/groups/lab0", 14), ("/jobs", 6)):
        with django_assert_max_num_queries(most):
            bob.page(path)


def inline(prefix, rows, initial=0):
    fields = {f"{prefix}-{n}-{name}": value for n, row in enumerate(rows) for name, value in row.items()}
    return {f"{prefix}-TOTAL_FORMS": len(rows), f"{prefix}-INITIAL_FORMS": initial, **fields}


def test_staff_manage_a_group_in_the_admin(alice, bob, staff):
    members = [{"user": alice.user.pk, "is_lead": "on"}, {"user": bob.user.pk}]
    fields = {"name": "lab", **inline("memberships", members), **inline("quota", [{"gpus": 2, "period": "month"}])}
    twice = {**fields, **inline("memberships", members * 2)}
    assert "duplicate" in staff.browser.post("/admin/jobs/group/add/", twice).text
    assert staff.browser.post("/admin/jobs/group/add/", fields).status_code == 302
    assert alice.get("groups/lab").json()["limits"]["gpus"] == 2
    assert "alice" in staff.page("/admin/jobs/group/")

    lab, job = Group.objects.get(), bob.submit(group="lab")
    rows = [{"id": each.pk, "user": each.user_id} for each in lab.memberships.order_by("user")]
    rows[1]["DELETE"] = "on"
    fields = {"name": "lab", **inline("memberships", rows, 2), **inline("quota", [])}
    assert staff.browser.post(f"/admin/jobs/group/{lab.pk}/change/", fields).status_code == 302
    assert bob.get(f"jobs/{job.pk}").json()["group"] is None
    assert staff.browser.post(f"/admin/jobs/group/{lab.pk}/delete/", {"post": "yes"}).status_code == 302
    assert (Group.objects.count(), Job.objects.count()) == (0, 1)


def test_the_admin_refuses_a_quota_that_makes_no_sense(alice, staff):
    def add(**fields):
        return staff.browser.post("/admin/jobs/quota/add/", {"period": "month", **fields}).text

    assert add(default_for="users", gpus=1) == add(user=alice.user.pk, gpu_hours=0.5) == ""
    assert "exists already" in add(default_for="users")
    assert "exactly one" in add() and "exactly one" in add(user=staff.user.pk, default_for="groups")
    for bad in ("0", "-1", "nan", "inf", "1e30"):
        assert "errorlist" in add(default_for="groups", storage_gb=bad)
    assert Quota.objects.count() == 2
    assert "Each user (site default)" in staff.page("/admin/jobs/quota/")
