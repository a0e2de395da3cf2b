"""The `slurm` section of a run's settings."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt

from batfm.config.files import parse_structure
from batfm.config.sections import Section

Word = Annotated[str, Field(pattern=r"^[\w.,:@+&|*()\[\]-]+$")]

# The sbatch options that `slurm.options` may not hold, with the key to use for each, if any.
_RESERVED = {
    "account": "slurm.account",
    "partition": "slurm.partition",
    "qos": "slurm.qos",
    "constraint": "slurm.constraint",
    "nodes": "slurm.nodes",
    "cpus-per-task": "slurm.cpus_per_device",
    "mem": "slurm.memory",
    "time": "slurm.minutes",
    "ntasks-per-node": "trainer.devices",
    **dict.fromkeys(("array", "chdir", "export", "wrap", "parsable", "quiet", "test-only")),
    **dict.fromkeys(("output", "error", "open-mode", "signal", "no-requeue")),
}


def _as_list(value: Any) -> Any:
    """An override on the command line gives one item, and an empty value none."""
    return [value] if isinstance(value, str) else [] if value is None else value


def _check_option(option: str) -> str:
    # A line break would end the #SBATCH line, and a backslash could undo the value's quoting.
    match = re.fullmatch(r"--([a-z][a-z0-9-]*)(=[^\\]*)?", option)
    if not match or not option.isprintable():
        raise ValueError("write one option as --name or --name=value, on one line, with no \\")
    for name, key in _RESERVED.items():
        if name.startswith(match[1]):  # sbatch takes an abbreviation for the whole name
            raise ValueError(f"set {key} instead" if key else f"a run cannot work with --{name}")
    return option


_ONE_OR_A_LIST = BeforeValidator(lambda value: _as_list(parse_structure(value)))
SbatchOption = Annotated[str, AfterValidator(_check_option)]


class SlurmConfig(Section):
    """For `submit` and `sweep`. What is unset falls to `SBATCH_*` variables, then to the site."""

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
    setup: Annotated[tuple[str, ...], BeforeValidator(_as_list)] = ()
    """Bash lines that the job runs first, as in `module load cuda`. One that fails ends the job."""
    options: Annotated[tuple[SbatchOption, ...], _ONE_OR_A_LIST] = ()
    """More `sbatch` options, each as `--name` or `--name=value`."""
