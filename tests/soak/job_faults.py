"""Faults that strike one job. Each returns the jobs that it hit, or raises Missed."""

import contextlib
import signal
import time

import psutil

from tests.soak import judge
from tests.soak.crowd import SCHEDULERS, Missed
from tests.soak.rig import send, until
from tests.soak.workloads import Chain


def need(evidence, otherwise):
    if not evidence:
        raise Missed(otherwise)
    return evidence


def _command(crowd, script):
    need(crowd.rig.sh(script) is not None, f"`{script}` failed")


def _is_chain(job, line):
    return isinstance(job.workload, Chain)


def evict(crowd, chance, scheduler, script):
    with crowd.victim(chance, scheduler) as (job, running):
        _command(crowd, script.format(running.line["id"]))
        need(running.ends(), "the start went on")
    return [job]


def hold_and_release(crowd, chance):
    with crowd.victim(chance, "htcondor") as (job, running):
        job_id = running.line["id"]
        try:
            _command(crowd, f"condor_hold {job_id}")
            need(running.ends(), "the start went on")
            time.sleep(chance.uniform(0, 5))
        finally:
            release = f'condor_release {job_id}; now=$(condor_q {job_id} -af JobStatus) && [ "$now" != 5 ]'
            until(lambda: crowd.rig.sh(release) is not None, 120, 1)
    return [job]


def kill_starter(crowd, chance):
    with crowd.victim(chance, "htcondor") as (job, running):
        need(send([running.keeper], signal.SIGKILL), "the starter had gone")
    return [job]


def kill_step(crowd, chance):
    with crowd.victim(chance, "slurm") as (job, running):
        need(send(_below(running.keeper), signal.SIGKILL), "the step had gone")
    return [job]


def interrupt(crowd, chance):
    with crowd.victim(chance) as (job, running):
        need(job.post("interrupt", json={"hard": chance.random() < 0.5}), "the portal did not see it running")
        need(running.ends(), "the start went on")
    return [job]


def preempt(crowd, chance):
    with crowd.victim(chance, "slurm", lambda job, line: job.fields["pools"] == ["preempt"]) as (job, running):
        _preempt(crowd, running)
    return [job]


def lose_node(crowd, chance):
    with crowd.victim(chance, "slurm") as (job, running):
        _lose_node(crowd, chance, running)
    return [job]


def forbid_requeue(crowd, chance):
    with crowd.victim(chance, "slurm") as (job, running):
        job_id = running.line["id"]
        _command(crowd, f"scontrol update JobId={job_id} Requeue=0")
        if job.fields["pools"] == ["preempt"]:
            _preempt(crowd, running)
        else:
            _lose_node(crowd, chance, running)
        has_left = f'queue=$(squeue -h -o %i) && ! echo "$queue" | grep -qx {job_id}'
        need(until(lambda: crowd.rig.sh(has_left) is not None, 45, 1), "it stayed in the queue")
    return [job]


def _preempt(crowd, running):
    rival = f"--job-name=rival --partition=normal --nodelist={running.line['node']} --gres=gpu:2 --mem=10"
    try:
        _command(crowd, f"sbatch {rival} --output=/dev/null --wrap=true")
        need(running.ends(), "the start went on")
        # The rival leaves only after it has run, for which the victim's grace time must be over.
        need(until(lambda: crowd.rig.sh("squeue -h --name=rival") == "", 60, 1), "the rival never ran")
    finally:
        crowd.rig.sh("scancel --name=rival")


def _lose_node(crowd, chance, running):
    """Half the time it loses power. Otherwise it is only cut off, and the old start runs on beside the new one."""
    node, doomed = running.line["node"], _below(running.keeper) if chance.random() < 0.5 else []
    try:
        _command(crowd, f"scontrol update NodeName={node} State=DOWN Reason=soak")
        send(doomed, signal.SIGKILL)
        time.sleep(chance.uniform(3, 14))
    finally:
        back = f"scontrol update NodeName={node} State=RESUME; sinfo -h -n {node} -o %T | grep -qv down"
        until(lambda: crowd.rig.sh(back) is not None, 120, 1)
    need(running.ends(), "the start went on")


def _below(process):
    with contextlib.suppress(psutil.Error):
        return process.children(recursive=True)
    return []


def switch_chirp(crowd, chance, on):
    """The setting reaches only new starts, so one job is evicted to show it. It stays until the next switch."""
    with crowd.victim(chance, "htcondor", lambda job, line: line.get("chirp") is not on) as (job, running):
        crowd.rig.configure_chirp(on)
        _command(crowd, f"condor_reconfig && condor_vacate_job {running.line['id']}")
        need(need(job.next_start(running), "it did not start again").get("chirp") is on, "chirp was as before")
    return [job]


