"""The `slurm` section of a run's settings."""

from typing import Annotated

from pydantic import Field, PositiveInt

from batfm.config.sections import Section

Word = Annotated[str, Field(pattern=r"^[\w.,:@+&|*()\[\]-]+$")]


class SlurmConfig(Section):
    """For `submit` and `sweep`. What is unset falls to `slurm/site.sh` and the site's defaults."""

    account: Word | None = None
    """As `sbatch --account`."""
    partition: Word | None = None
    """As `sbatch --partition`."""
    qos: Word | None = None
    """As `sbatch --qos`."""
    constraint: Word | None = None
    """As `sbatch --constraint`."""
    nodes: PositiveInt = 1
    """Each runs `trainer.devices` ranks."""
    cpus_per_device: PositiveInt | None = None
    """By default 6 beside a GPU, else 1."""
    memory: Word | None = None
    """A node, as in `64G`."""
    minutes: PositiveInt = 240
    """The time limit of one attempt. The job requeues until the run is done."""
