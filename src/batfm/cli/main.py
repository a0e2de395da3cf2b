"""The `batfm` command. A command imports its step only when it runs, so `--help` is instant."""

from typer import Typer

from batfm.cli import classifying, data, surveying, training, using
from batfm.errors import exit_on_error

app = Typer(
    help="Turn unlabelled bat recordings into a foundation model.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (data, training, using, classifying, surveying):
    app.add_typer(commands.app)


def main() -> None:
    with exit_on_error():
        app()
