"""What Slurm and HTCondor say when they stop, hold or refuse a job."""

from gpuportal.doctor.causes.rule import Role, Rule

_SLURM = r"\b(?:sbatch|srun|salloc): error: (?!.*default)"
_OVER = ("exceeded", "exceeds", "exceeding", "excessive", "over", "more than", "too much", "too long", "limit")


def _state(name: str) -> str:
    """As sacct, scontrol, seff and Slurm's mail give a job's state."""
    before = r"(?:^|State ?[:=] ?|^ *\d[\d_]*(?:\.\w+)?[ |].{0,160}[ |]|, Run time [\d:-]+, )"
    return rf"{before}\b{name}\b(?-i:(?<![a-z]))(?: *$|[ |,]+(?:\d+:\d|\d+-\d|\(|Reason|Exit))"


def _reason(name: str) -> str:
    """As squeue and sbatch give the reason for a wait or a refusal."""
    return rf"(?:^|\(|Reason ?[:=] ?|error: )\b{name}\b(?:$|\)| Dependency)"


def _policy(*nouns: str) -> str:
    return "\n".join(rf"\b{noun}\b~\b{over}\b" + "\n" + rf"\b{over}\b~\b{noun}\b" for noun in nouns for over in _OVER)


RULES = (
    Rule(
        "memory-limit",
        "host-oom",
        Role.VERDICT,
        rf"""
        Detected \d+ oom-kill\b
        Detected \d+ oom_kill\b
        \btask(?:s)? [\d,-]+: Out Of Memory
        \b(?:Job|Step) [\d.]+ exceeded (?:virtual )?memory limit
        Exceeded (?:job|step) memory limit(?! at some point)
        {_state("OUT_OF_MEMORY")}
        \bOUT_OF_ME\b[+]
        \bjob has gone over (?:cgroup )?memory limit
        memory usage exceeded request_memory
        \bjob has encountered an out-of-memory event
        \bjob~exceeded~\brequest_memory\b
        \bMemoryUsage\b~>~\bRequestMemory\b~evaluated to TRUE
        \bResidentSetSize\b~>~evaluated to TRUE
        Memory cgroup out of memory: Kill(?:ed)? process
        \bTERM_MEMLIMIT\b
        PBS: job killed: v?mem\b
        """,
    ),
    Rule(
        "disk-limit",
        "disk-full",
        Role.VERDICT,
        r"""
        \bjob has exceeded (?:allocated |request_|its )?disk\b
        disk usage exceeded (?:allocated |request_)disk
        \bDiskUsage\b~>~evaluated to TRUE
        """,
        title="The job used more disk than it had asked for[ ({limit})].",
        advice="Ask for more disk, or keep fewer checkpoints and unpacked files.",
    ),
    Rule(
        "transfer-space",
        "disk-full",
        Role.VERDICT,
        r"\(errno \d+\) (?:No space left|Disk quota)",
        title="The job's files could not be transferred, because a disk or its quota is full.",
    ),
    Rule(
        "time-limit",
        "time-limit",
        Role.VERDICT,
        rf"""
        CANCELLED AT~DUE TO TIME LIMIT
        {_state("TIMEOUT")}
        \bjob exceeded (?:its )?allowed (?:job|execute) duration
        \bJob failed to complete in \d+ ?h
        \bruntime exceeded maximum \(
        \bJob \d+ has exceeded its time limit
        \bCPU time limit exceeded
        \bTERM_RUNLIMIT\b
        \bthis job is timed-out\b
        \bJob not requeued because: timed-out\b
        PBS: job killed: walltime
        """,
    ),
    Rule(
        "preemption",
        "preempted",
        Role.VERDICT,
        rf"""
        CANCELLED AT~DUE TO PREEMPTION
        \bTERM_PREEMPT\b
        ^Job (?:\d+ )?(?:was |has been )?\bpreempted\b(?: by .{{1,80}})?\W*$
        ^Job deleted as result of preemption
        \bthis job is preempted\b
        {_state("PREEMPTED")}
        \b(?:srun|salloc|slurmstepd): ~\b(?:job|step)\b~\bpreempted\b
        """,
    ),
    Rule(
        "requeue",
        "preempted",
        Role.VERDICT,
        "CANCELLED AT~DUE TO JOB REQUEUE",
        title="Slurm stopped the job and put it back in the queue.",
    ),
    Rule(
        "lost-node",
        "preempted",
        Role.VERDICT,
        rf"""
        CANCELLED AT~DUE TO NODE FAILURE
        {_state("NODE_FAIL")}
        ^024 \(~Job reconnection failed
        ^\s*Job disconnected too long
        """,
        title="The job lost its node, through no fault of the script.",
    ),
    Rule("eviction", "preempted", Role.VERDICT, r"(?:^|^004 \(.{0,60} )\bJob was evicted\b"),
    Rule("cancellation", "", Role.VERDICT, r"\*\*\* (?:JOB|STEP) ~CANCELLED AT\b"),
    Rule("hold", "", Role.VERDICT, r"^0\d\d \(~Job was (?:held|aborted)\b"),
    Rule(
        "dos-script",
        "crlf-script",
        Role.VERDICT,
        r"""
        script contains DOS line breaks
        is a script with CRLF\b
        invalid interpreter \((?:/usr)?/bin/(?:bash|sh|env)\)
        invalid interpreter \(~(?:\\r|\^M)\)
        ^\) specified on first line of script
        """,
    ),
    Rule(
        "interpreter",
        "env-activation",
        Role.VERDICT,
        r"invalid interpreter \(~specified on first line",
        title="The interpreter on the script's first line does not exist on the node.",
    ),
    Rule(
        "output-transfer",
        "missing-output",
        Role.VERDICT,
        r"""
        Transfer output files failure~(?:No such file|errno 2\b|does not exist)
        \bSTARTER\b~failed to send (?:output )?\bfile\b~(?:reading from|No such file)
        """,
    ),
    Rule(
        "input-transfer",
        "missing-input",
        Role.VERDICT,
        r"""
        Transfer input files failure~(?:No such file|errno 2\b|not found|not exist|\b404\b)
        \bSHADOW\b~failed to send (?:input )?\bfile\b~(?:reading from|No such file)
        \bFILETRANSFER:~(?:\b404\b|not found|not exist)
        ^ERROR: Can't open "~with flags 00 \(No such file
        ^ERROR: Executable file ~does not exist
        Cannot access initial working directory
        \bFailed to execute '~errno=2:
        \bsbatch: error: Unable to open file
        """,
    ),
    Rule(
        "account",
        "invalid-account",
        Role.VERDICT,
        rf"""
        Invalid account or account/partition combination
        {_SLURM}~\baccount\b~\b(?:invalid|not valid|required|expired|not found|not exist|not permitted|missing)\b
        {_SLURM}~\b(?:invalid|unknown|no|specify|specified|provide|missing)\b(?: \w+){{0,3}} account\b
        {_SLURM}~\bnot (?:a member of|associated with)~\baccount\b
        Job's account not permitted to use this partition
        {_SLURM}~\b(?:project|allocation)\b~\b(?:invalid|not valid|required|expired|not found|not exist|inactive)\b
        {_SLURM}~\b(?:invalid|unknown|no (?:valid|active)|specify (?:a|the|your)|missing) (?:project|allocation)\b
        {_reason("InvalidAccount")}
        {_reason("AccountNotAllowed")}
        """,
    ),
    Rule("named-partition", "invalid-partition", Role.VERDICT, "invalid partition specified"),
    Rule(
        "partition",
        "invalid-partition",
        Role.VERDICT,
        rf"""
        Invalid partition name specified
        No partition specified or system default partition
        User's group not permitted to use this partition
        Required partition not available
        ^qsub: ~\bunknown queue\b
        \bNo such queue\. Job not submitted
        {_SLURM}~\bpartition\b~\b(?:not exist|not found|not valid|is invalid|retired)\b
        {_SLURM}~\b(?:unknown|invalid|specify a) partition\b
        """,
    ),
    Rule(
        "unknown-qos",
        "qos-limit",
        Role.VERDICT,
        rf"""
        Invalid qos specification
        Job's QOS not permitted to use this partition
        {_reason("InvalidQOS")}
        {_reason("QOSNotAllowed")}
        """,
        title="Slurm does not allow this job the QOS that it asked for.",
        advice="Choose a QOS that your account has and the partition allows: `sacctmgr show assoc user=$USER` lists "
        "yours.",
    ),
    Rule(
        "named-limit",
        "qos-limit",
        Role.VERDICT,
        "\n".join(
            rf"\b{tool}: error: (?:QOS|Assoc)?(?:Max|Min|Grp)(?-i:[A-Z])" for tool in ("sbatch", "srun", "salloc")
        ),
    ),
    Rule(
        "policy-limit",
        "qos-limit",
        Role.VERDICT,
        rf"""
        Job violates accounting/QOS policy
        Requested time limit is invalid
        More processors requested than permitted
        breached requested QOS usage threshold
        submitted jobs would exceed MAX_JOBS_
        {_SLURM}~\b(?:allows at most|at most \d|limited to \d|exceeds? (?:the |your )?(?:\w+ ){{0,3}}(?:limit|max\w*))
        {_SLURM}~\b(?:too many (?:\w+ )?(?:jobs|GPUs)|limit (?:is |has been |was )?(?:reached|exceeded))
        {_reason("PartitionTimeLimit")}
        {_reason("PartitionNodeLimit")}
        """
        # Other limits only make a job wait its turn. With these it never starts.
        + "\n".join(
            _reason(f"{owner}Max{resource}PerJob{ending}")
            for owner in ("QOS", "Assoc")
            for resource in ("WallDuration", "GRES", "Cpu", "Memory", "Mem", "Node")
            for ending in ("", "Limit")
        )
        # Nor does it once the allocation is used up.
        + "".join(
            f"\n{_reason(f'{owner}Grp{resource}')}"
            for owner in ("QOS", "Assoc")
            for resource in ("BillingMinutes", "GRESMinutes", "CPUMinutesLimit", "WallLimit")
        ),
    ),
    Rule("memory-policy", "host-oom", Role.REASON, _policy("memory", "RAM", "RequestMemory")),
    Rule(
        "disk-policy",
        "disk-full",
        Role.REASON,
        _policy("disk", "RequestDisk"),
        title="The job used more disk than it had asked for.",
        advice="Ask for more disk, or keep fewer checkpoints and unpacked files.",
    ),
    Rule(
        "time-policy",
        "time-limit",
        Role.REASON,
        _policy("time", "runtime", "walltime", "duration", "hours", "GPUJobLength", "MaxRuntime")
        + r"""
        \b(?:ran|running) too long
        \b(?:ran|running) for (?:more than|over|too long)
        \b(?:EnteredCurrentStatus|JobCurrentStartDate|RemoteWallClockTime)\b~>~evaluated to TRUE
        """,
    ),
    Rule(
        "failed-transfer",
        "missing-input",
        Role.REASON,
        "Transfer input files failure",
        title="An input file could not be sent to the job's node.",
    ),
    Rule("memory-code", "host-oom", Role.REASON, r"^\s*Code (?:3|21|26|34) Subcode 102\b"),
    Rule("disk-code", "disk-full", Role.REASON, r"^\s*Code (?:3|21|26|34) Subcode 104\b"),
    Rule("space-code", "disk-full", Role.REASON, r"^\s*Code (?:7|12|13|36) Subcode (?:28|122)\b"),
    Rule("time-code", "time-limit", Role.REASON, r"^\s*Code 4[67] Subcode\b"),
    Rule("input-code", "missing-input", Role.REASON, r"^\s*Code (?:8|13|14) Subcode 2\b"),
    Rule("output-code", "missing-output", Role.REASON, r"^\s*Code 12 Subcode 2\b"),
)
