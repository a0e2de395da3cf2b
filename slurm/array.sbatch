#!/usr/bin/env bash
# `stage`, `spectrograms` or `shard` as a job array of N tasks:
#   sbatch --array=0-99 slurm/array.sbatch 100 shard train.jsonl --out shards
# To rerun a task alone, keep N and name the task: --array=17
#SBATCH --job-name=batfm-array
#SBATCH --cpus-per-task=4
#SBATCH --mem=4G
#SBATCH --time=4:00:00
#SBATCH --requeue
set -euo pipefail

# A job sent from inside `salloc` or `srun --pty` inherits that job's variables. Drop them.
unset "${!SLURM_PTY_@}" "${!SLURM_STEP@}" "${!SLURM_SRUN_@}" RANK WORLD_SIZE
if [[ ${SLURM_JOB_GPUS-}${SLURM_GPUS_ON_NODE-} ]]; then
  [[ $(scontrol show job "$SLURM_JOB_ID") =~ Tres[A-Za-z]*=[^[:space:]]*gpu ]] ||
    unset SLURM_JOB_GPUS SLURM_GPUS_ON_NODE
fi

tasks=$1
shift
exec batfm "$@" --task "$SLURM_ARRAY_TASK_ID/$tasks"
