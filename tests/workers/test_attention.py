"""What staff are shown, what they can do about it, and the record of that."""

import time
from collections import Counter
from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from clusters.models import Account, AuditEntry
from gpuportal.doctor.findings import Finding
from gpuportal.schedulers.values import Cause, Phase, Status
from jobs import actions, admission, findings
from jobs.models import Job, Start
from jobs.transitions import locked
from tests import labs
from tests.jobs.test_occupancy import metrics
from tests.people import Person

WHY = "=Idle <b>all</b> night"


def listed(staff):
    items = staff.get("usage/attention").json()["items"]
    assert ("Nothing needs attention" in staff.page("/usage/attention")) == (not items)
    counted = {key[1:]: value for key, value in metrics(staff).items() if key[0] == "needs_attention" and value}
    assert counted == Counter((item["cluster"], item["kind"]) for item in items)
    return items


def act(person, action, job, reason=WHY):
    return person.api.post(f"/api/v1/usage/attention/{action}", {"job": job, "reason": reason}, "application/json")


def ran(person, state, cause="", node="n1"):
    job = person.submit(cluster="practice-slurm")
    now = timezone.now()
    job.starts.create(owner=person.user, cluster=job.cluster, number=1, node=node, gpus=1, began=now, last_seen=now)
    with locked(job.pk) as job:
        found = [Finding(cause, state == "failed", f"It had {cause}.", "", "")] if cause else []
        findings.put(job, findings.LOG, found)
        job.state, job.finished, job.start_count, job.exit_code = state, now, 1, 1
        job.starts.update(ended=now)


def test_an_idle_gpu_is_listed_with_its_evidence_until_it_works(run, staff):
    began = time.time() - 3000

    def sample(first, utilisation):
        for moment in range(first, first + 1200, 60):
            gpus = [{"index": 0, "utilisation": utilisation}]
            run.say("sample", time=began + moment, node="n1", seconds=60, cpus=1, gpus=gpus)
        run.follow()

    run.say("start", time=began, node="n1")
    run.follow()
    assert listed(staff) == []
    sample(60, 0)
    (item,) = listed(staff)
    assert (item["kind"], item["job"], item["owner"]) == ("idle-gpu", run.job_id, "alice")
    assert "under 5% for 20 min" in item["evidence"][0]
    sample(1260, 90)
    assert listed(staff) == []


def test_a_held_job_is_listed_with_its_age(run, staff):
    run.hear(Status(Phase.HELD, Cause.MEMORY, "over its cgroup limit"))
    run.job.events.update(time=F("time") - timedelta(hours=2))
    (item,) = listed(staff)
    assert (item["kind"], item["age_seconds"]) == ("held", pytest.approx(7200, abs=60))
    assert "memory" in item["title"]
    assert "over its cgroup limit" in item["evidence"][0]


def test_restarts_are_a_loop_only_while_none_saves(run, staff):
    for start in (1, 2, 3):
        assert listed(staff) == []
        run.say("start", start, node="n2")
        run.say("interrupted", start)
        run.follow()
    (item,) = listed(staff)
    assert (item["kind"], item["evidence"][1]) == ("restart-loop", "They ran on n2.")
    run.checkpoint(1, start=4)
    run.follow()
    assert listed(staff) == []


def test_a_node_is_listed_for_its_own_faults_and_not_for_a_scripts(alice, bob, staff):
    for cause in ("", "", "", "missing-module"):
        ran(alice, "failed", cause)
    ran(bob, "failed", "gpu-oom")
    ran(bob, "succeeded", "slowdown", node="n1, n2")
    ran(bob, "failed", "gpu-hardware")
    assert listed(staff) == []
    ran(bob, "failed", "gpu-busy")
    (item,) = listed(staff)
    assert (item["node"], item["title"]) == ("n1", "1 job slowed and 2 jobs failed here.")
    Start.objects.update(ended=F("ended") - timedelta(days=2))
    assert listed(staff) == []


def test_a_node_is_listed_when_everybodys_jobs_fail_there(alice, bob, staff):
    for person in (alice, bob, staff):
        ran(person, "failed")
    assert [item["title"] for item in listed(staff)] == ["3 jobs failed here."]
    ran(alice, "succeeded")
    assert listed(staff) == []


def test_jobs_that_outgrew_their_disk_under_the_last_release_blame_no_node(alice, bob, staff):
    for person in (alice, bob, staff):
        ran(person, "failed")
    Job.objects.update(findings=[{"cause": "disk-full", "fatal": True, "evidence": "Over.", "advice": "Ask for more."}])
    assert listed(staff) == []


def test_a_connection_is_listed_if_it_is_shared_or_has_jobs(alice, staff):
    job, lost = alice.submit(), timezone.now() - timedelta(minutes=5)
    own = Account.objects.create(cluster=job.cluster, owner=alice.user, state="dropped", problem="Signed out.")
    Account.objects.filter(cluster__name="practice-slurm").update(problem="Timed out.", last_contact=lost)
    (item,) = listed(staff)
    assert (item["cluster"], item["evidence"]) == ("practice-slurm", ["Timed out."])
    assert item["age_seconds"] == pytest.approx(300, abs=60)
    Job.objects.update(account=own)
    assert [item["owner"] for item in listed(staff)] == [None, "alice"]


def test_the_owner_reads_why_staff_paused_a_job_until_it_is_resumed(run, staff):
    assert act(staff, "pause", run.job_id).status_code == 202
    assert act(staff, "pause", run.job_id).status_code == 409
    note = "Paused by staff, of the portal&#x27;s staff: =Idle &lt;b&gt;all&lt;/b&gt; night</p>"
    assert run.page().count(note) == 1
    assert run.leave().state == "paused"
    job = run.person.get(f"jobs/{run.job_id}").json()
    assert (job["intervention"]["reason"], job["reason"].endswith(WHY)) == (WHY, True)
    assert run.page().count(note) == 1
    assert run.post("resume")["intervention"] is None
    assert any(WHY in text for text in run.events("request"))


