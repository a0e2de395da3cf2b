"""The command of `batfm.reports`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import batfm
from batfm.cli.options import (
    OutFile,
)

app = Typer()
Probes = Annotated[
    list[Path] | None, Option(help="A folder that `batfm probe` wrote, to rank by. Repeatable.")
]


@app.command()
def report(
    runs: Annotated[list[Path], Argument(help="Runs, or folders of runs or probes.")],
    out: OutFile,
    probes: Probes = None,
) -> None:
    """Write one HTML page with the curves, health and probes of one or more runs."""
    print(f"Open {batfm.report(runs, out, probes=probes or ())}")
