"""kgcausal train, kgcausal update"""

import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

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
    check_not_input,
    load_data,
    say,
)

Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="A setting; repeat for more."),
]


class Split(StrEnum):
    RANDOM = "random"
    TIME = "time"
    USER_TIME = "user-time"


def train(
    data: Data,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The file to write.")],
    model: Annotated[
        str, typer.Option(help="lightgcn, mmgcn, mf, denc, cadsi or hinpolicy.")
    ] = "lightgcn",
    seed: Seed = 0,
    device: Device = "auto",
    settings: Settings = None,
    split: Annotated[
        Split | None, typer.Option(help="Hold out a tenth each as valid and test, where missing.")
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
    from kgcausal.store import check_model_path, model_named
    from kgcausal.whatif import Evaluator

    check_model_path(out)
    chosen = {"seed": seed, **assignments("--set", settings)}
    recommender = model_named(model)(device=str(chosen.pop("device", device)), **chosen)
    if split is not None:
        valid, test = (0.0 if len(rows) else 0.1 for rows in (graph.valid, graph.test))
        if split is Split.RANDOM:
            graph = graph.split_random(valid, test, seed)
        else:
            graph = graph.split_by_time(valid, test, per_user=split is Split.USER_TIME)
    for line in (repr(graph), *graph.notes):
        say(line)
    if (signal := attribute_signal(graph))["informative"] is False:
        say(signal_text(signal))
    start = time.perf_counter()
    recommender.fit(graph)
    tuned = ", ".join(f"{name} {value:.3g}" for name, value in recommender.tuned.items())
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
            metavar="NEW_INTERACTIONS", help="A table, or a folder with attributes too."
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
    check_not_input(out, model, Path(new_rows))
    new = load_data(new_rows, None, encoding, day_first, decimal)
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
