"""kgcausal drivers, kgcausal reach, kgcausal mute"""

from pathlib import Path
from typing import Annotated, Any

import typer

from kgcausal.cli.filters import Exclude, Only, filtered
from kgcausal.cli.models import AnyModel, ItsData, open_model
from kgcausal.cli.shared import (
    Date,
    Device,
    Format,
    K,
    MinGroup,
    Repeats,
    Seed,
    Style,
    UserGroups,
    say,
    show,
    show_or_save,
)

Item = Annotated[str, typer.Option(help="The item's id.")]
JsonOut = Annotated[Path | None, typer.Option(help="A .json file.")]


def drivers(
    model: AnyModel,
    data: ItsData = None,
    user_groups: UserGroups = None,
    k: K = 10,
    out: Annotated[
        Path | None, typer.Option(help="A .json file, or a .html page to publish.")
    ] = None,
    attributes: Annotated[int, typer.Option(min=0, help="How many single ones to give.")] = 10,
    min_group: MinGroup = 30,
    only: Only = None,
    exclude: Exclude = None,
    repeats: Repeats = None,
    seed: Seed = 0,
    date: Date = None,
    style: Format = Style.AUTO,
    device: Device = "auto",
) -> None:
    """Measure the main parameters of the lists, by switching off each in turn."""
    import kgcausal as kc
    from kgcausal.report.pages import check_report_path

    if out is not None:
        check_report_path(out, "drivers")
    subject = filtered(open_model(model, data, device), only, exclude, repeats)
    found = kc.drivers(
        subject, user_groups, k, attributes=attributes, min_group=min_group, seed=seed, date=date
    )
    show_or_save(found, out, style)


def reach(
    model: AnyModel,
    item: Item,
    data: ItsData = None,
    k: K = 10,
    most: Annotated[int, typer.Option(min=1, help="How many changes to give, of each kind.")] = 3,
    out: JsonOut = None,
    only: Only = None,
    exclude: Exclude = None,
    repeats: Repeats = None,
    style: Format = Style.AUTO,
    device: Device = "auto",
) -> None:
    """Count who gets an item, what that rests on, and what would widen it."""
    import kgcausal as kc

    _check(out)
    subject = filtered(open_model(model, data, device), only, exclude, repeats)
    _give(kc.reach(subject, item, k, most=most), out, style)


def mute(
    model: AnyModel,
    user: Annotated[str, typer.Option(help="The user's id.")],
    item: Item,
    data: ItsData = None,
    k: K = 10,
    kind: Annotated[str, typer.Option(help="history, taste, attribute, items or auto.")] = "auto",
    out: JsonOut = None,
    only: Only = None,
    exclude: Exclude = None,
    repeats: Repeats = None,
    style: Format = Style.AUTO,
    device: Device = "auto",
) -> None:
    """Find a small change that takes an item and its like from one user's list."""
    import kgcausal as kc

    _check(out)
    subject = filtered(open_model(model, data, device), only, exclude, repeats)
    _give(kc.mute(subject, user, item, k, kind), out, style)  # type: ignore[arg-type]


def _check(out: Path | None) -> None:
    from kgcausal.base.files import check_output

    if out is not None:
        check_output(out, (".json",), "use .json")


def _give(answer: Any, out: Path | None, style: Style) -> None:
    from kgcausal.base.reports import write_json

    if out is None:
        show(answer, style)
    else:
        write_json(answer.to_dict(), out)
        say(f"Wrote {out}")
