#!/usr/bin/env bash
# One extraction as a Slurm job array. Each task does one shard. Submit it again to resume.
#
#   sbatch --array=0-15 --gpus-per-node=1 cluster/slurm.sh kinetics/ -o flow/ --device cuda
#
# The arguments are those of `denseflow extract`. DENSEFLOW names the program if it is not on the
# PATH. To run some tasks again, keep the count: SHARDS=16 sbatch --array=3,7 ...
#SBATCH --job-name=denseflow
#SBATCH --cpus-per-task=16
#SBATCH --mem=4G
#SBATCH --output=denseflow-%A-%a.log
#SBATCH --open-mode=append
#SBATCH --requeue
set -euo pipefail

index=${SLURM_ARRAY_TASK_ID:?submit this with sbatch --array=0-N}
shards=${SHARDS:-$SLURM_ARRAY_TASK_COUNT}
if [ "$SLURM_ARRAY_TASK_MAX" -ge "$shards" ]; then
  echo "error: task $SLURM_ARRAY_TASK_MAX is not one of $shards shards: use --array=0-N, or set SHARDS" >&2
  exit 2
fi
# Not every cluster confines a task to its cores.
exec "${DENSEFLOW:-denseflow}" extract --shard "$index/$shards" --threads "${SLURM_CPUS_PER_TASK:-1}" \
  --report "denseflow-$SLURM_ARRAY_JOB_ID-$index.jsonl" "$@"
