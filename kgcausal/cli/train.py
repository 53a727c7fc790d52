"""kgcausal inspect, kgcausal train"""

import json
import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from kgcausal.cli.shared import AsJson, Data, Device, Encoding, MinRating, Seed, assignments, say


class Split(StrEnum):
    RANDOM = "random"
    TIME = "time"
    USER_TIME = "user-time"


def inspect(
    data: Data, as_json: AsJson = False, min_rating: MinRating = None, encoding: Encoding = "utf-8"
) -> None:
    """Show what a folder of tables holds, and whether its attributes carry signal."""
    from kgcausal.graph.health import describe
    from kgcausal.io import load
    from kgcausal.report.graph_text import graph_text

    facts = describe(load(data, min_rating=min_rating, encoding=encoding))
    print(json.dumps(facts, indent=1) if as_json else graph_text(facts))


def train(
    data: Data,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The file to write.")],
    model: Annotated[str, typer.Option(help="The kind of model.")] = "lightgcn",
    seed: Seed = 0,
    device: Device = "auto",
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A model setting; repeat for more."),
    ] = None,
    split: Annotated[
        Split | None, typer.Option(help="Hold out a tenth each as valid and test, where missing.")
    ] = None,
    min_rating: MinRating = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Train a model and its path sampler, and save them in one file."""
    from kgcausal.graph.placebo import attribute_signal
    from kgcausal.io import load
    from kgcausal.report.graph_text import signal_text

    graph = load(data, min_rating=min_rating, encoding=encoding)

    from kgcausal.explain import Explainer
    from kgcausal.store import check_model_path, model_named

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
    Explainer(recommender).train_sampler()
    recommender.save(out)
    say(f"Saved {out}")
