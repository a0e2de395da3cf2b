"""The commands of `batfm.pretrain`."""

from typing import Annotated

from typer import Option, Typer

import batfm
from batfm.cli.options import (
    Config,
    OutFile,
    Overrides,
    ShardFolder,
)
from batfm.pretrain.engine.interruption import catching_signals

app = Typer()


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
    with catching_signals():  # a time limit may fall while torch is still loading
        print(f"Open {batfm.train(config, *overrides or []).report}")


@app.command()
def doctor(config: Config, overrides: Overrides = None) -> None:
    """Time each stage of a step, name the bottleneck, and foresee the run's hours."""
    print(batfm.doctor(config, *overrides or []))
