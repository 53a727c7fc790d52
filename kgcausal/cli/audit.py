"""kgcausal audit, kgcausal trend, kgcausal fix"""

from pathlib import Path
from typing import Annotated, Any

import typer

from kgcausal.base.errors import KgcausalError
from kgcausal.cli.filters import Exclude, Only, filtered, named_items
from kgcausal.cli.models import is_code, open_model
from kgcausal.cli.shared import (
    Date,
    DayFirst,
    Decimal,
    Device,
    Encoding,
    Format,
    K,
    MinGroup,
    MinRating,
    Ray,
    Repeats,
    Seed,
    Style,
    UserGroups,
    assignments,
    load_data,
    placed,
    say,
    show,
    show_or_save,
)

Limit = Annotated[float | None, typer.Option(help="Exit with status 1 if this limit is broken.")]
ModelOrLists = Annotated[
    str | None, typer.Argument(metavar="[MODEL]", help="Or give --lists and --data.")
]
Lists = Annotated[Path | None, typer.Option(help="Any recommender's user, item, rank table.")]
ListsData = Annotated[
    str | None, typer.Option(help="The data behind --lists, a function or a URL.")
]
Picture = Annotated[
    Path | None, typer.Option(help="A .json or .html file, or a .png, .svg or .pdf picture.")
]
_EITHER = "give either MODEL, or both --lists and --data"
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
    model: ModelOrLists = None,
    lists: Lists = None,
    data: ListsData = None,
    user_groups: UserGroups = None,
    item_groups: Annotated[
        list[str] | None,
        typer.Option("--item-group", metavar="GROUP", help="A relation. [default: popularity]"),
    ] = None,
    targets: Annotated[
        list[str] | None,
        typer.Option("--target", help=f"One for each item group, in order: {_TARGET_HELP}"),
    ] = None,
    k: K = 10,
    out: Picture = None,
    min_group: MinGroup = 30,
    causes: Annotated[bool, typer.Option(help="Seek the attributes behind each gap.")] = True,
    fraction: Annotated[float, typer.Option(help="How much of a gap causes must cut.")] = 0.25,
    max_causes: int = 10,
    search: Annotated[str, typer.Option(help="auto, policy or greedy.")] = "auto",
    budget: Annotated[int | None, typer.Option(min=1, help="Sets of attributes to try.")] = None,
    remedies: Annotated[
        bool | None, typer.Option(help="Try the fix that suits each gap. [default: with causes]")
    ] = None,
    only: Only = None,
    exclude: Exclude = None,
    repeats: Repeats = None,
    baseline: Annotated[
        Path | None,
        typer.Option(
            metavar="LAST.json", help="Exit with status 1 if anything is shown to be worse."
        ),
    ] = None,
    date: Date = None,
    min_ndcg: Limit = None,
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
    from kgcausal.fairness.measures import read_report
    from kgcausal.io.lists import read_lists
    from kgcausal.report.pages import check_report_path

    item_groups = item_groups or ["popularity"]
    if targets and len(targets) != len(item_groups):
        raise KgcausalError(f"give one --target for each item group: {', '.join(item_groups)}")
    if out is not None:
        check_report_path(out, "audit")
    options: dict[str, Any] = {"fraction": fraction, "max_causes": max_causes, "search": search}
    options |= {
        **{"seed": seed, "budget": budget, "remedies": remedies, "repeats": repeats, "date": date},
        "baseline": baseline and read_report(baseline),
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
        raise KgcausalError(_EITHER)
    graph = options.get("graph") or subject.graph
    options |= {"only": named_items(only, graph), "exclude": named_items(exclude, graph)}
    report = kc.audit(
        subject, user_groups, item_groups, k, min_group=min_group, causes=causes, **options
    )
    if out is None:
        show(report, style)
    else:
        report.save(out)
        for finding in report.findings:
            say(f"{finding.topic}: {finding.headline}")
        say(f"Wrote {out}")
    breaches = report.breaches(
        max_gap=max_gap,
        max_disparity=max_disparity,
        max_gini=max_gini,
        min_coverage=min_coverage,
        min_ndcg=min_ndcg,
    )
    for breach in breaches:
        say(f"kgcausal: limit broken: {breach}")
    raise typer.Exit(1 if breaches else 0)


def trend(
    reports: Annotated[
        list[Path], typer.Argument(metavar="REPORT.json...", help="From audit --out.")
    ],
    out: Picture = None,
    style: Format = Style.AUTO,
) -> None:
    """Follow the figures of several audits over time."""
    import kgcausal as kc

    show_or_save(kc.trend(reports), out, style)


def fix(
    method: Annotated[
        str,
        typer.Option(
            help="remove-causes, exposure, fairco, tailor, reweight, erase or adversarial."
        ),
    ],
    out: Annotated[
        Path, typer.Option(help="The fixed model; for fairco or an outside one, its lists.")
    ],
    model: ModelOrLists = None,
    lists: Annotated[
        Path | None, typer.Option(help="Long lists, with user, item and score.")
    ] = None,
    data: ListsData = None,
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
    only: Only = None,
    exclude: Exclude = None,
    repeats: Repeats = None,
    seed: Seed = 0,
    min_rating: MinRating = None,
    encoding: Encoding = None,
    day_first: DayFirst = None,
    decimal: Decimal = None,
    style: Format = Style.AUTO,
    device: Device = "auto",
) -> None:
    """Trade some accuracy for fairness, and show the curve between the two."""
    import kgcausal as kc
    from kgcausal.graph.schema import SCORED_LISTS
    from kgcausal.io.lists import check_lists_path, read_lists, write_lists
    from kgcausal.report.pages import check_report_path
    from kgcausal.store import check_model_path

    if (model is None) == (lists is None) or (model or data) is None:
        raise KgcausalError(_EITHER)
    gives_lists = method == "fairco" or data is not None or is_code(model or "")
    (check_lists_path if gives_lists else check_model_path)(out)
    if report is not None:
        check_report_path(report, "fix")
        if report.resolve() == out.resolve():
            raise KgcausalError(f"--out and --report both name {out}")
    reading: dict[str, Any] = {
        "min_rating": min_rating,
        "encoding": encoding,
        "day_first": day_first,
        "decimal": decimal,
    }
    if lists is None:
        loaded = open_model(model or "", data, device, **reading)
    else:
        loaded = kc.from_lists(
            read_lists(lists, encoding, SCORED_LISTS), load_data(data or "", **reading)
        )
    fixed = kc.fix(
        filtered(loaded, only, exclude, repeats),
        method,
        group,
        max_loss=max_loss,
        strength=strength,
        target=_target(target),
        k=k,
        seed=seed,
        min_group=min_group,
    )
    if fixed.model is None or gives_lists:
        write_lists(fixed.lists, out)
    else:
        fixed.model.with_lists_of(loaded).save(out)  # this week's stock is no part of it
    if report is not None:
        fixed.save_report(report)
    show(fixed, style)
    say(f"Wrote {out}" if fixed.strength else f"Wrote {out}, unchanged: {fixed.reason}")
