# The one file to edit for your cluster. Source it on the login node before `sbatch` or
# `batfm submit`: Slurm reads these variables, and jobs inherit the environment.

# export SBATCH_ACCOUNT=bats
# export SBATCH_PARTITION=gpu
# module load python/3.12 cuda

source "$(dirname "${BASH_SOURCE[0]}")/../.venv/bin/activate"
