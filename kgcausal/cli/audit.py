"""kgcausal audit"""

import json
from pathlib import Path
from typing import Annotated

import typer

from kgcausal.cli.shared import Device, Format, K, Model, Style, check_not_input, say


def audit(
    model: Model,
    user_groups: Annotated[list[str] | None, typer.Option("--user-group", metavar="COLUMN")] = None,
    item_groups: Annotated[list[str] | None, typer.Option("--item-group", metavar="GROUP")] = None,
    k: K = 10,
    out: Annotated[Path | None, typer.Option(help="A .json file.")] = None,
    style: Format = Style.AUTO,
    device: Device = "auto",
) -> None:
    """Compare quality among groups of users, and exposure among groups of items."""
    from kgcausal import fairness
    from kgcausal.io.atomic import atomic_write
    from kgcausal.store import load_model

    report = fairness.audit(
        load_model(model, device), user_groups or (), item_groups or "popularity", k
    )
    text = json.dumps(report.to_dict(), indent=1)
    if out is None:
        print(report if style.for_people else text)
        return
    check_not_input(out, model)
    with atomic_write(out) as stream:
        stream.write(text.encode())
    say(f"Wrote {out}")
