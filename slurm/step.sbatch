#!/usr/bin/env bash
# Any other command as one job:
#   sbatch slurm/step.sbatch catalog s3://archive/2024 --out archive.jsonl
#SBATCH --job-name=batfm
#SBATCH --cpus-per-task=4
#SBATCH --mem=6G
#SBATCH --time=12:00:00
set -euo pipefail
exec batfm "$@"
