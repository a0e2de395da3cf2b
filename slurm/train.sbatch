#!/usr/bin/env bash
# Train, with one task a GPU. At its time limit the job saves and requeues itself.
#   sbatch --nodes=2 --ntasks-per-node=4 --gpus-per-node=4 --cpus-per-task=6 --mem=64G \
#       slurm/train.sbatch nabat data.shards=shards out=runs/nabat
#SBATCH --job-name=batfm-train
#SBATCH --time=4:00:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail
exec srun --kill-on-bad-exit=1 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" batfm train "$@"
