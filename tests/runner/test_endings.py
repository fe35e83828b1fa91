"""Only a script that ran to its end leaves a result, and only one that succeeded leaves a model."""

import os
import signal

import psutil
import pytest

from tests.runner.harness import is_gone, wait_for

WAITS = "import os, signal; print(os.getpid(), 'ready'); signal.pause()"


def started(job):
    start = job.start()
    start.wait_for_log("ready")
    return start


def test_a_start_describes_its_node_and_packages(make_job):
    start = make_job("open('out', 'w')").run(SLURMD_NODENAME="gpu7", SLURM_JOB_PARTITION="preempt")
    opening, packages = start.events()
    assert (opening["event"], opening["format"], opening["node"], opening["pool"]) == ("start", 1, "gpu7", "preempt")
    assert packages["packages"]["pytest"] == pytest.__version__


def test_on_htcondor_the_machine_ad_names_the_pool_and_gpus(make_job, tmp_path):
    (tmp_path / "ad").write_text(
        'Machine = "e1"\nPoolName = "CHTC"\nAssignedGPUs = "GPU-1a"\nGPUs_GPU_1a = [ DeviceName = "NVIDIA L40"; ]\n'
    )
    (opening,) = make_job("").run(_CONDOR_MACHINE_AD=str(tmp_path / "ad")).events("start")
    assert (opening["node"], opening["pool"], opening["gpus"]) == ("e1", "CHTC", ["NVIDIA L40"])


def test_sigterm_leaves_no_result_and_the_next_start_runs(make_job):
    job = make_job(f"import os\nif os.path.basename(os.getcwd()) == '0001': exec({WAITS!r})")
    first = started(job).stop()
    assert (first.status, first.result, first.events()[-1]["event"]) == (75, None, "interrupted")
    assert job.run().model_files() == {}
    assert "ready" in first.log


@pytest.mark.parametrize("handler", ["lambda *_: sys.exit(0)", "lambda *_: sys.exit(1)", "signal.SIG_IGN"])
def test_a_scripts_answer_to_sigterm_is_no_result(make_job, handler):
    start = started(make_job(f"import signal, sys; signal.signal(signal.SIGTERM, {handler}); {WAITS}")).stop()
    assert (start.status, start.result) == (75, None)


def test_an_eviction_that_reaches_the_script_first_is_no_failure(make_job):
    start = started(make_job(WAITS))
    script = int(start.log.split()[0])
    os.kill(script, signal.SIGTERM)
    wait_for(lambda: not psutil.pid_exists(script), "the runner to notice")
    start.process.terminate()
    assert (start.wait().status, start.result) == (75, None)


def test_a_killed_runner_takes_the_script_and_its_children_with_it(make_job):
    start = started(make_job(f"import subprocess; print(subprocess.Popen(['sleep', '600']).pid); {WAITS}"))
    start.stop(signal.SIGKILL)
    assert all(is_gone(int(pid)) for pid in start.log.split()[:2])
    assert start.result is None


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV])
def test_a_script_that_dies_of_a_signal_has_failed(make_job, number):
    start = make_job(f"import os; print('last words'); os.kill(os.getpid(), {int(number)})").run()
    assert (start.result["exit_code"], start.result["model"], start.log) == (128 + number, None, "last words\n")


def test_a_failed_script_offers_no_model_even_if_it_wrote_one(make_job):
    start = make_job("open('model.tar.gz', 'w').write('half'); exit(2)").run()
    assert (start.result["exit_code"], start.result["model"]) == (2, None)
    assert not (start.folder / "model.tar.gz").exists()


def test_a_process_left_in_the_background_does_not_hold_up_the_end(make_job):
    start = make_job("import subprocess; print(subprocess.Popen(['sleep', '600']).pid)").run()
    assert start.status == 0
    assert wait_for(lambda: is_gone(int(start.log)), "the process to be killed", 10)


def test_a_start_after_the_result_runs_nothing(make_job):
    job = make_job("print('once')")
    job.run()
    assert job.run().status == 0
    assert [path.name for path in (job.folder / "starts").iterdir()] == ["0001"]


def test_overlapping_starts_share_no_file(make_job):
    job = make_job(f"import os; print(os.listdir()); open('mine', 'w'); {WAITS}")
    first, second = started(job), started(job)
    assert (first.folder.name, second.folder.name) == ("0001", "0002")
    assert second.log.startswith("['train.py']\n")


def test_an_argument_that_no_process_can_take_is_a_failure_with_a_reason(make_job):
    start = make_job("", arguments=["a\0b"]).run()
    assert start.status == 1
    assert "could not be started" in start.result["error"]


def test_missing_inputs_are_a_failure_with_a_reason(make_job):
    job = make_job("")
    (job.folder / "inputs").rename(job.folder / "elsewhere")
    assert "could not be started" in job.run().result["error"]


def test_a_spec_from_a_newer_portal_is_refused(make_job):
    start = make_job("", format=2).run()
    assert (start.status, start.result) == (70, None)
    assert "this runner reads format 1" in start.story
