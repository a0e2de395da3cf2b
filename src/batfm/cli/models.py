"""The command of `batfm.models`."""

from typer import Typer

import batfm
from batfm.cli.options import (
    Model,
    OutFolder,
)

app = Typer()


@app.command()
def export(model: Model, out: OutFolder) -> None:
    """Write an encoder as safetensors and ONNX, with a card and a script that embeds a WAV."""
    print(f"Exported to {batfm.export(model, out)}")
