"""The `kgcausal` command. Commands import the library inside their bodies, so --help is quick."""

import atexit
import gc
import io
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperGroup

from kgcausal.base.errors import KgcausalError, WorkerError
from kgcausal.base.files import protecting_inputs
from kgcausal.base.version import __version__
from kgcausal.cli import audit, compare, data, demo, explain, questions, recommend, serve, train
from kgcausal.cli.shared import say

# Status 1 is for an audit's broken limit alone, though Python and typer would use it for much else.
BAD_INPUT, FAILED, CLOSED_PIPE = 2, 3, 141


class _Commands(TyperGroup):
    def make_context(self, *arguments: Any, **options: Any) -> Any:
        with _stopping_at_a_closed_pipe():  # help is printed here
            return super().make_context(*arguments, **options)

    def invoke(self, ctx: Any) -> Any:
        with _stopping_at_a_closed_pipe():
            return super().invoke(ctx)


@contextmanager
def _stopping_at_a_closed_pipe() -> Iterator[None]:
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        for descriptor in (1, 2):  # Python flushes both again as it ends
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        sys.exit(CLOSED_PIPE)
    except EOFError as error:  # typer would take it for an answer to a prompt
        raise RuntimeError("unexpected end of data") from error


app = typer.Typer(
    cls=_Commands,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _command in (
    *(demo.demo, data.init, data.inspect, data.embed, train.train, train.update, train.refit),
    *(recommend.evaluate, recommend.recommend, recommend.similar, recommend.vectors),
    *(explain.explain, explain.sweep, questions.mute, questions.reach, questions.drivers),
    *(audit.audit, audit.trend, audit.fix, compare.compare, serve.serve),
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
        with protecting_inputs(), _ending_on_sigterm():
            app(arguments, prog_name="kgcausal")
    except (KgcausalError, OSError) as error:
        _fail(error, BAD_INPUT)
    except (WorkerError, MemoryError) as error:
        _fail(str(error) or "out of memory", FAILED)
    except Exception:
        traceback.print_exc()
        sys.exit(FAILED)


def _fail(cause: object, status: int) -> NoReturn:
    with suppress(OSError):
        say(f"kgcausal: error: {cause}")
    sys.exit(status)


@contextmanager
def _ending_on_sigterm() -> Iterator[None]:
    """By an exception, so that drafts are removed and workers stopped."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
