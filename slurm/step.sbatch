#!/usr/bin/env bash
# Any other command as one job:
#   sbatch slurm/step.sbatch catalog s3://archive/2024 --out archive.jsonl
#SBATCH --job-name=batfm
#SBATCH --cpus-per-task=4
#SBATCH --mem=6G
#SBATCH --time=12:00:00
set -euo pipefail

# A job sent from inside `salloc` or `srun --pty` inherits that job's variables. Drop them.
unset "${!SLURM_PTY_@}" "${!SLURM_STEP@}" "${!SLURM_SRUN_@}" RANK WORLD_SIZE
if [[ ${SLURM_JOB_GPUS-}${SLURM_GPUS_ON_NODE-} ]]; then
  [[ $(scontrol show job "$SLURM_JOB_ID") =~ Tres[A-Za-z]*=[^[:space:]]*gpu ]] ||
    unset SLURM_JOB_GPUS SLURM_GPUS_ON_NODE
fi

exec batfm "$@"
