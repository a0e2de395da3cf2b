"""Runs on Slurm: submitting them, sweeping over them, and seeing where they stand."""
