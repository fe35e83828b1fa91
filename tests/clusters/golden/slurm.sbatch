#!/bin/bash
#SBATCH --job-name=gpuportal-00000000000000000000000000000000
#SBATCH --partition=normal,preempt
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=1
#SBATCH --mem=2048M
#SBATCH --requeue
#SBATCH --output=launcher.log
#SBATCH --open-mode=append
