"""The practice Slurm cluster: its configuration, its start and its stop."""

import contextlib
import os

from gpuportal.practice import PracticeError, accounting
from gpuportal.practice.daemons import Daemons
from gpuportal.practice.layout import SLURM_NODES, SLURM_POOLS
from gpuportal.practice.plan import EVICTION_SECONDS, LOOPBACK, Plan
from gpuportal.practice.processes import wait_until

_GPU_TYPE = "pretend_a100"
_NODE = SLURM_POOLS[0]
_PARTITION_STATE = "partition-state.conf"
_EXTRA = "extra.conf"  # for trying out a site's settings
_POLICIES = {
    "normal": "Default=YES PriorityTier=10 PreemptMode=OFF",
    "preempt": "PriorityTier=1 PreemptMode=REQUEUE GraceTime=10",
}


def files(plan: Plan) -> dict[str, str]:
    """The configuration, by name under `plan.etc`."""
    run = plan.scratch / "slurm"
    settings = {
        "ClusterName": "practice",
        "SlurmctldHost": f"{plan.hostname}({LOOPBACK})",
        "SlurmctldPort": plan.ports["slurmctld"],
        # Slurm has no address setting. These make it listen on whatever the hostname resolves to.
        "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
        "SlurmUser": plan.user,
        "SlurmdUser": plan.user,
        "AuthType": "auth/munge",
        "CredType": "cred/munge",
        # A requeued job waits this long, which must outlast KillWait.
        "AuthInfo": f"socket={run}/munge.sock,cred_expire={EVICTION_SECONDS + 3}",
        "KillWait": EVICTION_SECONDS,
        "PluginDir": plan.tool("slurm-plugins"),
        "StateSaveLocation": plan.data / "slurm",
        "SlurmdSpoolDir": run / "%n",
        "SlurmctldPidFile": run / "slurmctld.pid",
        "SlurmdPidFile": run / "%n.pid",
        "MailProg": "/bin/true",
        "MpiDefault": "none",
        "ProctrackType": "proctrack/linuxproc",
        "TaskPlugin": "task/none",
        "JobAcctGatherType": "jobacct_gather/linux",
        "JobAcctGatherFrequency": "task=2",
        "JobAcctGatherParams": "OverMemoryKill",
        "JobCompType": "jobcomp/filetxt",
        "JobCompLoc": plan.logs / "slurm-jobs.txt",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU_Memory",
        "DefMemPerCPU": _NODE.job_memory_mb // _NODE.job_cpus,
        "SlurmdParameters": "config_overrides",
        "SchedulerParameters": "sched_interval=1,bf_interval=2,batch_sched_delay=0",
        "GresTypes": "gpu",
        "PreemptType": "preempt/partition_prio",
        "PreemptMode": "REQUEUE",
        "ReturnToService": 2,
        **accounting.slurm_settings(plan),
    }
    lines = [f"{name}={value}" for name, value in settings.items()]
    lines += [
        f"NodeName={node} NodeHostname={plan.hostname} NodeAddr={LOOPBACK} Port={plan.ports[node]} "
        f"CPUs={_NODE.job_cpus} RealMemory={_NODE.job_memory_mb} Gres=gpu:{_GPU_TYPE}:{_NODE.job_gpus}"
        for node in SLURM_NODES
    ]
    lines += [f"Include {run / name}" for name in (_EXTRA, _PARTITION_STATE)]
    lines += [
        f"PartitionName={pool.name} Nodes=ALL MaxTime={pool.job_minutes} {_POLICIES[pool.name]}" for pool in SLURM_POOLS
    ]
    gres = [
        f"NodeName={node} Name=gpu Type={_GPU_TYPE} File={run}/{node}-gpu[0-{_NODE.job_gpus - 1}]"
        for node in SLURM_NODES
    ]
    return {"slurm.conf": "\n".join(lines) + "\n", "gres.conf": "\n".join(gres) + "\n"}


