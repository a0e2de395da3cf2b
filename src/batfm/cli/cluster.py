"""The commands of `batfm.cluster`."""

from operator import attrgetter
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import batfm
from batfm.cli.options import (
    Config,
    DryRun,
    Overrides,
    Task,
)
from batfm.cli.reports import Probes
from batfm.cli.table import print_table

app = Typer()


@app.command()
def submit(config: Config, overrides: Overrides = None, dry_run: DryRun = False) -> None:
    """Submit a run to Slurm. It requeues itself until it is done."""
    result = batfm.submit(config, *overrides or [], dry_run=dry_run)
    print(result if dry_run else f"Submitted batch job {result}")


@app.command()
def sweep(
    file: Annotated[Path, Argument(help="A config with a `grid:` or `variants:` section.")],
    overrides: Overrides = None,
    slurm: Annotated[
        bool | None, Option("--slurm/--local", help="By default, Slurm if there is one.")
    ] = None,
    dry_run: DryRun = False,
    task: Task = None,
) -> None:
    """Train each point of a grid, skipping finished runs."""
    batfm.sweep(file, *overrides or [], on_slurm=slurm, dry_run=dry_run, task=task)


@app.command()
def slurm_scripts(folder: Annotated[Path, Argument(help="The folder to write.")]) -> None:
    """Write the sbatch scripts and site.sh. Files that you have edited are kept."""
    print(f"The scripts are in {batfm.slurm_scripts(folder)}; edit site.sh for your cluster")


@app.command()
def status(
    folder: Annotated[Path, Argument(help="A run, or a folder of runs.")], probes: Probes = None
) -> None:
    """Show each run's state, step, health, and latest probe with its rank."""
    columns = {"run": "folder", "state": "state", "step": "step", "of": "total_steps"}
    columns |= {"loss": "loss", "health": "health", "probe": "probe_balanced_accuracy"}
    columns |= {"rank": "rank", "on": "probed_on", "note": "note"}
    runs = batfm.status(folder, probes=probes or ())
    print_table(columns, map(attrgetter(*columns.values()), runs))
