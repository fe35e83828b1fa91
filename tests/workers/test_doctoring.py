"""Journals and logs of sick and healthy jobs, at the default patience, with the node's clock run ahead of time."""

import time

import pytest

from clusters.models import Cluster
from gpuportal.doctor.causes import CauseReader
from gpuportal.schedulers.values import Cause, Phase, Status
from jobs.models import Examination, Job
from workers import submitting

BUSY = {"index": 0, "uuid": "GPU-1", "name": "A100", "utilisation": 95, "memory_mb": 39000, "total_mb": 40960}
BUSY |= {"throttle": ["power"], "ours": True, "foreign": []}
MINER = {"pid": 4242, "name": "<b>miner</b>", "user": "eve", "memory_mb": 9216}
NO_CUDA = b"Could not find cuda drivers on your machine, GPU will not be used.\nSkipping registering GPU devices...\n"


class Node:
    """Writes what a runner would, five seconds at a time."""

    def __init__(self, run, monkeypatch):
        self.run, self.now, self.step = run, time.time(), 0
        monkeypatch.setattr(time, "time", lambda: self.now)
        run.say("start", node="gpu7", python="3.11")

    def rest(self, seconds, gpus=({},), **sample):
        for _ in range(seconds // 5):
            self.now += 5
            listed = gpus and [{**BUSY, "index": n, "uuid": f"GPU-{n}", **gpu} for n, gpu in enumerate(gpus)]
            self.run.say("sample", **{"node": "gpu7", "seconds": 5, "cpus": 1, "memory_mb": 900, **sample}, gpus=listed)
        return self

    def train(self, seconds, step_seconds=0.2, pace=(), loss=0.5, **sample):
        span = max(5, int(step_seconds))
        for _ in range(seconds // span):
            self.rest(span, **sample)
            steps = round(span / step_seconds)
            self.step += steps
            self.run.say("progress", epoch=1, epochs=9, step=self.step, steps=10**6, metrics={"loss": loss})
            timed = {"call": "1", "epoch": 1, "step": self.step, "seconds": span, "steps": steps, "step_seconds": span}
            self.run.say("pace", **timed, **{name: share * span for name, share in dict(pace).items()})
        return self

    @property
    def findings(self):
        return self.run.follow().findings

    @property
    def causes(self):
        return [finding["cause"] for finding in self.findings]

    def only(self, cause):
        assert self.causes == [cause]
        return self.findings[0]


@pytest.fixture
def node(run, monkeypatch):
    return Node(run, monkeypatch)


def labels(finding):
    return [remedy["label"] for remedy in finding["remedies"]]


def test_a_healthy_job_has_no_finding_at_any_time(node, run):
    idle = [{"utilisation": 0}]
    run.print(b"failed to allocate 13.45G from device: CUDA_ERROR_OUT_OF_MEMORY: out of memory\n")
    assert node.rest(600, idle).causes == []  # it prepares its data
    for _ in range(3):
        assert node.train(200, pace={"data_seconds": 0.1, "saving_seconds": 0.01}).causes == []
        assert node.rest(150, idle).causes == []  # a metric on the CPU
        assert node.train(5).causes == []
    assert node.rest(900, idle).causes == []
    run.finish()
    assert (run.sync().state, run.job.findings, run.events("finding")) == ("succeeded", [], [])


def test_a_full_but_idle_gpu_is_starved_and_the_oom_warning_is_called_harmless(node, run):
    run.print(b"failed to allocate 13.45G from device: CUDA_ERROR_OUT_OF_MEMORY: out of memory\nEpoch 1/9\n")
    finding = node.train(120, 30, {"data_seconds": 0.99}, gpus=[{"utilisation": 0}]).only("slow-data-loading")
    for part in ("A step takes 30 s", "utilisation is 0%", "memory is 95% full", "is harmless", "1.0 of its 1 CPU"):
        assert part in finding["evidence"]
    assert (labels(finding), finding["fatal"], run.job.step_seconds) == (["Resume with 4 CPUs"], False, 30)
    assert node.train(900).causes == []
    assert len(run.events("finding")) == 1


@pytest.mark.parametrize(
    ("gpus", "pace", "causes"),
    [
        ([{"utilisation": 0}], {}, ["idle-gpu"]),
        ([{"utilisation": 1}], {"data_seconds": 0.01}, ["idle-gpu"]),
        ([{"utilisation": 0, "ours": False, "memory_mb": 3}], {}, ["cpu-fallback"]),
        ([{"utilisation": 15}], {}, []),
        ([{"utilisation": 90}], {"data_seconds": 0.9}, []),
        ([{"utilisation": None, "memory_mb": "[N/A]", "ours": None}], {}, []),
        (None, {}, []),
        (None, {"data_seconds": 0.9}, ["slow-data-loading"]),
        ([{}], {"summary_seconds": 0.5}, ["slow-summaries"]),
        ([{}], {"script_saving_seconds": 0.5}, ["slow-saving"]),
    ],
)
def test_what_two_minutes_of_training_show(node, gpus, pace, causes):
    assert node.train(30, gpus=gpus, pace=pace).causes == []
    assert node.train(90, gpus=gpus, pace=pace).causes == causes


@pytest.mark.job(gpus=2)
def test_a_gpu_that_the_script_leaves_out_is_named(node):
    finding = node.train(120, gpus=[{}, {"utilisation": 0}]).only("idle-gpu")
    assert (finding["title"], labels(finding)) == ("The script uses 1 of its 2 GPUs.", ["Resume with 1 GPU"])
    assert "GPU 1 of gpu7" in finding["evidence"]


@pytest.mark.job(gpus=2)
def test_a_slowdown_names_the_foreign_process_and_its_report_outlasts_the_move(node, run):
    node.train(640, 32, gpus=[{}, {}])
    assert run.get("slowdown").status_code == 404
    finding = node.train(600, 100, gpus=[{}, {"foreign": [MINER]}]).only("slowdown")
    assert "It took 32 s a step until epoch 1, step 21" in finding["evidence"]
    assert "(<b>miner</b>, pid 4242, user eve, 9 GB) has been on GPU 1 of gpu7 since" in finding["evidence"]
    assert labels(finding) == ["Resume on another node", "Resume with the node to yourself"]
    assert "&lt;b&gt;miner" in run.page()
    assert "<b>miner" not in run.page()

    assert run.post("remedy", label="Resume on another node")["state"] == "submitting"
    assert (run.job.findings, run.job.site_options, run.sent.leaving) == ([], {"exclude": "gpu7"}, True)
    assert "--exclude=gpu7" in run.job.submissions.latest().submit_file
    assert "cannot be resumed" in run.post("remedy", 409, label="Resume on another node")["detail"]
    report = run.get("slowdown").text
    assert "Slurm job:     1\n" in report
    assert "gpu7, GPU 1 (A100, GPU-1): utilisation 95%, memory 38.1 GB, other processes 1" in report


@pytest.mark.parametrize(
    ("step_seconds", "gpu", "evidence"),
    [
        (0.34, {}, None),
        (0.34, {"foreign": [MINER]}, "pid 4242"),
        (1, {}, "No other process was seen"),
        (1, {"foreign": None}, "is unknown"),
        (1, {"throttle": ["thermal"], "clock_mhz": 300, "max_clock_mhz": 1410}, "throttled (thermal)"),
    ],
)
def test_a_slowdown_says_what_was_seen_and_a_slight_one_needs_a_suspect(node, step_seconds, gpu, evidence):
    findings = node.train(120).train(90, step_seconds, gpus=[gpu]).findings
    assert [evidence in finding["evidence"] for finding in findings] == [True] * bool(evidence)


def test_a_stall_is_told_sooner_if_nothing_works_and_goes_when_training_does(node):
    assert node.train(60).rest(170, [{"utilisation": 0}], cpus=0).causes == []
    assert "use no CPU" in node.rest(15, [{"utilisation": 0}], cpus=0).only("stall")["evidence"]
    assert node.train(10).causes == []
    assert node.rest(3600).causes == []  # a long evaluation


@pytest.mark.job(gpus=2)
def test_ranks_that_spin_are_stalled_after_half_an_hour(node):
    assert node.train(60, gpus=[{}, {}]).rest(1700, [{}, {}]).causes == []
    assert "still busy" in node.rest(300, [{}, {}]).only("stall")["evidence"]


@pytest.mark.parametrize(
    ("gpus", "last"), [(None, False), ([{"utilisation": None}], False), ([{"utilisation": 0}], True)]
)
def test_a_stall_takes_longer_to_tell_with_the_gpu_unknown_or_the_call_over(node, run, gpus, last):
    node.train(60)
    run.say("pace", seconds=0, steps=0, last=last)
    assert node.rest(580, gpus, cpus=0).causes == []
    assert node.rest(30, gpus, cpus=0).causes == ["stall"]


def test_other_work_between_steps_is_not_training_with_an_idle_gpu(node, run):
    idle = [{"utilisation": 0}]
    assert node.train(20).rest(300, idle).train(10).causes == []
    assert node.train(600).rest(900, idle).train(10).causes == []


def test_a_bar_over_files_is_not_training_on_the_cpu(node, run):
    for count in range(1, 30):
        run.print(b"\r%3d%%|##  | %d/100 [00:10<00:10, 10.0s/it]" % (count, count))
        assert node.rest(10, [{"utilisation": 0, "ours": False, "memory_mb": 3}]).causes == []


def test_a_gpu_left_idle_is_found_though_the_script_prints(node, run):
    node.train(120)
    for minute in range(5, 35, 5):
        run.print(b"Network error, entering retry loop.\n")
        run.follow()
        node.rest(295, [{"utilisation": 0}])
        assert node.rest(5, [{"utilisation": 0}]).causes == ["idle-gpu"] * (minute == 30)


def test_a_caught_error_shows_only_once_nothing_moves(node, run):
    run.print(b"Traceback (most recent call last):\nModuleNotFoundError: No module named 'apex'\n")
    assert (node.rest(5).causes, node.rest(120).causes) == ([], [])
    assert node.rest(70, [{"utilisation": 0}], cpus=0).causes == ["missing-module"]


def test_a_printed_nan_goes_with_its_start(node, run):
    run.print(b"step 1 loss: 0.5\nstep 2 loss: nan\nstep 3 loss: nan\n")
    assert node.causes == ["nan-loss"]
    run.say("start", 2)
    run.print(b"hello\n", 2)
    assert node.causes == []


def test_a_past_slowdown_keeps_its_cause_and_outlasts_a_slight_one(node, run):
    node.train(600, pace={"data_seconds": 0.01})
    assert node.train(300, 5, {"data_seconds": 0.8}).causes == ["slowdown"]
    for step_seconds in (0.2, 0.2, 0.35):
        finding = node.train(200, step_seconds, {"data_seconds": 0.01}).only("slowdown")
        assert "was 25.0 times slower" in finding["title"]
        assert "wait for data grew from 1% to 80%" in finding["evidence"]
    assert "wait for data grew" in run.get("slowdown").text


def test_the_old_log_of_a_job_that_the_hook_followed_is_not_read(run):
    run.say("start")
    run.say("epoch", epoch=2, epochs=5, position=2, metrics={"loss": 0.123})
    run.print(b"Epoch 7/9 loss: 0.1\n")
    run.follow()
    Examination.objects.all().delete()
    run.say("notice", text="hello")
    assert (run.follow().epoch, run.job.metrics) == (2, {"loss": 0.123})


def test_a_script_that_prints_is_not_stalled(node, run):
    for _ in range(10):
        run.print(b"waiting for the simulator\n")
        assert node.rest(120, None, cpus=0).causes == []


def test_a_nan_loss_stays_on_a_job_that_succeeds(node, run):
    assert node.train(10).train(5, loss=None).train(5).causes == []
    assert "since epoch 1, step 125" in node.train(10, loss=None).only("nan-loss")["title"]
    run.finish()
    assert (run.sync().state, node.causes) == ("succeeded", ["nan-loss"])


@pytest.mark.job(memory_mb=8192)
def test_memory_near_its_limit_offers_more(node, run):
    assert node.train(30, memory_mb=7000).causes == []
    assert labels(node.train(30, memory_mb=7800).only("memory-near-limit")) == ["Resume with 12 GB"]
    job = run.hear(Status(Phase.HELD, Cause.MEMORY))
    assert [(finding["cause"], labels(finding)) for finding in job.findings] == [("host-oom", ["Resume with 16 GB"])]
    assert run.page().count("more than the 8,192 MB") == 2  # beside the state, and in the timeline
    run.person.browser.post(f"/jobs/{job.pk}/remedy", {"label": "Resume with 16 GB"})
    assert (run.job.state, run.job.memory_mb) == ("submitting", 16384)


@pytest.mark.job(memory_mb=32000)
def test_a_remedy_that_the_cluster_cannot_meet_changes_nothing(node, run):
    (label,) = labels(node.train(30, memory_mb=31000).only("memory-near-limit"))
    page = run.person.browser.post(f"/jobs/{run.job_id}/remedy", {"label": label}, follow=True).text
    assert "The job was not changed" in page
    assert (run.job.state, run.job.submissions.count()) == ("running", 1)
    assert "not among the remedies" in run.post("remedy", 409, label="Resume with 1 GB")["detail"]


@pytest.mark.job(memory_mb=32000, cpus=16)
def test_far_too_large_a_request(node):
    assert node.train(200).causes == []
    assert labels(node.train(200).only("over-requested")) == ["Resume with 2 GB and 2 CPUs"]


def test_the_runners_own_saving_offers_an_interval(node, run):
    (label,) = labels(node.train(120, pace={"saving_seconds": 0.5}).only("slow-saving"))
    run.post("remedy", label=label)
    assert (run.job.checkpoint_minutes, run.job.checkpoint_epochs) == (5, None)


def test_telemetry_is_charted_with_gaps_for_the_unknown_and_stays_small(node, run):
    node.train(10).rest(5, None).rest(5, [{"utilisation": "[N/A]"}]).train(5).run.follow()
    charts = {chart["name"]: dict(chart["lines"]) for chart in run.get("telemetry").json()["charts"]}
    assert [value for _, value in charts["utilisation"]["GPU 0"]] == [95, 95, None, None, 95]
    assert [value for _, value in charts["step"]["whole step"]] == [0.2] * 3
    node.rest(10_000).run.follow()
    (line,) = run.get("telemetry").json()["charts"][1]["lines"]
    assert 120 <= len(line[1]) <= 240


@pytest.mark.parametrize("odd", [None, -1, 1e308, "x\0", [], [None, 3], {"a": 1}, True])
def test_nonsense_in_telemetry_is_passed_over(node, run, odd, caplog):
    gpu = dict.fromkeys([*BUSY, "clock_mhz"], odd)
    for gpus in (odd, [gpu], [{"foreign": [dict.fromkeys(MINER, odd)]}]):
        run.say("sample", seconds=5, gpus=gpus, **dict.fromkeys(("node", "cpus", "memory_mb", "io_wait"), odd))
    run.say("pace", seconds=5, **dict.fromkeys(("call", "steps", "step_seconds", "data_seconds", "unit"), odd))
    assert (node.causes, caplog.records) == ([], [])
    assert "Speed and resources" in run.page()


def test_printed_progress_stands_in_for_the_hook_and_a_replay_is_charted_once(run):
    run.say("start")
    for epoch in (1, 2, 3):
        run.print(f"Epoch {epoch}/4 - loss: 0.{epoch} - val_acc: 0.9\n".encode())
        job = run.follow()
    assert (job.epoch, job.epochs, job.metrics) == (3, 4, {"loss": 0.3, "val_acc": 0.9})
    run.say("start", 2)
    run.print(b"Epoch 2/4 - loss: 0.5 - val_acc: 0.9\nEpoch 3/4 - loss: 0.6 - val_acc: 0.9\n", 2)
    run.finish(2)
    run.sync()
    assert run.get("metrics").json()["loss"] == [[1, 0.1], [2, 0.5], [3, 0.6]]


def test_a_log_of_steps_alone_shows_on_the_page(run):
    run.say("start")
    run.print(b"".join(b"step %d/500 loss 0.5 (0.25 s/it)\n" % step for step in (10, 20, 30)))
    job = run.follow()
    assert (job.epoch, job.step, job.steps, job.step_seconds) == (None, 30, 500, 0.25)
    assert job.seconds_left == pytest.approx(470 * 0.25)
    assert "Step 30 of 500" in run.page()
    assert run.person.browser.get(f"/jobs/{job.pk}/charts").json()["axes"] == {"loss": "step"}


def test_a_followed_loop_keeps_its_own_figures_and_gains_the_printed_ones(run):
    run.say("start")
    run.say("epoch", epoch=1, epochs=5, position=1, metrics={"loss": 0.123})
    run.print(b"Epoch 7/9 loss: 0.1 accuracy: 0.8\n")
    job = run.follow()
    assert (job.epoch, job.epochs, job.metrics) == (1, 5, {"loss": 0.123, "accuracy": 0.8})


def test_a_failure_has_its_cause_and_only_the_last_starts_log_counts(run):
    run.say("start", node="gpu1")
    run.print(b"ModuleNotFoundError: No module named 'timm'\n")
    run.follow()
    run.say("start", 2, node="gpu2")
    run.say("protection", 2, level="exact", method="keras")
    run.print(b"ResourceExhaustedError: OOM when allocating tensor with shape[64,512] on device:GPU:0\n", 2)
    assert run.follow().findings == []
    run.finish(2, exit_code=1, model=None)
    (finding,) = run.sync().findings
    assert (finding["cause"], finding["fatal"]) == ("gpu-oom", True)
    run.post("remedy", label="Resume with a memory budget")
    run.leave(Cause.EXITED)
    assert (run.submit().findings, run.spec["memory_budget"]) == ([], "auto")


def test_a_refusal_has_its_cause(run):
    run.job.submissions.update(scheduler_id="")
    Job.objects.update(state="submitting")
    said = "sbatch: error: Batch job submission failed: Invalid account or account/partition combination specified"
    submitting.give_up(run.links[run.job.account_id], run.job.submissions.get(), said)
    assert [(finding["cause"], finding["fatal"]) for finding in run.job.findings] == [("invalid-account", True)]


@pytest.mark.parametrize(("practice", "gpus", "causes"), [(True, 1, []), (False, 0, []), (False, 1, ["cpu-fallback"])])
def test_training_on_the_cpu_is_a_finding_only_with_a_real_gpu_requested(run, practice, gpus, causes):
    Cluster.objects.update(practice=practice)
    Job.objects.update(gpus=gpus)
    run.say("start")
    run.print(NO_CUDA + b"Epoch 1/3\n150/150 - 912s - loss: 1.0\nEpoch 2/3\n")
    assert [finding["cause"] for finding in run.follow().findings] == causes


def test_a_fault_of_the_doctor_or_notes_it_cannot_read_do_not_stop_the_job(run, monkeypatch, caplog):
    run.say("start")
    run.follow()
    Examination.objects.update(notes={"vitals": 7})
    monkeypatch.setattr(CauseReader, "feed", lambda *_: 1 / 0)
    run.print(b"hello\n")
    run.finish()
    assert (run.sync().state, run.log) == ("succeeded", b"hello\n")
    assert "The doctor failed" in caplog.text


def test_a_finding_stored_without_a_title_or_source_still_shows_and_goes(run):
    run.hear(Status(Phase.HELD, Cause.MEMORY))
    Job.objects.update(findings=[{"cause": "host-oom", "fatal": True, "evidence": "e", "advice": "a"}])
    assert "more than the 2,048 MB" in run.page()
    assert run.post("resume")["findings"] == []