def start(plan: Plan, daemons: Daemons) -> None:
    run = plan.scratch / "slurm"
    programs = plan.tool("slurm") / "usr/sbin"
    for folder in (run, plan.data / "slurm"):
        folder.mkdir(exist_ok=True)
    for node in SLURM_NODES:
        for index in range(_NODE.job_gpus):
            (run / f"{node}-gpu{index}").symlink_to(os.devnull)

    key = run / "munge.key"
    key.touch(mode=0o600)
    key.write_bytes(os.urandom(128))
    paths = (
        f"--key-file={key}",
        f"--socket={run}/munge.sock",
        f"--pid-file={run}/munge.pid",
        f"--seed-file={run}/seed",
    )
    # Without --force, munged refuses a socket that other users cannot reach.
    daemons.start("munged", programs / "munged", "--foreground", "--force", *paths)
    daemons.wait("munged", (run / "munge.sock").exists)
    (run / _EXTRA).write_text("# Every Slurm command complains of an empty file.\n")

    # Otherwise queued jobs would start before their nodes do, and be taken for the leftovers of a crash.
    (run / _PARTITION_STATE).write_text("PartitionName=DEFAULT State=DOWN\n")
    accounting.start(plan, daemons)
    daemons.start("slurmctld", programs / "slurmctld", "-D")
    # A client that comes before the controller listens backs off for seconds.
    daemons.wait("slurmctld", lambda: "Running as primary" in daemons.output("slurmctld"))
    # Only a crash leaves jobs recorded as running. Slurm would fail them once their nodes report without them.
    _requeue_running(daemons)
    for node in SLURM_NODES:
        daemons.start(node, programs / "slurmd", "-D", "-N", node, "-d", programs / "slurmstepd")
    for node in SLURM_NODES:
        daemons.wait(node, lambda: _nodes_registered(daemons))
    _wait_for_jobs_to_leave(daemons, 3)
    _end_requeue_delays(daemons)
    # The file is for a controller that has to be revived.
    (run / _PARTITION_STATE).write_text("PartitionName=DEFAULT State=UP\n")
    daemons.wait("slurmctld", lambda: _set_partitions(daemons, "UP"))


def stop(daemons: Daemons) -> None:
    """Put the running jobs back in the queue, then end the daemons."""
    if daemons.pid("slurmctld") is not None:
        # Otherwise queued jobs would start on the freed nodes.
        _set_partitions(daemons, "DOWN")
        _requeue_running(daemons)
        _wait_for_jobs_to_leave(daemons, EVICTION_SECONDS + 1)
    for name in ("slurmctld", *SLURM_NODES):
        daemons.stop(name)
    accounting.stop(daemons)
    daemons.stop("munged")


def _set_partitions(daemons: Daemons, state: str) -> bool:
    commands = [("scontrol", "update", f"PartitionName={pool.name}", f"State={state}") for pool in SLURM_POOLS]
    return None not in [daemons.ask(*command, seconds=1) for command in commands]


def _wait_for_jobs_to_leave(daemons: Daemons, seconds: float) -> None:
    with contextlib.suppress(PracticeError):
        wait_until(lambda: not _jobs(daemons, "COMPLETING"), seconds, "Slurm's jobs to leave")


def _jobs(daemons: Daemons, states: str, fields: str = "JobID") -> list[list[str]]:
    lines = daemons.ask("squeue", "--noheader", f"--states={states}", f"--Format={fields}", seconds=2)
    return [line.split() for line in lines or []]


def _requeue_running(daemons: Daemons) -> None:
    if jobs := _jobs(daemons, "RUNNING,CONFIGURING,SUSPENDED,STOPPED"):
        # A plain requeue would revive a job that has finished or been cancelled since it was listed.
        daemons.ask("scontrol", "requeue", "Incomplete", ",".join(job for (job,) in jobs))


def _nodes_registered(daemons: Daemons) -> bool:
    """The state that sinfo shows may be the last run's, but a start time comes only from the node itself."""
    nodes = daemons.ask("scontrol", "--oneliner", "show", "nodes") or []
    return sum(" SlurmdStartTime=None" not in node for node in nodes) == len(SLURM_NODES)


def _end_requeue_delays(daemons: Daemons) -> None:
    """The delay lets a node forget a job's credential, and these nodes are new."""
    for job, restarts in _jobs(daemons, "PENDING", "JobID,RestartCnt"):
        if restarts != "0":
            daemons.ask("scontrol", "update", f"JobId={job}", "StartTime=now")