def reach_time_limit(crowd, chance):
    """A new job with one minute, kept from other faults until a start has run out of time."""
    # Without chirp, HTCondor's clock starts again at each checkpoint.
    with crowd.new_job(chance.choice(SCHEDULERS) if crowd.rig.chirp else "slurm", minutes=1) as job:
        job.submit()

        def ran_out():
            need((job.last_step() or {}).get("chirp", True), "chirp was switched off")
            for journal in crowd.rig.cluster_disk.path.glob(f"{job.story.id}-*/starts/*/journal-0.jsonl"):
                with contextlib.suppress(OSError):
                    if b'"cause":"time"' in journal.read_bytes().replace(b" ", b""):
                        return True
            return False

        need(until(ran_out, 130, 1), "no start lasted to its limit")
    return [job]


def exceed_memory(crowd, chance):
    with crowd.victim(chance, suits=_is_chain) as (job, _):
        limit = job.fields["memory_mb"]
        job.order("hog", limit + 50)
        try:
            shown = need(job.reaches("held", stale="via condor_hold"), "it was not held")
        finally:
            job.order("hog", None)
        if "memory" not in shown["reason"].lower() and "MB" not in shown["reason"]:
            job.complain(judge.WRONG, f"It was over its memory, but the reason is: {shown['reason']}")
        job.resume("held", shows={"memory_mb": limit + 100}, memory_mb=limit + 100)
    return [job]


def pause(crowd, chance, source=None, target=None):
    with crowd.victim(chance, source) as (job, _):
        job.post("pause")
        need(job.reaches("paused"), "it did not pause")
        since = time.time()
        time.sleep(chance.uniform(0, 4))
        job.story.rests.append(("paused", since, time.time()))
        job.resume("paused", shows={"scheduler": target or job.scheduler}, **crowd.placement(target) if target else {})
    return [job]


def correct_script(crowd, chance):
    with crowd.victim(chance, suits=_is_chain) as (job, _):
        job.order("revision", job.revision + 1)
        if not (shown := job.reaches("failed")) or "without progress" in shown["reason"]:
            job.order("revision", job.revision)
            raise Missed("it did not meet its bug")
        if shown["exit_code"] != 1 or f"revision {job.revision} has a bug" not in job.get("/log").text:
            job.complain(judge.WRONG, f"It failed, but not with its script's error in the log: {shown['reason']}")
        job.revision += 1
        job.resume("failed", job.workload.uploads(job.revision), shows={"revision": job.revision})
    return [job]


def cancel(crowd, chance):
    """Half the time during a requeue, when a scheduler is likeliest to bring the job back."""
    with crowd.victim(chance, suits=_is_chain) as (job, running):
        if chance.random() < 0.5:
            requeue = "condor_vacate_job" if job.scheduler == "htcondor" else "scontrol requeue Incomplete"
            crowd.rig.sh(f"{requeue} {running.line['id']}")
        need(job.post("cancel") or job.get().json()["cancel_requested"], "it had ended")
        job.story.cancelled = job.retired = True
    return [job]


def damage_checkpoint(crowd, chance, truncate):
    """Freeze the script so that the damaged checkpoint stays the newest, then evict it with no warning."""

    def suits(job, line):
        return _is_chain(job, line) and line["step"] >= 2 and line.get("chirp", True)

    with crowd.victim(chance, suits=suits) as (job, running):
        need(send([running.script], signal.SIGSTOP), "the script had gone")
        try:
            time.sleep(1.5)
            step, job_id = job.last_step()["step"], running.line["id"]
            name = _damage_newest(crowd.rig.cluster_disk.path.glob(f"{job.story.id}-*/checkpoints"), truncate)
            moment = time.time()
            if job.scheduler == "htcondor":
                crowd.rig.sh(f"condor_vacate_job -fast {job_id}")
            else:
                send(_below(running.keeper), signal.SIGKILL)
                crowd.rig.sh(f"scontrol requeue Incomplete {job_id}")
            running.ends()
        finally:
            send([running.script], signal.SIGCONT)
        resumed = need(job.next_start(running), "it did not start again")
        need(resumed.get("step", step) < step, "the next start had no need of that checkpoint")
        job.story.damage.append((moment, name))
    return [job]


def _damage_newest(roots, truncate):
    try:
        manifests = [manifest for root in roots for manifest in root.glob("*/manifest.json")]
        folder = max(need(manifests, "it had no checkpoint"), key=lambda path: path.stat().st_mtime).parent
        need(len(list(folder.parent.iterdir())) > 1, "it had only one checkpoint")
        files = [path for path in folder.rglob("*") if path.is_file() and path.name != "manifest.json"]
        largest = max(files, key=lambda path: path.stat().st_size)
        content = bytearray(largest.read_bytes())
        if truncate:
            del content[len(content) // 2 :]
        else:
            content[len(content) // 4] ^= 0xFF
        # A new file, since the old one may be a hard link that other checkpoints share.
        draft = folder.parents[2] / f"damaged-{folder.parents[1].name}"
        draft.write_bytes(content)
        draft.replace(largest)
    except OSError as error:
        raise Missed(str(error)) from None
    return folder.name
