"""The command of `batfm.reports`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

import batfm
from batfm.cli.options import (
    OutFile,
)

app = Typer()


@app.command()
def report(
    runs: Annotated[list[Path], Argument(help="Runs, or folders of runs.")], out: OutFile
) -> None:
    """Write one HTML page with the curves, health and probes of one or more runs."""
    print(f"Open {batfm.report(runs, out)}")
