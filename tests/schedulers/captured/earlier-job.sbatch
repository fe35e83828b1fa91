#!/bin/bash
#SBATCH --job-name=gpuportal-00c0ffee
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=1
#SBATCH --mem=2048M
#SBATCH --requeue
#SBATCH --output=launcher.log
#SBATCH --open-mode=append

echo "$SLURM_JOB_ID" >> submits/00c0ffee/receipt
trap 'exit 75' TERM

# Only a step is warned of a preemption.
srun --cpus-per-task=1 --export=ALL ./launch.sh
status=$?

# Slurm does not requeue a job that has exited, so an evicted one waits to be ended.
case $status in
    75 | 143) sleep 600 & wait ;;
    137) sleep 10 & wait ;;
esac
exit $status
