"""Ranks that lose each other, a loss that becomes NaN, and training that leaves the GPU unused."""

from gpuportal.doctor.causes.rule import Role, Rule

_START = (
    r"(?:^|\]:? |\S [|-] |(?:INFO|WARNING|WARN|Note|root|__main__)[:\s]{1,4})"  # of a message, after a logger's prefix
)
_ON_CPU = r"\b(?:using|use|on|to)(?: the)? CPU\b"
_ABSENT = r"(?:not (?:\w+ )?(?:available|found|detected)|unavailable)"
_GOES_ON = "(?:falling back to|training on|running on|will (?:run|train) on)"

RULES = (
    Rule(
        "collective-timeout",
        "nccl-timeout",
        Role.ERROR,
        r"""
        \bWatchdog caught collective operation timeout
        \bWorkNCCL\b~before timing out
        \bNCCL\b~\b(?:operation|collective|communicator)\b~\btimed out\b(?!\. Due)
        \bNCCL (?:watchdog )?timeout\b(?! *(?:[:=]|is|set|to|of|value)\W)
        \bwatchdog got stuck
        \bHeartbeat monitor timed out
        \bTimed out waiting \d+ms for (?:recv|send) operation
        \bfailed to pass monitoredBarrier
        \bTimeout at NCCL work\b
        \bcollective timeout\b
        \bNCCL\b~\b(?:all_?reduce|all_?gather|broadcast|barrier)\b~\btime(?:d )?out\b
        """,
        firm=True,
    ),
    Rule(
        "rendezvous-timeout",
        "nccl-timeout",
        Role.ERROR,
        r"""
        \bTimed out initializing process group
        \bTimed out after \d+ seconds waiting for clients
        \bclient socket has timed out
        \bRendezvousTimeoutError\b
        (?:Error|got error): Socket Timeout\b
        \bDistStoreError: wait timeout
        \bstore->get\b~\btimeout\b
        \bncclSystemError\b~\btimed out
        \bsocketStartConnect\b~\btimed out
        \bGloo connectFullMesh failed~\btime(?:d )?out
        \bBarrier timed out
        """,
        title="The job's processes timed out while trying to reach each other.",
        advice="Check that as many processes start as the script expects, and that all use the same MASTER_ADDR and "
        "MASTER_PORT. On nodes with several networks, set NCCL_SOCKET_IFNAME.",
    ),
    Rule(
        "nan-stop",
        "nan-loss",
        Role.STOP,
        r"""
        \bInvalid loss, terminating training
        \bloss (?:is|became|=) nan\b~\b(?:stop|abort|terminat|exit)
        \bloss is -?\binf\b~\b(?:stop|abort|terminat|exit)
        \bnan (?:detected )?(?:in (?:the )?)?(?:training )?\bloss\b~\b(?:stop|abort|terminat|exit|ending)
        \bnon-finite (?:training )?\bloss\b~\b(?:stop|abort|terminat|exit|ending)
        \bMonitored metric ~\bis not finite
        """,
    ),
    Rule(
        "nan",
        "nan-loss",
        Role.ERROR,
        r"""
        \bTensor had (?:NaN|Inf)(?: and \w+)? values
        \breturned nan values in its\b
        \bMinimum loss scale reached
        \bloss scale already at minimum
        \bNanLossDuringTrainingError\b
        \bModel diverged with loss\b
        \bloss diverged\b
        \bloss\b(?: value)? (?:is|was|became|becomes|went|has become|diverged to|contains) (?:inf\w* or )?\bnan\b
        \bloss is (?:inf|infinite|not finite)\b
        \bloss became (?:inf|infinite|non-finite)\b
        \bloss is non-finite\b
        \bnan\b(?: or inf|/inf)? (?:(?:values?|detected|found|encountered|in|the|local|forward|training) ){0,4}\bloss\b
        \bnon-finite (?:training )?\bloss\b
        \bLossTensor is inf or nan
        \bNan in summary histogram
        \bDetected Infinity or NaN in\b
        \bFloatingPointError: ~\b(?:nan|inf)\b
        \btotal norm of order~\bis non-finite
        \bThe loss returned in `training_step` is\b
        """,
    ),
    Rule(
        "tensorflow-without-gpu",
        "cpu-fallback",
        Role.FALLBACK,
        r"""
        \bCannot dlopen some GPU libraries
        \bSkipping registering GPU devices
        \bfailed call to cuInit\b
        \bIgnoring visible gpu device
        \bkernel driver does not appear to be running
        """,
        title="TensorFlow could not use the GPU[ for lack of {library}], so training runs on the CPU.",
        advice="Install `tensorflow[and-cuda]`, or load the CUDA and cuDNN versions that your TensorFlow was built "
        "for. A container must be started with `--nv`.",
    ),
    Rule(
        "tensorflow-without-drivers",
        "cpu-fallback",
        Role.FALLBACK,
        r"\bCould not find cuda drivers on your machine",
        title="TensorFlow found no CUDA driver and created no GPU device, so training runs on the CPU.",
    ),
    Rule(
        "gpu-unused",
        "cpu-fallback",
        Role.FALLBACK,
        r"""
        \bGPU available: True~used: False
        \bGPU available but not used
        """,
        title="Lightning has a GPU but was told not to use it, so training runs on the CPU.",
        advice='Pass `accelerator="gpu"` to the Trainer.',
    ),
    Rule(
        "gpu-missing",
        "cpu-fallback",
        Role.FALLBACK,
        rf"""
        \bGPU available: False
        \bjaxlib is not installed\. Falling back to cpu
        \bNo GPU/TPU found, falling back
        \bNo visible GPU is found
        \bnot compiled with CUDA support\b~\bchanged from GPU to CPU
        \bFailed to create CUDAExecutionProvider
        \bCUDAExecutionProvider' is not in available provider
        \b(?:WARNING|WARN|UserWarning)\b~\b(?:GPUs?|CUDA)\b~\b{_ABSENT}\b~\b{_GOES_ON} (?:the )?\bCPU\b
        \bCUDA backend failed to initialize
        \bUserWarning: CUDA initialization:
        \bCUDA is not available\.\s+Disabling
        \bpin_memory' argument is set as true but no accelerator
        {_START}\bCUDA (?:is )?(?:not available|unavailable|not found)\b~{_ON_CPU}
        {_START}\bGPU (?:is )?(?:not available|unavailable|not found|not detected)\b~{_ON_CPU}
        {_START}\bNo (?:CUDA |usable )?(?:GPUs?|CUDA|devices?)\b~{_ON_CPU}
        \bNum GPUs\b(?: available)? *[:=] *0\b
        \bNumber of GPUs\b(?: available)? *[:=] *0\b
        \bGPUs\b(?: available| found| detected)? *[:=] *\[\]
        \bCUDA available\b\?? *[:=]? *False\b
        \bcuda\.is_available\b(?:\(\))? *[:=] *False\b
        """,
    ),
    Rule(
        "on-cpu",
        "cpu-fallback",
        Role.FALLBACK,
        rf"""
        {_START}(?:Using |Selected |Training |(?:Running|Training) on )?\bdevice\b *[:=]? *['"]?\bcpu\b['"]?\.? *$
        {_START}\b(?:Using|Running on|Training on)(?: the)? cpu\b(?: device| for training)?\.* *$
        \bProcess rank: ~device: cpu\b
        \bDevice set to use cpu\b
        {_START}\bUsing device\b *[:=]? *\bcpu\b *[,|(]
        \b(?:Ultralytics|YOLOv\d+) ~\btorch-\S+ CPU\b
        \bdevices\b *[:=] *\[(?:Tfrt)?CpuDevice\(
        """,
    ),
)
