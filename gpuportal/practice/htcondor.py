"""The practice HTCondor pool: its configuration, its start and its stop."""

import contextlib
import os
import re
import signal
from pathlib import Path

from gpuportal.practice import PracticeError
from gpuportal.practice.daemons import Daemons
from gpuportal.practice.layout import HTCONDOR_POOLS
from gpuportal.practice.plan import EVICTION_SECONDS, LOOPBACK, Plan
from gpuportal.practice.processes import wait_until

_FLAGS = {
    "gpulab": ("WantGPULab",),
    "backfill": ("is_resumable",),
    "campus": ("WantFlocking", "want_campus_pools"),
    "ospool": ("WantGlideIn", "want_ospool"),
}
# Name, compute capability and memory in MB.
_GPUS = {
    "gpulab": ("Pretend A100", 8.0, 81000),
    "backfill": ("Pretend H100", 9.0, 81000),
    "campus": ("Pretend L40", 8.9, 45000),
    "ospool": ("Pretend 2080 Ti", 7.5, 11000),
}

_SETTINGS = """
LIBEXEC = $(RELEASE_DIR)/libexec/condor
SPOOL = $(LOCAL_DIR)/spool
EXECUTE = $(LOCAL_DIR)/execute
RUN = $(LOCK)
LOCAL_DISK_LOCK_DIR = $(LOCK)
LOCAL_CONFIG_FILE = $(LOCAL_DIR)/extra.conf
REQUIRE_LOCAL_CONFIG_FILE = false
LOCAL_CONFIG_DIR =
USER_CONFIG_FILE =
DAEMON_LIST = MASTER SHARED_PORT COLLECTOR NEGOTIATOR SCHEDD STARTD

# Loopback only, reporting to nobody and changing nothing on the machine.
NETWORK_INTERFACE = $(CONDOR_HOST)
BIND_ALL_INTERFACES = false
ENABLE_IPV6 = false
NETWORK_HOSTNAME = localhost
COLLECTOR_HOST = $(CONDOR_HOST):$(SHARED_PORT_PORT)
CONDOR_DEVELOPERS = NONE
CONDOR_DEVELOPERS_COLLECTOR = NONE
MAIL = /bin/true
PREEN =
FILETRANSFER_PLUGINS = $(LIBEXEC)/curl_plugin
ENABLE_KERNEL_TUNING = false
BASE_CGROUP =
DOCKER =
SINGULARITY =
JAVA =
MOUNT_UNDER_SCRATCH =

# Only the pool's own user may write, proved through the file system.
UID_DOMAIN = localhost
SEC_DEFAULT_AUTHENTICATION = REQUIRED
SEC_DEFAULT_AUTHENTICATION_METHODS = FS
SEC_CLIENT_AUTHENTICATION_METHODS = FS
SEC_READ_AUTHENTICATION = OPTIONAL
SEC_CLIENT_AUTHENTICATION = OPTIONAL
SEC_PASSWORD_DIRECTORY = $(LOCK)
SEC_TOKEN_SYSTEM_DIRECTORY = $(LOCK)
ALLOW_READ = $(CONDOR_HOST)
ALLOW_WRITE = $(POOL_USER)@localhost/$(CONDOR_HOST), condor@localhost/$(CONDOR_HOST)
ALLOW_DAEMON = $(ALLOW_WRITE)
ALLOW_NEGOTIATOR = $(ALLOW_WRITE)
ALLOW_ADMINISTRATOR = $(ALLOW_WRITE)

# Seconds where a real pool takes minutes.
RUNBENCHMARKS = false
NEGOTIATOR_INTERVAL = 1
NEGOTIATOR_CYCLE_DELAY = 1
NEGOTIATOR_MIN_INTERVAL = 1
SCHEDD_INTERVAL = 2
SCHEDD_MIN_INTERVAL = 0
UPDATE_INTERVAL = 2
POLLING_INTERVAL = 1
STARTER_INITIAL_UPDATE_INTERVAL = 1
STARTER_UPDATE_INTERVAL = 2
SHADOW_QUEUE_UPDATE_INTERVAL = 2
PERIODIC_EXPR_INTERVAL = 2

# A claim that is kept would hold its GPUs after its job has ended.
CLAIM_WORKLIFE = 0

ENVIRONMENT_FOR_AssignedGPUs = CUDA_VISIBLE_DEVICES=/CUDA//
ENVIRONMENT_VALUE_FOR_UnAssignedGPUs = 10000
STARTD_ATTRS = PoolName
use POLICY : Hold_If_Memory_Exceeded
EXTENDED_SUBMIT_COMMANDS @=end
want_campus_pools = true
want_ospool = true
@end
"""


