#!/bin/bash
#SBATCH --job-name=gpuportal-00000000000000000000000000000000
#SBATCH --partition=normal
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --gres=gpu:pretend_a100:2
#SBATCH --cpus-per-task=1
#SBATCH --mem=2048M
#SBATCH --time=1:30:00
#SBATCH --account=lab
#SBATCH --requeue
#SBATCH --output=launcher.log
#SBATCH --open-mode=append
