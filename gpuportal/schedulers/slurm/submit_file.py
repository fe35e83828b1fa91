"""Write job.sbatch. Its paths are relative to the job folder, where sbatch runs."""

from gpuportal.schedulers import launcher, receipts
from gpuportal.schedulers.values import Request

NAME_PREFIX = "gpuportal-"  # the token goes in the name, because accounting does not keep a comment
GRACE_SECONDS = 600
KILLED_SECONDS = 10

_BODY = """\
echo "$SLURM_JOB_ID" >> {receipt}
trap 'exit {interrupted}' TERM

# Only a step is warned of a preemption.
srun --cpus-per-task={cpus} --export=ALL ./{launcher}
status=$?

# Slurm does not requeue a job that has exited, so an evicted one waits to be ended.
case $status in
    {interrupted} | 143) sleep {grace} & wait ;;
    137) sleep {killed} & wait ;;
esac
exit $status
"""


def render(request: Request) -> str:
    """Disk is left out: the job works in its folder, and --tmp is refused where nodes declare no disk."""
    options = [
        f"--job-name={NAME_PREFIX}{request.token}",
        f"--partition={','.join(request.partitions)}" if request.partitions else "",
        "--nodes=1",
        "--ntasks=1",
        f"--gres=gpu:{request.gpus}" if request.gpus else "",
        f"--cpus-per-task={request.cpus}",
        f"--mem={request.memory_mb}M",
        f"--time={request.minutes // 60}:{request.minutes % 60:02d}:00" if request.minutes else "",
        "--requeue",
        f"--output={launcher.LOG}",
        "--open-mode=append",
    ]
    body = _BODY.format(
        receipt=receipts.receipt(request),
        cpus=request.cpus,
        launcher=launcher.NAME,
        interrupted=launcher.INTERRUPTED,
        grace=GRACE_SECONDS,
        killed=KILLED_SECONDS,
    )
    return "#!/bin/bash\n" + "".join(f"#SBATCH {option}\n" for option in options if option) + "\n" + body
