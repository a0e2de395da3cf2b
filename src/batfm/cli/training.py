"""Commands that train."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import batfm
from batfm.cli.options import (
    Config,
    DryRun,
    Labels,
    OutFile,
    OutFolder,
    Overrides,
    ShardFolder,
    Task,
    TimeExpansion,
)
from batfm.cli.table import print_table
from batfm.pretrain.interruption import listening

app = Typer()


@app.command()
def demo(
    out: OutFolder = Path("demo"),
    recordings: Annotated[
        Path | None, Option(help="Your own recordings, in place of simulated ones.")
    ] = None,
    labels: Labels = None,
    time_expansion: TimeExpansion = None,
    steps: Annotated[int, Option(min=1, help="Training steps.")] = 300,
    count: Annotated[int, Option(min=10, help="Recordings to simulate.")] = 500,
) -> None:
    """Run the whole path in minutes on a CPU, and write a report."""
    page = batfm.demo(
        out, recordings, labels=labels, time_expansion=time_expansion, steps=steps, count=count
    )
    print(f"Open {page}")


@app.command()
def views(
    shards: ShardFolder,
    out: OutFile,
    overrides: Overrides = None,
    config: Annotated[str, Option(help="The config file or preset to follow.")] = "laptop",
    count: Annotated[int, Option(help="Pairs on the sheet.")] = 10,
) -> None:
    """Draw a PNG sheet of patches beside the view pairs that training would see."""
    print(f"Open {batfm.views(shards, out, *overrides or [], config=config, count=count)}")


@app.command()
def train(config: Config, overrides: Overrides = None) -> None:
    """Train an encoder without labels. Run it again to resume."""
    with listening():  # a time limit may fall while torch is still loading
        print(f"Open {batfm.train(config, *overrides or []).report}")


@app.command()
def doctor(config: Config, overrides: Overrides = None) -> None:
    """Time each stage of a step, name the bottleneck, and foresee the run's hours."""
    print(batfm.doctor(config, *overrides or []))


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
def status(folder: Annotated[Path, Argument(help="A run, or a folder of runs.")]) -> None:
    """Show each run's state, step, health and last probe."""
    titles = ("run", "state", "step", "of", "loss", "health", "probe", "note")
    print_table(titles, [vars(run).values() for run in batfm.status(folder)])
