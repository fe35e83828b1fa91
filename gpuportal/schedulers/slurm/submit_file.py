"""Write job.sbatch. Its paths are relative to the job folder, where sbatch runs."""

from gpuportal.schedulers import launcher, receipts
from gpuportal.schedulers.slurm import allocations, notes
from gpuportal.schedulers.values import Request

NAME_PREFIX = "gpuportal-"  # the token goes in the name, because accounting does not keep a comment
OUT_OF_MEMORY = r"exceeded memory limit \([0-9]+ > [0-9]+\)|Exceeded (job|step) memory limit|oom[-_]kill event"
KILLED = 128 + 9
MOST_RESTARTS_IF_KILLED = 10  # beyond which the job is left to the portal
_SITE_OPTIONS = {
    "slurm_account": "account",
    "qos": "qos",
    "constraint": "constraint",
    "reservation": "reservation",
    "exclude": "exclude",
}

_BODY = """\
echo "$SLURM_JOB_ID" >> {receipt}
restarts=${{SLURM_RESTART_COUNT:-0}}
logged=$(wc -c < {log})

# Without accounting, Slurm soon forgets a job. The note tells how it ended.
note() {{ echo "$restarts $1 ${{2:-0}}" >> {note}; [ "$1" = began ] || clock ended "$(date +%s)"; }}
clock() {{ echo "$restarts $*" 2>/dev/null >> {times}; }}
finish() {{ note "$1" "$2"; exit "$2"; }}
ask() {{ squeue -h -t all -j "$SLURM_JOB_ID" -O "$1:40" 2>/dev/null | tr -d ' '; }}
said() {{ tail -c +$((logged + 1)) {log} | grep -qE "$1"; }}
is_requeued() {{ [ "$(ask RestartCnt)" -gt "$restarts" ] 2>/dev/null; }}

# Slurm is ending the job. The note comes first, since KILL may follow before the runner has saved.
ended() {{
    trap '' TERM
    local why=evicted status={interrupted}
    if said '\\*\\*\\* JOB .* TIME LIMIT'; then why=time status={out_of_time}
    elif said '{out_of_memory}'; then why=memory status={killed}
    elif said '\\*\\*\\* JOB .* PREEMPTION'; then why=preempted
    elif said '\\*\\*\\* JOB .* (NODE FAIL|REQUEUE)'; then why=evicted
    elif said '\\*\\*\\* JOB .* CANCELLED'; then why=cancelled status={cancelled}
    elif [ "$(ask State)" != RUNNING ]; then why=unknown
    fi
    note $why $status
    is_requeued && note requeued
    clock ended "$(SLURM_TIME_FORMAT=%s ask EndTime)"
    [ "$step" ] && wait "$step" 2>/dev/null
    exit $status
}}
trap ended TERM

# Slurm does not requeue a job that has exited. Without "Incomplete", a requeue would revive a cancelled one.
go_on() {{
    [ -e {withdrawn} ] && finish cancelled {cancelled}
    for _ in {{1..10}}; do
        if answer=$(scontrol requeue Incomplete "$SLURM_JOB_ID" 2>&1); then
            is_requeued && note requeued
            sleep 60 & wait $!
            break
        fi
        [[ $answer =~ contact|imed.out|onnection ]] || break
        sleep 5 & wait $!
    done
    leave "$@"
}}

# The step may have been the first to hear that the job is over.
leave() {{
    [[ $(ask State) =~ ^(RUNNING)?$ ]] || {{ sleep 5 & wait $!; ended; }}
    finish "$@"
}}

[ -e {withdrawn} ] && finish cancelled {cancelled}
note began
granted=${{SLURM_JOB_START_TIME:-$(SLURM_TIME_FORMAT=%s ask StartTime)}}
[[ $granted =~ ^[0-9]+$ ]] || granted=$(date +%s)
clock began "$granted" "$SLURM_JOB_PARTITION" "$SLURM_JOB_NODELIST"
(while sleep {heartbeat} && kill -0 $$; do touch -c {note}; done) &> /dev/null &

# The limit may be the partition's, so Slurm is asked.
unset GPUPORTAL_SECONDS GPUPORTAL_BEGAN
began=$(date +%s) seconds={seconds}
if [[ $(ask TimeLeft) =~ ^((([0-9]+)-)?([0-9]+):)?([0-9]+):([0-9]+)$ ]]; then
    left=("${{BASH_REMATCH[@]}}")
    seconds=$((((10#0${{left[3]}} * 24 + 10#0${{left[4]}}) * 60 + 10#${{left[5]}}) * 60 + 10#${{left[6]}}))
fi
((seconds > 0)) && export GPUPORTAL_SECONDS=$seconds GPUPORTAL_BEGAN=$began

# Only a step is warned of a preemption.
{before_step}srun --cpus-per-task={cpus} --export=ALL{step_options} ./{launcher} &
step=$!
wait $step
status=$?
{after_step}
((status > 0)) && said '{out_of_memory}' && finish memory {killed}
said 'srun: error: Node failure' && status={interrupted}  # for which srun may return 0
case $status in
    {out_of_time}) go_on time {out_of_time} ;;
    {interrupted} | 143) go_on evicted {interrupted} ;;
    {killed}) ((restarts < {most_restarts})) && go_on evicted {interrupted}; leave evicted {interrupted} ;;
esac
said 'srun: error: (Unable to (create|confirm|allocate)|Task launch for .* failed)' && leave fault {not_launched}
leave exited $status
"""

