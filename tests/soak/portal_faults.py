"""Faults of the portal, its connection, a whole scheduler or a disk. Each returns the jobs that it was aimed at."""

import contextlib
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

from gpuportal.practice.redis import socket_path
from tests.soak.crowd import SCHEDULERS
from tests.soak.job_faults import need
from tests.soak.rig import send, until
from tests.soak.workloads import LARGE_MB

WORKER, WEB, REDIS, SSH = ("gpuportal.cli", "worker"), ("gunicorn",), ("redis-server",), ("sshd-session",)


def _find(crowd, words):
    return need(until(lambda: crowd.rig.processes(*words), 20, 0.5), f"no {words[-1]} was running")


def kill(crowd, chance, words):
    need(send(_find(crowd, words), signal.SIGKILL), "it had gone")
    time.sleep(7)  # `gpuportal start` gives up on a part that dies ten times in a minute
    return []


def wipe_redis(crowd, chance):
    answer = None
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(10)
        connection.connect(str(socket_path(crowd.rig.portal.home)))
        connection.sendall(b"FLUSHALL\r\n")
        answer = connection.recv(16)
    need(answer == b"+OK\r\n", "Redis was away")
    return []


def kill_in_submit(crowd, chance, words):
    """Strike between the marker of a new job's attempt and the scheduler's receipt."""
    doomed = _find(crowd, words)
    with crowd.new_job(chance.choice(SCHEDULERS)) as job, ThreadPoolExecutor(1) as thread:
        root = crowd.rig.cluster_disk.path
        submitted = thread.submit(job.submit)
        folder = until(lambda: job.story.id and next(root.glob(f"{job.story.id}-*"), None), 30, 0.002)
        marker = folder and until(lambda: next(folder.glob("submits/*/attempt-1"), None), 15, 0.001)
        struck = marker and not marker.with_name("receipt").exists() and send(doomed, signal.SIGKILL)
        submitted.result()
        need(struck, "the submit was not caught")
    time.sleep(3)
    return [job]


def kill_in_transfer(crowd, chance, words):
    """Strike while a large file is arriving, and see that it stopped short."""
    home, most = crowd.rig.portal.home, LARGE_MB << 20

    def arriving():
        with contextlib.suppress(OSError):
            for part in home.glob("job-data/*/incoming/*/*.part"):
                found = part.stat()
                if 1 << 18 < found.st_size < most // 2 and time.time() - found.st_mtime < 0.05:
                    return part
        return None

    if not any(job.workload.checkpoint_mb for job in crowd.active()):  # other faults have ended them all
        with crowd.new_job("slurm") as job:
            job.submit()
    for _ in range(6):
        doomed = _find(crowd, words)
        if part := until(arriving, 5, 0.01):
            break
    need(part and send(doomed, signal.SIGKILL), "no transfer was caught")
    time.sleep(0.3)
    need(part.exists() and part.stat().st_size < most, "the transfer had ended")
    time.sleep(3)
    return [job for job in crowd.jobs if str(job.story.id) == part.parents[2].name]


def stop_scheduler(crowd, chance, daemon):
    """It either hangs, for up to longer than its clients wait, or exits and is started again."""
    found = _find(crowd, (daemon,))
    if chance.random() < 0.5:
        # Slurm saves its queue on SIGTERM. HTCondor's queue is a journal, and survives SIGKILL.
        need(send(found, signal.SIGTERM if daemon == "slurmctld" else signal.SIGKILL), "it had gone")
        time.sleep(10)
        return []
    try:
        need(send(found, signal.SIGSTOP), "it had gone")
        time.sleep(chance.uniform(4, 13))
    finally:
        send(found, signal.SIGCONT)
    return []


def fill_disk(crowd, chance, disk):
    """It counts if a job took a step meanwhile, which gives both ends something to write."""
    began = time.time()
    need(getattr(crowd.rig, disk).fill(chance.uniform(5, 10)), "it did not fill")
    need(any(line["time"] > began for job in crowd.jobs if (line := job.last_step())), "no job was writing")
    return []
