"""kgcausal audit, kgcausal fix"""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from kgcausal.base.errors import KgcausalError
from kgcausal.cli.models import open_model
from kgcausal.cli.shared import (
    DayFirst,
    Decimal,
    Device,
    Encoding,
    Format,
    K,
    MinRating,
    Model,
    Ray,
    Seed,
    Style,
    assignments,
    load_data,
    placed,
    say,
)

Limit = Annotated[float | None, typer.Option(help="Exit with status 1 if this limit is broken.")]
MinGroup = Annotated[int, typer.Option(min=1, help="Smaller groups of users are not judged.")]
_TARGET_HELP = "catalogue, merit, or shares such as head=0.7,tail=0.3."


def _target(text: str) -> str | dict[str, float]:
    if "=" not in text:
        return text
    try:
        return {
            label: float(share) for label, share in assignments("--target", text.split(",")).items()
        }
    except ValueError:
        raise KgcausalError(f"--target takes {_TARGET_HELP[:-1]}, not {text!r}") from None


def audit(
    command: typer.Context,
    model: Annotated[
        str | None, typer.Argument(metavar="[MODEL]", help="Or give --lists and --data.")
    ] = None,
    lists: Annotated[
        Path | None, typer.Option(help="Any recommender's user, item, rank table.")
    ] = None,
    data: Annotated[
        str | None, typer.Option(help="The data behind --lists, a function or a URL.")
    ] = None,
    user_groups: Annotated[
        list[str] | None,
        typer.Option(
            "--user-group", metavar="COLUMN", help="Such as gender, age:25,40 or 'gender*age'."
        ),
    ] = None,
    item_groups: Annotated[
        list[str] | None,
        typer.Option("--item-group", metavar="GROUP", help="A relation. [default: popularity]"),
    ] = None,
    targets: Annotated[
        list[str] | None,
        typer.Option("--target", help=f"One for each item group, in order: {_TARGET_HELP}"),
    ] = None,
    k: K = 10,
    out: Annotated[
        Path | None, typer.Option(help="A .json or .html file, or a .png, .svg or .pdf picture.")
    ] = None,
    min_group: MinGroup = 30,
    causes: Annotated[bool, typer.Option(help="Seek the attributes behind each gap.")] = True,
    fraction: Annotated[float, typer.Option(help="How much of a gap causes must cut.")] = 0.25,
    max_causes: int = 10,
    search: Annotated[str, typer.Option(help="auto, policy or greedy.")] = "auto",
    max_gap: Limit = None,
    max_disparity: Limit = None,
    max_gini: Limit = None,
    min_coverage: Limit = None,
    seed: Seed = 0,
    min_rating: MinRating = None,
    encoding: Encoding = None,
    day_first: DayFirst = None,
    decimal: Decimal = None,
    style: Format = Style.AUTO,
    device: Device = "auto",
    ray: Ray = None,
) -> None:
    """Find gaps among groups of users and of items, and the attributes that cause them."""
    import kgcausal as kc
    from kgcausal.io.lists import read_lists
    from kgcausal.report.pages import check_report_path

    item_groups = item_groups or ["popularity"]
    if targets and len(targets) != len(item_groups):
        raise KgcausalError(f"give one --target for each item group: {', '.join(item_groups)}")
    if out is not None:
        check_report_path(out, "audit")
    options: dict[str, Any] = {"fraction": fraction, "max_causes": max_causes, "search": search}
    options |= {
        "seed": seed,
        "targets": dict(zip(item_groups, map(_target, targets or ()), strict=False)),
    }
    subject: Any
    if model is not None and lists is None:
        subject = open_model(
            model,
            data,
            placed(command, device, ray),
            min_rating=min_rating,
            encoding=encoding,
            day_first=day_first,
            decimal=decimal,
        )
    elif model is None and lists is not None and data is not None:
        subject = read_lists(lists, encoding)
        options["graph"] = load_data(data, min_rating, encoding, day_first, decimal)
    else:
        raise KgcausalError("give either MODEL, or both --lists and --data")
    report = kc.audit(
        subject, user_groups, item_groups, k, min_group=min_group, causes=causes, **options
    )
    if out is None:
        print(report if style.for_people else json.dumps(report.to_dict(), indent=1))
    else:
        report.save(out)
        for finding in report.findings:
            say(f"{finding.topic}: {finding.headline}")
        say(f"Wrote {out}")
    breaches = report.breaches(
        max_gap=max_gap, max_disparity=max_disparity, max_gini=max_gini, min_coverage=min_coverage
    )
    for breach in breaches:
        say(f"kgcausal: limit broken: {breach}")
    raise typer.Exit(1 if breaches else 0)


def fix(
    model: Model,
    method: Annotated[
        str, typer.Option(help="remove-causes, exposure, fairco, erase, adversarial or reweight.")
    ],
    out: Annotated[Path, typer.Option(help="The fixed model; for fairco, a file of lists.")],
    group: Annotated[
        str, typer.Option(help="An item group or a user group, as in audit.")
    ] = "popularity",
    max_loss: Annotated[
        float | None,
        typer.Option(help="The share of NDCG to give up at most. [default: 0.01; 0.05 to erase]"),
    ] = None,
    strength: Annotated[float | None, typer.Option(help="From 0 to 1. [default: chosen]")] = None,
    target: Annotated[str, typer.Option(help=_TARGET_HELP)] = "catalogue",
    min_group: MinGroup = 30,
    report: Annotated[Path | None, typer.Option(help="The curve, as .html or .json.")] = None,
    k: K = 10,
    seed: Seed = 0,
    style: Format = Style.AUTO,
    device: Device = "auto",
) -> None:
    """Trade some accuracy for fairness, and show the curve between the two."""
    import kgcausal as kc
    from kgcausal.io.lists import check_lists_path, write_lists
    from kgcausal.report.pages import check_report_path
    from kgcausal.store import check_model_path

    (check_lists_path if method == "fairco" else check_model_path)(out)
    if report is not None:
        check_report_path(report, "fix")
        if report.resolve() == out.resolve():
            raise KgcausalError(f"--out and --report both name {out}")
    loaded = kc.load_model(model, device)
    fixed = kc.fix(
        loaded,
        method,
        group,
        max_loss=max_loss,
        strength=strength,
        target=_target(target),
        k=k,
        seed=seed,
        min_group=min_group,
    )
    if fixed.model is None:
        write_lists(fixed.lists, out)
    else:
        fixed.model.save(out)
    if report is not None:
        fixed.save_report(report)
    print(fixed if style.for_people else json.dumps(fixed.to_dict(), indent=1))
    say(f"Wrote {out}" if fixed.strength else f"Wrote {out}, unchanged: {fixed.reason}")
