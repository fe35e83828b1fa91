"""Lines that name no cause, but tell which of the others count."""

from gpuportal.doctor.causes.rule import Role, Rule

RULES = (
    Rule(
        "echo",
        "",
        Role.ECHO,
        r"""
        \bChildFailedError\b
        \bCalledProcessError\b
        \bProcessRaisedException\b
        \bProcessExitedException\b
        \bSignalException\b
        \bSIGTERMException\b
        \bBrokenPipeError\b
        \bConnectionResetError\b
        \bConnectionRefusedError\b
        \bDistBackendError\b(?!.*system error)
        \bDistNetworkError\b
        \bRendezvousConnectionError\b
        \bncclRemoteError\b
        \bncclUnhandledCudaError\b
        \bncclInternalError\b
        \bRayTaskError\b
        \bConnection (?:closed|reset) by peer
        \bNCCL communicator was aborted
        \bNCCL error\b(?!.*system error)
        \bdriver shutting down
        \btask(?:s)? [\d,-]+: Exited with exit code
        \bDataLoader worker \(pid~(?:exited unexpectedly|signal: Terminated)
        \bPin memory thread exited unexpectedly
        \bbackground workers are no longer alive
        \bDevice or resource busy: '\S*\.nfs
        \bFileNotFoundError: \[Errno \d\] No such file or directory$
        """,
    ),
    Rule(
        "vague-nccl",
        "",
        Role.ERROR,
        r"""
        \bncclSystemError\b
        \bNCCL error\b~\bunhandled system error
        """,
        because=("shared-memory",),
    ),
    Rule(
        "wrapper",
        "",
        Role.ERROR,
        r"""
        \w: +Graph execution error\b
        \w: +\d+ root error\(s\) found
        \w: +in user code:
        \w: +Exception encountered when calling\b
        \bCaught \w+ in DataLoader worker
        \bCaught \w+ in replica
        \bCaught \w+ in pin memory
        """,
    ),
    Rule(
        "old-python",
        "",
        Role.ERROR,
        r"""
        \bSyntaxError: \S
        \bImportError: \S
        """,
    ),
    Rule(
        "crash",
        "",
        Role.ERROR,
        r"""
        \bSegmentation fault\b
        \bIllegal instruction\b
        \.py: error: \S
        \bKeyboardInterrupt$
        """,
        firm=True,
    ),
    Rule("exception", "", Role.ERROR, ""),  # any other, which is told by its form
    Rule(
        "secondary",
        "",
        Role.MARK,
        r"""
        \bThe above exception was the direct cause\b
        \bException in thread\b
        """,
    ),
    Rule("handling", "", Role.MARK, r"\bDuring handling of the above exception\b"),
    Rule(
        "ignored",
        "",
        Role.MARK,
        r"""
        \bException ignored (?:in|on|while)\b
        \bError in atexit\b
        \bError in sys\.excepthook
        ^--- Logging error ---
        """,
    ),
    Rule(
        "restart",
        "",
        Role.MARK,
        r"""
        ^001 \(~Job executing on host
        ^013 \(~Job was released
        \bNormal termination \(return value 0\)
        ^Submitted batch job \d
        """,
    ),
    Rule(
        "recovery",
        "",
        Role.MARK,
        r"""
        \bretrying\b
        \b(?:will|to) retry\b
        \btrying (?:again|batch|with|next|a smaller|smaller)
        \bfalling back\b
        \b(?:will )?\bfall back to\b
        \bskipping\b
        \bcontinuing\b
        \bignoring\b
        \busing ~\binstead\b
        \bfrom scratch\b
        \b(?:reducing|halving|lowering|decreasing|reduced|using|found|max\w*) (?:the )?\bbatch\b[ _](?=size)size
        \bresuming (?:training )?(?:from|at)\b
        \bresumed (?:training )?(?:from|at)\b
        \brestoring (?:states|parameters|from)\b
        \bdownload (?:complete|succeeded|finished)
        \bTraining complete
        \bTraining completed
        \bTraining finished
        \bresuming normal operation\b
        \bSuccessfully installed\b
        """,
    ),
    Rule(
        "gpu-proof",
        "",
        Role.MARK,
        r"""
        \bCreated (?:TensorFlow )?\bdevice\b~\bGPU:\d
        \bGPU available: True~used: True
        \bLoaded cuDNN version\b
        \bPhysicalDevice\b~\bGPU:\d
        \bCudaDevice\(id\b
        \bcuda\(id=\d
        \bNCCL INFO\b
        \bLOCAL_RANK: \d+ - CUDA_VISIBLE_DEVICES\b
        """,
    ),
    Rule(
        "gpu-claim",
        "",
        Role.MARK,
        r"""
        \bcuda:\d
        \b(?:device|using|on)\b\W{0,4}(?:type\W{0,3})?\bcuda\b(?! is not| not| driver| avail)
        \b(?:using|training on|running on) (?:\d+ )?\bGPU\b(?! node| partition)
        \b(?:using|training on|running on) \d+ GPUs\b
        """,
    ),
    Rule(
        "gpu-seen",
        "",
        Role.MARK,
        r"""
        \bNum GPUs\b(?: available)? *[:=] *[1-9]
        \bNumber of GPUs\b(?: available)? *[:=] *[1-9]
        \b(?:CUDA|GPU) available\b\W{0,4}True
        \bcuda\.is_available\b\W{0,6}True
        \b(?:device|GPU)\b(?: \d| name)?: NVIDIA\b
        """,
    ),
    Rule(
        "torch",
        "",
        Role.MARK,
        r"""
        \btorch\b
        \bpytorch\b
        \*\*\* Running training \*\*\*
        """,
    ),
    Rule(
        "loading",
        "",
        Role.CONTEXT,
        r"""
        \btorch\.load\b
        \btorch/serialization\b
        \bload_model\b
        \bload_weights\b
        \bload_state\b
        \bfrom_pretrained\b
        \b(?:load|read|open|File)\w*\b~\bcheckpoint\b
        \b(?:load|read|open|File)\w*\b~\bcheckpoints\b
        \b(?:load|read|open|File)\w*\b~\bckpt\b
        \bload_checkpoint\b
        \bckpt\b~\bload\b
        \bcheckpoint\b~\bload\b
        \bstate = \w+\.load\b
        \bresume\b
        \bresuming\b
        \brestore\b
        \brestoring\b
        """,
    ),
    Rule(
        "keras-code",
        "",
        Role.CONTEXT,
        r"""
        \bkeras\b
        \btensorflow\b
        \bTensorFlowTrainer\b
        \bModelCheckpoint\b
        \bmodel\.(?:fit|compile)\(
        """,
    ),
    Rule(
        "writing",
        "",
        Role.CONTEXT,
        r"""
        \bopen\(~, (?:mode=)?['"][wax][bt+]?['"]
        \.save\(
        \.savefig\(
        \.savez\(
        \.savez_compressed\(
        \.savetxt\(
        \.to_csv\(
        \.write_text\(
        \.mkdir\(
        \bUnable to (?:synchronously )?create file
        \bin _execute_child\b
        """,
    ),
    Rule("torch-zip", "", Role.CONTEXT, r"\b_open_zipfile_reader\b"),
    Rule("pipe", "", Role.CONTEXT, r"\bmultiprocessing/connection\.py"),
    Rule("semaphore", "", Role.CONTEXT, r"\bSemLock\b"),
)
