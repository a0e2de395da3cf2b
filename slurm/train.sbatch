#!/usr/bin/env bash
# Train, with one task a GPU. At its time limit the job saves and requeues itself.
#   sbatch --nodes=2 --ntasks-per-node=4 --gpus-per-node=4 --cpus-per-task=6 --mem=64G \
#       slurm/train.sbatch nabat data.shards=shards out=runs/nabat
# The config's `slurm` section is not read here: it is for `batfm submit`.
#SBATCH --job-name=batfm-train
#SBATCH --time=4:00:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# A job sent from inside `salloc` or `srun --pty` inherits that job's variables, and srun would take
# them for options. They look just like this job's own, so drop both, and ask Slurm what it granted.
unset "${!SLURM_PTY_@}" "${!SLURM_STEP@}" "${!SLURM_SRUN_@}" "${!SLURM_CPU_BIND@}" \
  "${!SLURM_MEM_@}" "${!SLURM_NTASKS@}" "${!SLURM_CPUS_PER_@}" "${!SLURM_TRES_@}" \
  "${!SLURM_GPUS@}" SLURM_JOB_GPUS SLURM_NPROCS SLURM_DISTRIBUTION SLURM_OVERCOMMIT \
  SLURM_THREADS_PER_CORE SLURM_CONSTRAINT SRUN_CPUS_PER_TASK RANK WORLD_SIZE
job=$(scontrol show job "$SLURM_JOB_ID")
granted() { [[ $job =~ [[:space:]]$1=([1-9][0-9]*) ]] && echo "${BASH_REMATCH[1]}"; }
shape=(--cpus-per-task="$(granted CPUs/Task || echo 1)")
if per_node=$(granted NtasksPerN:B:S:C); then shape+=(--ntasks-per-node="$per_node"); fi
if tasks=$(granted NumTasks); then shape+=(--ntasks="$tasks"); fi

exec srun --kill-on-bad-exit=1 "${shape[@]}" batfm train "$@"
