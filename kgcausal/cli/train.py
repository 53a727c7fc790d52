"""kgcausal train, kgcausal update, kgcausal refit"""

import time
from pathlib import Path
from typing import Annotated

import typer

from kgcausal.base.errors import KgcausalError
from kgcausal.cli.shared import (
    Data,
    DayFirst,
    Decimal,
    Device,
    Encoding,
    MinRating,
    Model,
    Seed,
    assignments,
    load_data,
    new_model,
    say,
)
from kgcausal.cli.splits import Split, split_graph

Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="A setting; repeat for more."),
]


def train(
    data: Data,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The file to write.")],
    model: Annotated[str, typer.Option(help="Such as lightgcn, mmgcn, mf or macr.")] = "lightgcn",
    seed: Seed = 0,
    device: Device = "auto",
    settings: Settings = None,
    split: Annotated[
        Split | None,
        typer.Option(
            help="Hold out valid and test rows, where missing: a tenth, or the last, each."
        ),
    ] = None,
    split_at: Annotated[
        str | None, typer.Option(metavar="DATE", help="Hold out the rows from then on, for test.")
    ] = None,
    min_rating: MinRating = None,
    encoding: Encoding = None,
    day_first: DayFirst = None,
    decimal: Decimal = None,
) -> None:
    """Train a model, and save it with its graph in one file."""
    from kgcausal.graph.placebo import attribute_signal
    from kgcausal.report.graph_text import signal_text

    graph = load_data(data, min_rating, encoding, day_first, decimal)

    from kgcausal.explain import Explainer
    from kgcausal.models.parallel import data_parallel
    from kgcausal.store import check_model_path
    from kgcausal.whatif import Evaluator

    check_model_path(out)
    recommender = new_model(model, assignments("--set", settings), seed, device)
    if split_at is not None:
        if split not in (None, Split.TIME):
            raise KgcausalError(f"--split-at is a split by time: leave out --split {split}")
        graph = graph.split_by_time(at=split_at)
    elif split is not None:
        graph = split_graph(graph, split, seed)
    for line in (repr(graph), *graph.notes):
        say(line)
    if (signal := attribute_signal(graph))["informative"] is False:
        say(signal_text(signal))
    start = time.perf_counter()
    with data_parallel() as first:
        recommender.fit(graph)
    if not first:
        return
    shown = {n: v if isinstance(v, str) else f"{v:.3g}" for n, v in recommender.tuned.items()}
    tuned = ", ".join(f"{name} {value}" for name, value in shown.items())
    say(f"Trained {model} in {time.perf_counter() - start:.1f} s ({tuned})")
    if Evaluator(recommender).is_fast:
        Explainer(recommender).train_sampler()
    recommender.save(out)
    say(f"Saved {out}")


def update(
    model: Model,
    new_rows: Annotated[
        str,
        typer.Argument(
            metavar="NEW_INTERACTIONS", help="A table, or a folder with attributes too, or alone."
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="MODEL2", help="The file to write.")],
    settings: Settings = None,
    device: Device = "auto",
    encoding: Encoding = None,
    day_first: DayFirst = None,
    decimal: Decimal = None,
) -> None:
    """Learn from new interactions, users, items and attributes without training again."""
    from kgcausal.store import check_model_path, load_model

    check_model_path(out)
    new = load_data(new_rows, None, encoding, day_first, decimal, addition=True)
    old, start = load_model(model, device), time.perf_counter()
    updated = old.update(new, **assignments("--set", settings))
    for note in new.notes:
        say(note)
    added = ", ".join(
        f"{len(getattr(updated.graph, part)) - len(getattr(old.graph, part)):+,} {name}"
        for part, name in (("train", "rows"), ("users", "users"), ("items", "items"))
    )
    say(f"Updated in {time.perf_counter() - start:.1f} s: {added} (keep {updated.tuned['keep']:g})")
    updated.save(out)
    say(f"Saved {out}")


def refit(
    model: Model,
    out: Annotated[Path, typer.Option(metavar="MODEL2", help="The file to write.")],
    device: Device = "auto",
) -> None:
    """Train on all rows, valid and test too, with the tuned choices and the fixes kept."""
    from kgcausal.store import check_model_path, load_model

    check_model_path(out)
    old, start = load_model(model, device), time.perf_counter()
    again = old.refit()
    say(f"Trained on {len(again.graph.train):,} rows in {time.perf_counter() - start:.1f} s")
    again.save(out)
    say(f"Saved {out}")