def test_a_pause_that_the_script_outran_leaves_no_note(run, staff):
    run.say("start")
    run.follow()
    act(staff, "pause", run.job_id)
    run.finish()
    assert (run.sync().state, run.job.staff_note) == ("succeeded", "")


@pytest.mark.parametrize(("action", "state"), [("pause", "paused"), ("cancel", "cancelled")])
def test_staff_stop_a_waiting_job_and_the_next_gets_its_turn(alice, staff, action, state):
    labs.limit(alice, gpus=1)
    first, second, third = (alice.submit() for _ in range(3))
    assert labs.states(second) == ["waiting"]
    assert act(staff, action, second.pk).json()["state"] == state
    assert alice.get(f"jobs/{second.pk}").json()["reason"].endswith(WHY)
    actions.cancel(first.pk)
    admission.admit_due()
    assert labs.states(second, third) == [state, "submitting"]


@pytest.mark.parametrize("action", ["resume", "cancel"])
def test_the_note_of_a_pause_goes_when_the_whole_sweep_moves_on(alice, staff, action):
    sweep = alice.send("sweeps", grid="--lr 1 2").json()
    assert act(staff, "pause", sweep["jobs"][1]).json()["state"] == "paused"
    assert alice.api.post(f"/api/v1/sweeps/{sweep['id']}/{action}", {}, "application/json").status_code == 202
    assert alice.get(f"jobs/{sweep['jobs'][1]}").json()["intervention"] is None


def test_the_audit_outlives_the_job_and_the_people(run, staff):
    assert staff.browser.post("/usage/attention/cancel", {"job": f"#{run.job_id}", "reason": WHY}).status_code == 302
    actions.delete(run.leave().pk)
    staff.user.delete()
    reader = Person("reader", is_staff=True)
    (entry,) = reader.get(f"usage/audit?q=alice+%23{run.job_id}").json()["items"]
    assert entry.pop("time")
    assert entry == {
        "id": entry["id"],
        **{"actor": "staff", "action": "cancel", "owner": "alice"},
        **{"job": run.job_id, "subject": "train.py", "reason": WHY},
    }
    assert reader.get(f"usage/audit?q=bob+{'9' * 30}").json() == {"items": [], "count": 0}
    assert "&lt;b&gt;all" in reader.page("/usage/audit")
    assert f'"\'{WHY}"' in reader.page("/usage/audit.csv")


def test_a_refused_action_leaves_no_trace(run, staff, bob):
    assert act(bob, "cancel", run.job_id).status_code == 403
    assert bob.browser.post("/usage/attention/cancel", {"job": run.job_id, "reason": WHY}).status_code == 403
    for route in ("usage/attention", "usage/audit"):
        assert (bob.get(route).status_code, bob.browser.get(f"/{route}").status_code) == (403, 403)
    assert bob.browser.get("/usage/audit.csv").status_code == 403
    for reason in ("", " \n\0\u200b", "x" * 1001):
        assert list(act(staff, "cancel", run.job_id, reason).json()["errors"]) == ["reason"]
    assert [act(staff, "cancel", job).status_code for job in ("x", "9" * 30, 10**17)] == [422, 422, 404]
    run.finish()
    revision = run.sync().revision
    page = staff.browser.post("/usage/attention/cancel", {"job": run.job_id, "reason": "Typed with care"})
    assert (page.status_code, "already ended" in page.text, "Typed with care" in page.text) == (409, True, True)
    assert (run.job.revision, run.job.intervention, AuditEntry.objects.count()) == (revision, {}, 0)


def test_what_staff_do_to_accounts_and_sign_ins_is_audited(alice, staff):
    shared = Account.objects.first()
    own = Account.objects.create(cluster=shared.cluster, owner=alice.user, method="key", username="al")
    staff.browser.post("/admin/clusters/account/", {"action": "remove", "_selected_action": own.pk})
    people = [alice.user.pk, staff.user.pk]
    staff.browser.post("/admin/portal/user/", {"action": "make_links", "_selected_action": people})
    password = dict.fromkeys(("password1", "password2"), "a long new password") | {"usable_password": "true"}
    staff.browser.post(f"/admin/portal/user/{alice.user.pk}/password/", password)
    type(shared.cluster).objects.update(practice=False)
    staff.browser.post(f"{shared.get_absolute_url()}/disconnect")
    assert list(AuditEntry.objects.reverse().values_list("action", "owner")) == [
        *(("remove-account", "alice"), ("sign-in-link", "alice"), ("set-password", "alice")),
        ("disconnect-account", ""),
    ]


@pytest.mark.parametrize(("state", "times"), [("removed", 1), ("dropped", 2)])
def test_staff_end_a_job_that_is_out_of_reach_and_its_group_goes_on(run, bob, staff, state, times):
    run.hear(Status(Phase.RUNNING))
    run.checkpoint(3)
    run.sync()
    labs.group("lab", run.person, bob, gpus=1)
    behind = bob.submit()
    Account.objects.filter(pk=run.job.account_id).update(state=state)
    for _ in range(times):
        assert labs.states(run.job, behind) == ["running", "waiting"]
        assert act(staff, "cancel", run.job_id).status_code == 202
        admission.admit_due()
    assert labs.states(run.job, behind) == ["cancelled", "submitting"]
    assert Start.objects.get().ended == Start.objects.get().last_seen
