"""Which of the submitter's environment variables must not reach a new job.

sbatch hands on its whole environment. Inside `salloc` or `srun --pty` that describes another job,
and the new job's `srun` would take it for its own options. `submitit.helpers.clean_env` is no use
here, as it also drops `SLURM_CONF` and the site's `SBATCH_*` defaults.
"""

from collections.abc import Mapping

_SLURM_PREFIXES = ("SLURM_", "SLURMD_", "SRUN_", "SUBMITIT_", "PMI_", "PMIX_")
# These say how to reach and use the cluster. Slurm does not set them to describe a job.
_SITE_PREFIXES = (
    "SLURM_CONF",
    "SLURM_CLUSTERS",
    "SLURM_JWT",
    "SLURM_SACK_",
    "SLURM_DEBUG_FLAGS",
    "SLURM_EXIT_",
    "SLURM_HINT",
    "SLURM_MPI_TYPE",
    "SLURM_TIME_FORMAT",
    "PMIX_MCA_",
)
_RANK_NAMES = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")


def stale_names(environment: Mapping[str, str]) -> list[str]:
    is_in_job = "SLURM_JOB_ID" in environment or "RANK" in environment
    return [
        name
        for name in environment
        if (name.startswith(_SLURM_PREFIXES) and not name.startswith(_SITE_PREFIXES))
        or (is_in_job and name in _RANK_NAMES)
    ]
