"""The command of `batfm.simulator`."""

from typing import Annotated

from typer import Option, Typer

import batfm
from batfm.cli.options import (
    OutFolder,
    Seed,
    Workers,
)

app = Typer()


@app.command()
def simulate(
    out: OutFolder,
    count: Annotated[int, Option(help="Recordings.")] = 200,
    seed: Seed = 0,
    duration: Annotated[float, Option(help="Seconds a recording.")] = 2.0,
    sites: Annotated[int, Option(help="Sites, each surveyed for four nights.")] = 12,
    recorders: Annotated[int, Option(help="Recorders, shared among the sites.")] = 6,
    workers: Workers = None,
) -> None:
    """Write simulated recordings, with their species and true call and buzz times."""
    done = batfm.simulate(
        out, count, seed, duration_s=duration, sites=sites, recorders=recorders, workers=workers
    )
    print(f"Simulated {done.recordings} recordings: {done.out}")
