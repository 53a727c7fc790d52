"""kgcausal compare"""

from pathlib import Path
from typing import Annotated

import typer

from kgcausal.cli.shared import (
    Data,
    DayFirst,
    Decimal,
    Device,
    Encoding,
    Format,
    K,
    MinRating,
    Seed,
    Style,
    assignments,
    load_data,
    new_model,
    say,
)
from kgcausal.cli.splits import Split, split_graph

_MODEL_HELP = "Such as macr, or macr:backbone=mf:c=4. Repeat for more; the first is the baseline."


def compare(
    data: Data,
    models: Annotated[list[str], typer.Option("--model", help=_MODEL_HELP)],
    split: Annotated[
        Split, typer.Option(help="Hold out a tenth each as valid and test, where there is no test.")
    ] = Split.RANDOM,
    k: K = 10,
    out: Annotated[
        list[Path] | None, typer.Option(help="A .png, .svg, .pdf or .json file; repeat for more.")
    ] = None,
    seed: Seed = 0,
    style: Format = Style.AUTO,
    device: Device = "auto",
    min_rating: MinRating = None,
    encoding: Encoding = None,
    day_first: DayFirst = None,
    decimal: Decimal = None,
) -> None:
    """Train several models, and compare their accuracy, debiased accuracy, fairness and time."""
    import kgcausal as kc
    from kgcausal.report import comparison as report

    for path in out or ():
        report.check_comparison_path(path)
    named = {}
    for spec in models:
        name, *settings = spec.split(":")
        named[spec] = new_model(name, assignments("--model", settings), seed, device)
    graph = load_data(data, min_rating, encoding, day_first, decimal)
    if len(graph.test):
        say("Comparing on the data's own test rows")
    results = kc.compare(graph if len(graph.test) else split_graph(graph, split, seed), named, k)
    print(report.comparison_text(results) if style.for_people else report.comparison_json(results))
    for path in out or ():
        report.save_comparison(results, path)
        say(f"Wrote {path}")
