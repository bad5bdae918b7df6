#!/usr/bin/env bash
# One model across a Slurm array. The arguments are those of `togguf convert`, and each task writes its share:
#
#   sbatch --array=1-16 deploy/convert.sbatch /shared/DeepSeek-V3 -o /shared/out/model.gguf \
#     --type q4_k_m --split-max-size 5G
#
# A task that is preempted or requeued resumes. Submit the whole array again after a failure: finished parts return at
# once. TOGGUF names the program if it is not on PATH.
#
#SBATCH --job-name=togguf
#SBATCH --array=1-4
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=4G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --output=togguf-%A_%a.log
set -euo pipefail

# With exec, Slurm's SIGTERM reaches togguf, which saves its journal and stops.
exec "${TOGGUF:-togguf}" convert "$@" --part auto --threads "${SLURM_CPUS_PER_TASK:-1}"
