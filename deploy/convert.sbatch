#!/usr/bin/env bash
# One model across a Slurm array. The arguments are those of `togguf convert`, and each task writes its share:
#
#   sbatch --array=1-16 deploy/convert.sbatch /shared/DeepSeek-V3 -o /shared/out/model.gguf \
#     --type q4_k_m --split-max-size 5G
#
# A task that is preempted or requeued resumes. After an error that a retry may cure, a task requeues itself, up to
# TOGGUF_RETRIES times (3); any other error cancels the array. Submit the whole array again after a failure: finished
# parts return at once. TOGGUF names the program if it is not on PATH.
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

# The events go to the log, and the last one tells how it ended.
exec 3>&1 4< <(exec "${TOGGUF:-togguf}" convert "$@" --part auto --threads "${SLURM_CPUS_PER_TASK:-1}" \
  --progress json 2>&1 >&3)
togguf=$! last='' stopped='' status=0
trap 'stopped=yes; kill -TERM "$togguf" 2>/dev/null || true' TERM # togguf saves its journal and stops
while IFS= read -r line <&4; do
  printf '%s\n' "$line" >&2
  last=$line
done
wait "$togguf" || status=$?
[[ $status != 0 && -z $stopped ]] || exit "$status"

this=${SLURM_ARRAY_JOB_ID:+${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID}
# A kill, as for lack of memory, leaves no event.
if [[ $last == *'"retry":true'* || $status -gt 128 ]]; then
  ((${SLURM_RESTART_COUNT:-0} >= ${TOGGUF_RETRIES:-3})) || scontrol requeue "${this:-$SLURM_JOB_ID}"
elif [[ -n $this ]]; then
  squeue --noheader --array --jobs="$SLURM_ARRAY_JOB_ID" --format=%i | grep -vx "$this" | xargs -r scancel || true
fi
exit "$status"
