#!/bin/bash
#SBATCH --job-name=gpuportal-00c0ffee
#SBATCH --partition=normal,preempt
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --gres=gpu:2
#SBATCH --cpus-per-task=8
#SBATCH --mem=2048M
#SBATCH --time=25:05:00
#SBATCH --requeue
#SBATCH --output=launcher.log
#SBATCH --open-mode=append

echo "$SLURM_JOB_ID" >> submits/00c0ffee/receipt
restarts=${SLURM_RESTART_COUNT:-0}
logged=$(wc -c < launcher.log)

# Without accounting, Slurm soon forgets a job. The note tells how it ended.
note() { echo "$restarts $1 ${2:-0}" >> submits/00c0ffee/ending; [ "$1" = began ] || clock ended "$(date +%s)"; }
clock() { echo "$restarts $*" 2>/dev/null >> submits/00c0ffee/times; }
finish() { note "$1" "$2"; exit "$2"; }
ask() { squeue -h -t all -j "$SLURM_JOB_ID" -O "$1:40" 2>/dev/null | tr -d ' '; }
said() { tail -c +$((logged + 1)) launcher.log | grep -qE "$1"; }
is_requeued() { [ "$(ask RestartCnt)" -gt "$restarts" ] 2>/dev/null; }

# Slurm is ending the job. The note comes first, since KILL may follow before the runner has saved.
ended() {
    trap '' TERM
    local why=evicted status=75
    if said '\*\*\* JOB .* TIME LIMIT'; then why=time status=76
    elif said 'exceeded memory limit \([0-9]+ > [0-9]+\)|Exceeded (job|step) memory limit|oom[-_]kill event'; then why=memory status=137
    elif said '\*\*\* JOB .* PREEMPTION'; then why=preempted
    elif said '\*\*\* JOB .* (NODE FAIL|REQUEUE)'; then why=evicted
    elif said '\*\*\* JOB .* CANCELLED'; then why=cancelled status=77
    elif [ "$(ask State)" != RUNNING ]; then why=unknown
    fi
    note $why $status
    is_requeued && note requeued
    clock ended "$(SLURM_TIME_FORMAT=%s ask EndTime)"
    [ "$step" ] && wait "$step" 2>/dev/null
    exit $status
}
trap ended TERM

# Slurm does not requeue a job that has exited. Without "Incomplete", a requeue would revive a cancelled one.
go_on() {
    [ -e submits/00c0ffee/withdrawn ] && finish cancelled 77
    for _ in {1..10}; do
        if answer=$(scontrol requeue Incomplete "$SLURM_JOB_ID" 2>&1); then
            is_requeued && note requeued
            sleep 60 & wait $!
            break
        fi
        [[ $answer =~ contact|imed.out|onnection ]] || break
        sleep 5 & wait $!
    done
    leave "$@"
}

# The step may have been the first to hear that the job is over.
leave() {
    [[ $(ask State) =~ ^(RUNNING)?$ ]] || { sleep 5 & wait $!; ended; }
    finish "$@"
}

[ -e submits/00c0ffee/withdrawn ] && finish cancelled 77
note began
granted=${SLURM_JOB_START_TIME:-$(SLURM_TIME_FORMAT=%s ask StartTime)}
[[ $granted =~ ^[0-9]+$ ]] || granted=$(date +%s)
clock began "$granted" "$SLURM_JOB_PARTITION" "$SLURM_JOB_NODELIST"
(while sleep 20 && kill -0 $$; do touch -c submits/00c0ffee/ending; done) &> /dev/null &

# The limit may be the partition's, so Slurm is asked.
unset GPUPORTAL_SECONDS GPUPORTAL_BEGAN
began=$(date +%s) seconds=90300
if [[ $(ask TimeLeft) =~ ^((([0-9]+)-)?([0-9]+):)?([0-9]+):([0-9]+)$ ]]; then
    left=("${BASH_REMATCH[@]}")
    seconds=$((((10#0${left[3]} * 24 + 10#0${left[4]}) * 60 + 10#${left[5]}) * 60 + 10#${left[6]}))
fi
((seconds > 0)) && export GPUPORTAL_SECONDS=$seconds GPUPORTAL_BEGAN=$began

# Only a step is warned of a preemption.
srun --cpus-per-task=8 --export=ALL ./launch.sh &
step=$!
wait $step
status=$?

((status > 0)) && said 'exceeded memory limit \([0-9]+ > [0-9]+\)|Exceeded (job|step) memory limit|oom[-_]kill event' && finish memory 137
said 'srun: error: Node failure' && status=75  # for which srun may return 0
case $status in
    76) go_on time 76 ;;
    75 | 143) go_on evicted 75 ;;
    137) ((restarts < 10)) && go_on evicted 75; leave evicted 75 ;;
esac
said 'srun: error: (Unable to (create|confirm|allocate)|Task launch for .* failed)' && leave fault 78
leave exited $status