# The runners end together. One that is left behind by a node that failed, or never began, is killed after the wait.
_STEP_OPTIONS = " --ntasks-per-node=1 --kill-on-bad-exit=0 --wait=30"
_BEFORE_STEP = "export GPUPORTAL_MEETING={folder}/meeting-$restarts-$began-$$\n"
_AFTER_STEP = """\
said 'srun: error: .*: Exited with exit code ({broken}|126|127)$' && ((status > 0)) && status={broken}
"""


def render(request: Request) -> str:
    """Disk is left out: the job works in its folder, and --tmp is refused where nodes declare no disk."""
    site, spans = request.site, request.nodes > 1
    options = [
        f"--job-name={NAME_PREFIX}{request.token}",
        f"--partition={','.join(request.partitions)}" if request.partitions else "",
        f"--nodes={request.nodes}",
        f"--ntasks={request.nodes}",
        "--ntasks-per-node=1" if spans else "",
        f"--gres=gpu:{site.gpu_model and f'{site.gpu_model}:'}{request.gpus}" if request.gpus else "",
        f"--cpus-per-task={request.cpus}",
        f"--mem={request.memory_mb}M",
        f"--time={request.minutes // 60}:{request.minutes % 60:02d}:00" if request.minutes else "",
        *(f"--{option}={getattr(site, name)}" for name, option in _SITE_OPTIONS.items() if getattr(site, name)),
        "--exclusive" if site.exclusive else "",
        "--requeue",
        f"--output={launcher.LOG}",
        "--open-mode=append",
    ]
    body = _BODY.format(
        receipt=receipts.receipt(request),
        note=notes.path(request),
        times=allocations.path(request),
        withdrawn=notes.withdrawn(request),
        cpus=request.cpus,
        before_step=_BEFORE_STEP.format(folder=receipts.folder(request)) if spans else "",
        step_options=_STEP_OPTIONS if spans else "",
        after_step=_AFTER_STEP.format(broken=launcher.BROKEN) if spans else "",
        seconds=(request.minutes or 0) * 60,
        launcher=launcher.NAME,
        log=launcher.LOG,
        interrupted=launcher.INTERRUPTED,
        out_of_time=launcher.OUT_OF_TIME,
        cancelled=launcher.WITHDRAWN,
        not_launched=launcher.NOT_LAUNCHED,
        killed=KILLED,
        out_of_memory=OUT_OF_MEMORY,
        heartbeat=notes.HEARTBEAT_SECONDS,
        most_restarts=MOST_RESTARTS_IF_KILLED,
    )
    return "#!/bin/bash\n" + "".join(f"#SBATCH {option}\n" for option in options if option) + "\n" + body
