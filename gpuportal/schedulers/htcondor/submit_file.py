"""Write job.sub. Its paths are relative to the job folder, where condor_submit runs."""

from gpuportal.schedulers import gpu_models, launcher, places, receipts
from gpuportal.schedulers.flags import TOKEN_ATTRIBUTE
from gpuportal.schedulers.site_options import SiteOptions
from gpuportal.schedulers.values import Request

EVENT_LOG = "events.log"
# 1 once a job has been withdrawn, and 1 more for each start that it has been given to return its files.
WITHDRAWN_ATTRIBUTE = "GpuportalWithdrawn"
DURATION_HOLDS = JOB_DURATION, EXECUTE_DURATION = 46, 47
# Beyond these the job is left to the portal, so that one which can never work does not go round for ever.
MOST_HOLDS = 20
MOST_STARTS_IF_KILLED = 10
_OWN_INPUTS = ("spec.json", "gpuportal-runner.pyz", "inputs", "checkpoints", "origin")


def render(request: Request) -> str:
    resources = [
        f"request_gpus = {request.gpus}" if request.gpus else "",
        f"request_cpus = {request.cpus}",
        f"request_memory = {request.memory_mb}MB",
        f"request_disk = {request.disk_mb}MB" if request.disk_mb else "",
        f"require_gpus = {wanted}" if request.gpus and (wanted := required_gpus(request.site)) else "",
        f"requirements = {request.site.requirements}" if request.site.requirements else "",
    ]
    paragraphs = [
        [
            *_universe(request.container),
            f"executable = {launcher.NAME}",
            f"output = {launcher.LOG}",
            f"error = {launcher.LOG}",
            f"log = {receipts.folder(request)}/{EVENT_LOG}",
            f'+{TOKEN_ATTRIBUTE} = "{request.token}"',
        ],
        [line for line in resources if line],
        _time_limit(request.minutes) if request.minutes else [],
        [f"{name} = {literal(value)}" for name, value in request.flags.items()],
        _transfers(request),
        _continuing(),
        ["queue"],
    ]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines) + "\n"


def _universe(container: str) -> list[str]:
    if not container:
        return ["universe = vanilla"]
    return ["universe = container", f"container_image = {places.for_submit_file(container)}"]


def required_gpus(site: SiteOptions) -> str:
    """Not `gpus_minimum_memory` and its like, which older access points pass over without a word."""
    clauses = [
        f'regexp("{gpu_models.pattern(site.gpu_model)}", DeviceName, "i")' if site.gpu_model else "",
        f"GlobalMemoryMb >= {site.gpu_memory_mb}" if site.gpu_memory_mb else "",
        f"Capability >= {float(site.gpu_capability)}" if site.gpu_capability else "",
    ]
    return " && ".join(filter(None, clauses))


def blank_outputs(request: Request) -> dict[str, bytes]:
    """Files for the job folder, which go out with the inputs, so that the outputs exist however early a start ends.

    Where one is missing, HTCondor holds an evicted job, and a removed one keeps its slot until the node kills it.
    """
    return {f"{_blanks(request)}{name}": b"" for name in (f"{launcher.OUTBOX}/{request.token}", launcher.FEED)}


def _blanks(request: Request) -> str:
    """By its last slash, HTCondor sends what the folder holds."""
    return f"{receipts.folder(request)}/blank/"


def _transfers(request: Request) -> list[str]:
    inputs = (*_OWN_INPUTS, _blanks(request), *map(places.for_submit_file, request.transfers))
    outputs = (launcher.OUTBOX, launcher.FEED)
    remaps = "; ".join(f"{name} = {receipts.folder(request)}/{name}" for name in outputs)
    return [
        "# Checkpoints come back through chirp while the job runs, and go out again with each start.",
        "want_io_proxy = true",
        "should_transfer_files = YES",
        f"transfer_input_files = {', '.join(inputs)}",
        "# Where chirp is off they lie in the outbox, which HTCondor saves at exit 85 and at an eviction.",
        f"checkpoint_exit_code = {launcher.CHECKPOINTED}",
        "when_to_transfer_output = ON_EXIT_OR_EVICT",
        f"transfer_checkpoint_files = {launcher.OUTBOX}",
        f"transfer_output_files = {', '.join(outputs)}",
        f'transfer_output_remaps = "{remaps}"',
    ]


def _continuing() -> list[str]:
    return [
        "# For the launcher. A site may set either limit, and to an expression.",
        '+GpuportalExecuteSeconds = "$$([int(MY.AllowedExecuteDuration ?: 0)])"',
        '+GpuportalJobSeconds = "$$([int(MY.AllowedJobDuration ?: 0)])"',
        "# A job that was interrupted, killed or out of time goes on by itself.",
        f"on_exit_remove = ExitBySignal ? NumJobStarts >= {MOST_STARTS_IF_KILLED} \\",
        f"    : ExitCode =!= {launcher.INTERRUPTED} && ExitCode =!= {launcher.OUT_OF_TIME}",
        f"periodic_release = {WITHDRAWN_ATTRIBUTE} =?= undefined && (NumHolds ?: 0) < {MOST_HOLDS} \\",
        f"    && (HoldReasonCode == {JOB_DURATION} || HoldReasonCode == {EXECUTE_DURATION} \\",
        f"    || HoldReasonCode == 3 && HoldReasonSubCode == {EXECUTE_DURATION})",
    ]


def _time_limit(minutes: int) -> list[str]:
    return [
        f"allowed_execute_duration = {minutes * 60}",
        "# HTCondor overlooks that limit for a job that starts within a second.",
        "periodic_hold = JobStatus == 2 && JobCurrentStartExecutingDate == ShadowBday \\",
        "    && time() - max({ShadowBday, TransferOutFinished ?: 0}) > AllowedExecuteDuration",
        'periodic_hold_reason = "The job exceeded its allowed execute duration"',
        f"periodic_hold_subcode = {EXECUTE_DURATION}",
    ]


def literal(value: bool | int | str) -> str:
    return f'"{value}"' if isinstance(value, str) else str(value).lower()
