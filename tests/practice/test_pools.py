import pytest

from gpuportal.practice.layout import HTCONDOR_POOLS, SLURM_POOLS
from gpuportal.practice.processes import wait_until

pytestmark = pytest.mark.slow

FLAGS = {
    "+WantGPULab = true": "gpulab",
    "+is_resumable = true": "backfill",
    "+WantFlocking = true": "campus",
    "want_campus_pools = true": "campus",
    "+WantGlideIn = true": "ospool",
    "want_ospool = true": "ospool",
}
NAME_POOL = 'sed -n \'s/^PoolName = "\\(.*\\)"/\\1/p\' "$_CONDOR_MACHINE_AD" >"$FOLDER/pool"'
STAY = "\nexec sleep 600"


@pytest.fixture(autouse=True)
def empty_queues(login):
    yield
    login.run("condor_rm -all; scancel --me")
    wait_until(lambda: not login.run("condor_q -af ClusterId; squeue --noheader"), 60, "the queues to empty")


def test_each_flag_reaches_its_pool(login):
    jobs = {flag: login.submit("htcondor", NAME_POOL, [flag]) for flag in FLAGS}
    assert {flag: login.wait_for_lines(job, "pool")[0] for flag, job in jobs.items()} == FLAGS


def test_a_job_waits_rather_than_enter_a_pool_without_its_flag(login):
    shut_out = [
        login.submit("htcondor", NAME_POOL, options)
        for options in ([], ["request_gpus = 0"], ["+WantGPULab = false"], ["WantFlocking = true"])
    ]
    # One job more than each pool holds, with the GPU Lab left wide open.
    crowds = {
        pool: [login.submit("htcondor", NAME_POOL + STAY, [flag]) for _ in range(gpus + 1)]
        for flag, pool, gpus in (
            ("+is_resumable = true", "backfill", 2),
            ("+WantFlocking = true", "campus", 1),
            ("+WantGlideIn = true", "ospool", 1),
        )
    }
    for pool, crowd in crowds.items():
        assert [login.wait_for_lines(job, "pool") for job in crowd[:-1]] == [[pool]] * (len(crowd) - 1)
        shut_out.append(crowd[-1])

    # The negotiator takes jobs in order, so it has passed over all of those by the time that this one runs.
    assert login.wait_for_lines(login.submit("htcondor", NAME_POOL), "pool") == ["gpulab"]
    for job in shut_out:
        assert login.run(f"condor_q {job.id} -af JobStatus NumJobStarts") == "1 0"


def test_a_job_with_two_flags_spills_into_the_second_pool(login):
    jobs = [login.submit("htcondor", NAME_POOL + STAY, ["+WantFlocking = true", "+WantGlideIn = true"]) for _ in "ab"]
    assert {login.wait_for_lines(job, "pool")[0] for job in jobs} == {"campus", "ospool"}


def test_one_job_can_have_all_that_the_layout_promises(login):
    flags = {pool: flag for flag, pool in FLAGS.items()}
    count_gpus = 'echo "$CUDA_VISIBLE_DEVICES" | tr , "\\n" | wc -l >"$FOLDER/gpus"'
    jobs = []
    for pool in HTCONDOR_POOLS:
        sizes = {"gpus": pool.job_gpus, "cpus": pool.job_cpus, "memory": pool.job_memory_mb}
        options = [f"request_{name} = {size}" for name, size in {**sizes, "disk": f"{pool.job_disk_mb}MB"}.items()]
        jobs.append((pool, login.submit("htcondor", count_gpus, [flags[pool.name], *options])))
    for pool in SLURM_POOLS:
        options = [f"--partition={pool.name}", f"--gpus={pool.job_gpus}", f"--cpus-per-task={pool.job_cpus}"]
        options += [f"--mem={pool.job_memory_mb}", f"--time={pool.job_minutes}"]
        jobs.append((pool, login.submit("slurm", count_gpus, options)))
    for pool, job in jobs:
        assert login.wait_for_lines(job, "gpus") == [str(pool.job_gpus)], pool


@pytest.mark.full
def test_a_normal_job_preempts_one_in_the_preempt_partition(login):
    script = 'echo "$SLURM_JOB_PARTITION" >>"$FOLDER/starts"'
    on_one_node = ["--nodelist=n1", "--gpus=2"]
    victim = login.submit("slurm", f"trap '' TERM\n{script}{STAY}", [*on_one_node, "--partition=preempt"])
    assert login.wait_for_lines(victim, "starts") == ["preempt"]
    assert login.wait_for_lines(login.submit("slurm", script, on_one_node), "starts") == ["normal"]
    assert login.run(f"squeue --noheader --jobs={victim.id} --Format=RestartCnt") == "1"
    login.run(f"scancel {victim.id}")
