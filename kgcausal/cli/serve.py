"""kgcausal serve"""

from contextlib import suppress
from typing import Annotated

import typer

from kgcausal.base.errors import needing_extra
from kgcausal.cli.filters import Exclude, Only, filtered
from kgcausal.cli.models import AnyModel, ItsData, WordingFile, open_model, read_wording
from kgcausal.cli.shared import Repeats, say


def serve(
    model: AnyModel,
    data: ItsData = None,
    wording: WordingFile = None,
    only: Only = None,
    exclude: Exclude = None,
    repeats: Repeats = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    host: Annotated[str, typer.Option(help="Any but loopback needs a token.")] = "127.0.0.1",
    token: Annotated[
        str | None, typer.Option(envvar="KGCAUSAL_TOKEN", help="What every caller has to send.")
    ] = None,
    hosts: Annotated[
        list[str] | None,
        typer.Option("--allow-host", metavar="NAME", help="A name to answer to; repeat for more."),
    ] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="[default: cores + 1]")] = None,
) -> None:
    """Serve a JSON API, and an explorer for the browser. It needs the extra `serve`."""
    with needing_extra("serve"):
        from kgcausal import server
    from kgcausal.server.guard import check_exposure

    def announce(address: str) -> None:
        say(f"Explore at {address}, or see the API at {address}docs. Ctrl-C stops it.")

    check_exposure([host, *(hosts or ())], token)
    words, loaded = (
        read_wording(wording),
        filtered(open_model(model, data, "cpu"), only, exclude, repeats),
    )
    with suppress(KeyboardInterrupt):
        server.serve(
            loaded,
            port,
            host,
            token=token,
            hosts=hosts or (),
            workers=workers,
            wording=words,
            announce=announce,
        )
