"""Write job.sub. Its paths are relative to the job folder, where condor_submit runs."""

from gpuportal.schedulers import launcher, receipts
from gpuportal.schedulers.flags import TOKEN_ATTRIBUTE
from gpuportal.schedulers.values import Request

EVENT_LOG = "events.log"


def render(request: Request) -> str:
    resources = [
        f"request_gpus = {request.gpus}" if request.gpus else "",
        f"request_cpus = {request.cpus}",
        f"request_memory = {request.memory_mb}MB",
        f"request_disk = {request.disk_mb}MB" if request.disk_mb else "",
    ]
    paragraphs = [
        [
            "universe = vanilla",
            f"executable = {launcher.NAME}",
            f"output = {launcher.LOG}",
            f"error = {launcher.LOG}",
            f"log = {receipts.folder(request)}/{EVENT_LOG}",
            f'+{TOKEN_ATTRIBUTE} = "{request.token}"',
        ],
        [line for line in resources if line],
        _time_limit(request.minutes) if request.minutes else [],
        [f"{name} = {_literal(value)}" for name, value in request.flags.items()],
        [
            "# Checkpoints come back through chirp while the job runs, and go out again with each start.",
            "want_io_proxy = true",
            "should_transfer_files = YES",
            "when_to_transfer_output = ON_EXIT",
            "transfer_input_files = spec.json, gpuportal-runner.pyz, inputs, checkpoints, origin",
            "transfer_output_files = outbox/",
        ],
        [
            "# An interrupted job stays in the queue.",
            f"on_exit_remove = ExitCode =!= {launcher.INTERRUPTED} || ExitBySignal",
        ],
        ["queue"],
    ]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines) + "\n"


def _time_limit(minutes: int) -> list[str]:
    return [
        f"allowed_execute_duration = {minutes * 60}",
        "# HTCondor overlooks that limit for a job that starts within a second.",
        "periodic_hold = JobStatus == 2 && JobCurrentStartExecutingDate == ShadowBday \\",
        "    && time() - ShadowBday > AllowedExecuteDuration",
        'periodic_hold_reason = "The job exceeded its allowed execute duration"',
    ]


def _literal(value: bool | int | str) -> str:
    return f'"{value}"' if isinstance(value, str) else str(value).lower()