def files(plan: Plan) -> dict[str, str]:
    """The configuration, by name under `plan.etc`."""
    disk_mb = sum(pool.job_disk_mb or 0 for pool in HTCONDOR_POOLS)
    settings: dict[str, object] = {
        "RELEASE_DIR": plan.tool("htcondor") / "usr",
        "LOCAL_DIR": plan.data / "htcondor",
        "LOG": plan.logs / "htcondor",
        "LOCK": plan.scratch / "htcondor",
        "CONDOR_HOST": LOOPBACK,
        "SHARED_PORT_PORT": plan.ports["htcondor"],
        "POOL_USER": plan.user,
        "NUM_CPUS": sum(pool.job_cpus for pool in HTCONDOR_POOLS),
        "MEMORY": sum(pool.job_memory_mb for pool in HTCONDOR_POOLS),
        "DISK": disk_mb * 1024,
        "RESERVED_DISK": 0,
        "MACHINE_RESOURCE_INVENTORY_GPUs": f"/bin/cat {plan.etc / 'gpus.ad'}",
    }
    for number, pool in enumerate(HTCONDOR_POOLS, 1):
        slot = f"SLOT_TYPE_{number}"
        disk = f"{pool.job_disk_mb}/{disk_mb}"
        settings[slot] = f"cpus={pool.job_cpus}, memory={pool.job_memory_mb}, disk={disk}, GPUs={pool.gpus}"
        settings[f"NUM_SLOTS_TYPE_{number}"] = 1
        settings[f"{slot}_PARTITIONABLE"] = "true"
        settings[f"{slot}_START"] = " || ".join(f"TARGET.{flag} =?= true" for flag in _FLAGS[pool.name])
        settings[f"{slot}_PoolName"] = f'"{pool.name}"'
    lines = "".join(f"{name} = {value}\n" for name, value in settings.items())
    return {"condor_config": lines + _SETTINGS, "gpus.ad": _gpu_inventory()}


def _gpu_inventory() -> str:
    """What condor_gpu_discovery would print. Slots take their GPUs in this order."""
    models = [_GPUS[pool.name] for pool in HTCONDOR_POOLS for _ in range(pool.gpus)]
    serials = [f"aaaa{index:04d}" for index in range(len(models))]
    lines = ['DetectedGPUs = "' + ", ".join(f"GPU-{serial}" for serial in serials) + '"']
    lines += [
        f'GPU_{serial} = [ Id = "GPU-{serial}"; DeviceName = "{name}"; Capability = {capability}; '
        f"GlobalMemoryMb = {memory}; DriverVersion = 12.4; MaxSupportedVersion = 12040 ]"
        for serial, (name, capability, memory) in zip(serials, models, strict=True)
    ]
    return "\n".join(lines) + "\n"


def start(plan: Plan, daemons: Daemons) -> None:
    state = plan.data / "htcondor"
    for folder in (state / "spool", state / "execute", plan.logs / "htcondor", plan.scratch / "htcondor"):
        folder.mkdir(parents=True, exist_ok=True)
    _expire_leases(state / "spool" / "job_queue.log")
    daemons.start("condor_master", "condor_master", "-f")

    def ready() -> bool:
        pools = daemons.ask("condor_status", "-af", "PoolName") or []
        return set(pools) == set(_FLAGS) and _running(daemons) is not None

    daemons.wait("condor_master", ready)


def _expire_leases(queue: Path) -> None:
    """Make the schedd requeue the jobs that a crash left recorded as running.

    It would otherwise try to reconnect to them for 40 minutes, and condor_vacate_job waits out the lease too.
    """
    if not queue.exists():
        return
    draft = queue.with_suffix(".new")
    with draft.open("wb") as file:
        # 103 is the record that sets an attribute.
        file.write(re.sub(rb"(?m)^(103 \S+ LastJobLeaseRenewal) \d+$", rb"\1 1", queue.read_bytes()))
        file.flush()
        os.fsync(file.fileno())
    draft.chmod(0o600)
    draft.replace(queue)


def stop(daemons: Daemons) -> None:
    """Evict the running jobs while the schedd is still there to record it, then end the daemons."""
    if (master := daemons.pid("condor_master")) is None:
        return
    for manner, seconds in (("-graceful", EVICTION_SECONDS), ("-fast", 1)):
        if _running(daemons):
            daemons.ask("condor_off", manner, "-daemon", "startd", seconds=2)
            with contextlib.suppress(PracticeError):
                wait_until(lambda: not _running(daemons), seconds, "HTCondor's jobs to leave")
    # SIGQUIT is HTCondor's fast shutdown, which kills whatever job is left and keeps it in the queue.
    os.kill(master, signal.SIGQUIT)
    with contextlib.suppress(PracticeError):
        wait_until(lambda: daemons.pid("condor_master") is None, 4, "HTCondor to end")
    daemons.stop("condor_master", grace=0)


def _running(daemons: Daemons) -> list[str] | None:
    """The jobs that are running or sending their output; None if the schedd does not answer."""
    return daemons.ask("condor_q", "-constraint", "JobStatus == 2 || JobStatus == 6", "-af", "ClusterId", seconds=2)
