"""Jobs that wait on the real schedulers."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from clusters import leases
from clusters.models import Account
from gpuportal.practice.processes import wait_until
from gpuportal.schedulers.base import Scheduler
from gpuportal.schedulers.errors import Unreachable
from jobs import findings
from jobs.intake import prefill
from jobs.intake.form import JobForm
from jobs.models import Job
from portal.server import practice as rows
from workers import sampling, statuses, submitting, waiting
from workers.link import Address, Link
from workers.loop import AccountLoop

pytestmark = pytest.mark.slow

NO_CONTAINERS = """
cat > apptainer << 'END' && chmod +x apptainer && echo image > bad.sif
#!/bin/sh
case "$*" in
    *--version*) echo apptainer version 1.4.5 ;;
    *exit_37*) exit 37 ;;
    *) echo "FATAL: image format not recognized" >&2; exit 255 ;;
esac
END
echo "SINGULARITY = $PWD/apptainer" > "$(condor_config_val LOCAL_CONFIG_FILE)" && condor_restart -fast -daemon startd
"""


class Queue:
    def __init__(self, person, scheduler):
        self.person, self.cluster = person, f"practice-{scheduler}"
        account = Account.objects.get(cluster__name=self.cluster)
        self.link = Link(leases.acquire(account.pk), Address.of(account))
        self.undo = []
        sampling.read_offers(self.link, account)

    def sh(self, script, undo=None):
        reply = self.link.transport.run(script)
        assert reply.code == 0, reply.complaint
        self.undo += [undo] if undo else []
        return reply.text

    def occupy_gpulab(self, gpus, memory_mb):
        lines = f"executable=/bin/sleep\narguments=300\nrequest_gpus={gpus}\nrequest_memory={memory_mb}\n"
        job_id = self.sh(f"echo '{lines}+WantGPULab=true\nqueue' | condor_submit -terse").split()[0]
        self.undo.append(f"condor_rm {job_id}")
        left = f"{4 - gpus} {32768 - memory_mb}\n"  # once the jobs of earlier tests have gone too
        wait_until(lambda: self.sh("condor_status slot1@localhost -af GPUs Memory") == left, 60, "the slot's ad")

    def submit(self, **fields):
        job = self.person.submit(cluster=self.cluster, **fields)
        submitting.submit_due(self.link)
        return job

    def finding(self, job, words=""):
        """Once it has these words. Its remedies are checked against the form."""

        def look():
            statuses.query(self.link, self.link.listed())
            waiting.explain(self.link)
            job.refresh_from_db()
            print(job.state, job.reason, job.findings)
            return any(words in each.evidence for each in findings.of(job, findings.QUEUE))

        wait_until(look, 60, f"a finding with “{words}”")
        (finding,) = findings.of(job, findings.QUEUE)
        for remedy in finding.remedies:
            form = JobForm(self.person.user, prefill.like(job, prefill.as_fields(remedy.changes)))
            assert form.is_valid(), form.errors
        return finding

    def clear(self):
        self.link.scheduler.cancel([submission.handle for submission in self.link.listed()])
        for script in self.undo:
            self.sh(script)
        self.link.close()


@pytest.fixture
def queue(request, practice, alice, settings):
    settings.QUEUE_SECONDS = 0
    rows.register(practice.access)
    queue = Queue(alice, request.param)
    yield queue
    queue.clear()


def on(scheduler):
    return pytest.mark.parametrize("queue", [scheduler], indirect=True)


def changes(finding):
    return [remedy.changes for remedy in finding.remedies]


@on("htcondor")
def test_a_request_that_htcondor_cannot_match_is_named(queue):
    model = queue.submit(gpu_model="H100")
    clause = queue.submit(requirements='Memory > 0 && Machine == "nowhere"')
    both = queue.submit(gpu_model="V100", requirements="HasNothing")
    finding = queue.finding(model)
    assert finding.cause == "no-match"
    assert finding.title == "No machine matches this job, because of its GPU model “H100”."
    assert changes(finding) == [{"gpu_model": ""}, {"pools": ["gpulab", "backfill"]}]
    assert "With backfill as well, 2 GPUs match it" in finding.evidence
    assert changes(queue.finding(clause, 'No machine meets “Machine == "nowhere"”')) == [{"requirements": ""}]
    assert changes(queue.finding(both)) == [{"gpu_model": "", "requirements": ""}]


@on("htcondor")
def test_a_busy_pool_is_counted_once_for_alike_jobs_and_only_when_they_are_overdue(queue, settings, monkeypatch):
    queue.occupy_gpulab(gpus=3, memory_mb=28672)
    jobs = [queue.submit(memory_mb=8192) for _ in range(3)]
    finding = queue.finding(jobs[0], "With backfill as well, 6 GPUs match it and 2 are free")
    assert "4 GPUs match this job and 0 are free" in finding.evidence
    assert (finding.cause, finding.fatal) == ("queue-wait", False)
    assert "1 is unused, on machines without enough free memory" in finding.evidence
    assert changes(finding)[:2] == [{"memory_mb": 4096}, {"pools": ["gpulab", "backfill"]}]
    assert queue.finding(jobs[-1]) == finding

    scripts, run = [], queue.link.transport.run
    monkeypatch.setattr(
        queue.link.transport, "run", lambda script, **rest: scripts.append(script) or run(script, **rest)
    )
    with CaptureQueriesContext(connection) as queries:
        waiting.explain(queue.link)
    assert all(query["sql"].lstrip("(").startswith("SELECT") for query in queries)
    assert [sum(command in script for script in scripts) for command in ("condor_q", "condor_status")] == [1, 1]

    Job.objects.update(findings=[])
    settings.QUEUE_SECONDS = 3600
    scripts.clear()
    waiting.explain(queue.link)
    assert not scripts
    monkeypatch.setattr(waiting, "EARLY_SHARE", 0)
    waiting.explain(queue.link)
    assert scripts
    assert not any(job.findings for job in Job.objects.all())


@pytest.mark.full
@on("htcondor")
def test_a_job_whose_container_fails_its_test_stays_queued_and_says_why(queue):
    restore = 'rm "$(condor_config_val LOCAL_CONFIG_FILE)" && condor_restart -fast -daemon startd'
    queue.sh(NO_CONTAINERS, undo=restore)
    wait_until(lambda: "true" in queue.sh("condor_status -af HasSIF"), 90, "HTCondor to offer containers")
    job = queue.person.submit(cluster=queue.cluster)
    options = job.submissions.get().options | {"container": f"{queue.sh('pwd').strip()}/bad.sif"}
    job.submissions.update(options=options)
    submitting.submit_due(queue.link)
    finding = queue.finding(job, "Singularity test failed:FATAL: image format not recognized")
    assert finding.cause == "start-failure"

    def tries():
        statuses.query(queue.link, queue.link.listed())
        assert Job.objects.get().state == "queued"
        return int(queue.sh(f"condor_q {job.submissions.get().scheduler_id} -af NumShadowStarts"))

    first = tries()
    wait_until(lambda: tries() > first + 1, 60, "two more tries")
    assert changes(finding) == [{"requirements": '!stringListIMember(TARGET.Machine, "localhost")'}]
    assert queue.finding(queue.submit(**finding.remedies[0].changes), "No machine meets").cause == "no-match"


@on("slurm")
def test_slurms_maintenance_and_busy_nodes(queue):
    window = "scontrol create reservation=m starttime=now+3hours duration=60 users=root flags=maint nodes=ALL"
    queue.sh(window, undo="scontrol delete reservation=m")
    finding = queue.finding(queue.submit(minutes=600), "It expects a start by")
    assert (finding.cause, changes(finding)) == ("queue-wait", [{"minutes": 120}])
    assert "maintenance" in finding.title

    queue.sh("sbatch -J in-the-way -t 9 -w n1 --gres=gpu:1 --wrap 'sleep 300'", undo="scancel -n in-the-way")
    wait_until(lambda: queue.sh("squeue -h -t running -n in-the-way"), 60, "the other job")
    finding = queue.finding(queue.submit(gpus=2, minutes=9, exclude="n2", pools="preempt"), "2 GPUs match this job")
    assert changes(finding) == [{"gpus": 1}, {"exclude": ""}]


@on("slurm")
def test_slurms_partition_limits_and_drained_nodes(queue):
    update = "scontrol update PartitionName=normal"
    queue.sh(f"{update} MaxTime=60", undo=f"{update} MaxTime=2880")
    finding = queue.finding(queue.submit(minutes=600), "PartitionTimeLimit")
    assert (finding.cause, changes(finding)) == ("qos-limit", [{"minutes": 60}, {"pools": ["normal", "preempt"]}])
    assert "Jobs in preempt can be preempted" in finding.evidence

    queue.sh("scontrol update NodeName=n1 State=DRAIN Reason=fan", undo="scontrol update NodeName=n1 State=RESUME")
    finding = queue.finding(queue.submit(minutes=9, exclude="n2"), "2 are down or drained")
    assert (finding.cause, changes(finding)) == ("queue-wait", [{"exclude": ""}])


@pytest.mark.django_db(transaction=True)
@on("htcondor")
def test_the_loop_explains_a_wait_and_a_failure_to_is_no_problem_of_the_account(queue, settings, monkeypatch):
    def fail(*_):
        monkeypatch.setattr(Scheduler, "survey", survey)
        raise Unreachable("The collector is down.")

    settings.SCAN_SECONDS = 0.05
    survey = Scheduler.survey
    monkeypatch.setattr(waiting, "TICKS", 1)
    monkeypatch.setattr(Scheduler, "survey", fail)
    queue.person.submit(gpu_model="V100")
    loop, problems = AccountLoop(queue.link.lease), set()

    def explained():
        problems.update(Account.objects.values_list("problem", flat=True))
        return Job.objects.get().findings

    loop.start()
    try:
        wait_until(explained, 60, "the finding")
    finally:
        loop.stop()
        loop.join()
        wait_until(lambda: not loop._side, 60, "the side threads")
    assert (Job.objects.get().findings[0]["cause"], problems) == ("no-match", {""})
