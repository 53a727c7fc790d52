"""The `kgcausal` command. Commands import the library inside their bodies, so --help is quick."""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

from kgcausal import __version__
from kgcausal.cli import audit, compare, data, demo, explain, recommend, serve, train
from kgcausal.errors import KgcausalError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _command in (
    *(demo.demo, data.init, data.inspect, data.embed, train.train, train.update),
    *(recommend.evaluate, recommend.recommend, explain.explain, explain.sweep),
    *(audit.audit, audit.fix, compare.compare, serve.serve),
):
    app.command()(_command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"kgcausal {__version__}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Train a recommender on a knowledge graph, explain its lists and audit them."""


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:
        # Collecting among the objects that torch and pandas import takes a fifth of a short run.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        app(arguments, prog_name="kgcausal")
    except (KgcausalError, OSError) as error:
        from kgcausal.cli.shared import say

        say(f"kgcausal: error: {error}")
        sys.exit(2)
