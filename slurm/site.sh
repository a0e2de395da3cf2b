# The one file to edit for your cluster. Source it on the login node before `sbatch`, `srun` or
# `batfm submit`: Slurm reads these variables, and jobs inherit the environment.
#
# They are defaults. A config's `slurm` section beats them, and so does an option on the command
# line. An `#SBATCH` line in a script does not.

# export SBATCH_ACCOUNT=bats
# export SBATCH_PARTITION=gpu
# module load python/3.12 cuda
# source /path/to/venv/bin/activate

# srun and salloc read the same settings under other names.
if [ -n "${SBATCH_ACCOUNT-}" ]; then export {SLURM,SALLOC}_ACCOUNT="$SBATCH_ACCOUNT"; fi
if [ -n "${SBATCH_PARTITION-}" ]; then export {SLURM,SALLOC}_PARTITION="$SBATCH_PARTITION"; fi
if [ -n "${SBATCH_QOS-}" ]; then export {SLURM,SALLOC}_QOS="$SBATCH_QOS"; fi

# In a clone of batfm, use the environment that `scripts/run` made.
if [ -f "$(dirname "${BASH_SOURCE[0]}")/../.venv/bin/activate" ]; then
  source "$(dirname "${BASH_SOURCE[0]}")/../.venv/bin/activate"
fi
