"""kgcausal evaluate, kgcausal recommend, kgcausal similar, kgcausal vectors"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kgcausal.cli.filters import Exclude, Only, filtered
from kgcausal.cli.models import AnyModel, ItsData, open_model
from kgcausal.cli.shared import (
    AsJson,
    Device,
    Format,
    K,
    Ray,
    Repeats,
    Seed,
    Style,
    Users,
    placed,
    say,
    show,
)

if TYPE_CHECKING:
    import pandas as pd

    from kgcausal.graph import KnowledgeGraph

_USERS = 100
ListsOut = Annotated[Path | None, typer.Option(help="A .csv, .tsv or .parquet file.")]


def evaluate(
    model: AnyModel,
    data: ItsData = None,
    as_json: AsJson = False,
    k: K = 10,
    only: Only = None,
    exclude: Exclude = None,
    repeats: Repeats = None,
    weight: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Held-out rows count this much in NDCG.")
    ] = None,
    explanations: Annotated[
        bool, typer.Option("--explanations", help="Judge the explanations of 100 users too.")
    ] = False,
    retrainings: Annotated[
        int, typer.Option(min=0, help="For --explanations: how often to train again.")
    ] = 2,
    device: Device = "auto",
) -> None:
    """Measure the lists on the test rows, beside the popular and the trending list."""
    import numpy as np

    from kgcausal.explain import Explainer, quality
    from kgcausal.report.explanation_text import quality_text

    recommender = filtered(open_model(model, data, device), only, exclude, repeats)
    graph = recommender.graph
    result = {} if explanations and not len(graph.test) else recommender.evaluate(k, weight=weight)
    if explanations:
        users = graph.users.index[np.random.default_rng(0).permutation(len(graph.users))[:_USERS]]
        whys = Explainer(recommender).explain_all(users, k)
        result["explanations"] = quality(recommender, whys, retrainings=retrainings)
    if as_json:
        print(json.dumps(result, indent=1))
        return
    if "ndcg" in result:
        _print_accuracy(result, k)
    if explanations:
        print(quality_text(result["explanations"]))


def _print_accuracy(result: dict[str, Any], k: int) -> None:
    def figures(prefix: str = "") -> str:
        names = {"ndcg": "NDCG", "recall": "Recall", "hit_rate": "Hit rate", "mrr": "MRR"}
        return ", ".join(f"{name}@{k} {result[prefix + key]:.4f}" for key, name in names.items())

    print(f"{figures()}, over {result['users']:,} users")
    others = [name for name in ("popular", "trending") if f"loses_to_{name}" in result]
    for name in others:
        print(f"The {name} list: {figures(f'{name}_')}")
    if winners := [name for name in others if result[f"loses_to_{name}"]]:
        print(f"The model loses to the {' and the '.join(winners)} list.")
    if "rmse" in result:
        errors = f"RMSE {result['rmse']:.4f}, MAE {result['mae']:.4f}"
        print(f"{errors}; with items weighted equally, RMSE {result['rmse_by_item']:.4f}")
    if result["unknown_users"]:
        print(f"{result['unknown_users']:,} of them appear only in the test rows, and score zero.")


def recommend(
    command: typer.Context,
    model: AnyModel,
    data: ItsData = None,
    users: Users = None,
    k: K = 10,
    only: Only = None,
    exclude: Exclude = None,
    repeats: Repeats = None,
    edits: Annotated[
        Path | None, typer.Option(help="Apply these edits first: JSON edits or explanations.")
    ] = None,
    out: ListsOut = None,
    style: Format = Style.AUTO,
    device: Device = "auto",
    ray: Ray = None,
) -> None:
    """List each user's top k."""
    from kgcausal.base.errors import EditError
    from kgcausal.io.edits import read_edits
    from kgcausal.io.lists import check_lists_path

    if out is not None:
        check_lists_path(out)
    recommender = filtered(
        open_model(model, data, placed(command, device, ray)), only, exclude, repeats
    )
    if edits is not None:
        changes = read_edits(edits)
        try:
            recommender = recommender.what_if(changes)
        except EditError as error:
            raise EditError(f"{edits}: {error}") from None
    _give(recommender.recommend(users, k), recommender.graph, out, style)


def similar(
    model: AnyModel,
    data: ItsData = None,
    items: Annotated[
        list[str] | None,
        typer.Option("--item", help="An item's id; repeat for more. [default: all]"),
    ] = None,
    k: K = 10,
    only: Only = None,
    exclude: Exclude = None,
    out: ListsOut = None,
    style: Format = Style.AUTO,
    device: Device = "auto",
) -> None:
    """List the items most like each item."""
    from kgcausal.io.lists import check_lists_path

    if out is not None:
        check_lists_path(out)
    recommender = filtered(open_model(model, data, device), only, exclude, None)
    _give(recommender.similar_items(items, k), recommender.graph, out, style)


def _give(lists: "pd.DataFrame", graph: "KnowledgeGraph", out: Path | None, style: Style) -> None:
    from kgcausal.base.terminal import table
    from kgcausal.io.lists import spreadsheet_csv, write_lists

    if out is not None:
        write_lists(lists, out)
        say(f"Wrote {len(lists):,} rows to {out}")
    elif style.for_people:
        rows = [
            [owner, item, graph.title(item), rank, f"{score:.3f}"]
            for owner, item, rank, score in lists.itertuples(index=False)
        ]
        print(table([*lists.columns[:2], "title", "rank", "score"], rows, left=3))
    else:
        print(spreadsheet_csv(lists), end="")


def vectors(
    model: AnyModel,
    out: Annotated[
        Path, typer.Option(metavar="FOLDER", help="For two Parquet files, and figures.")
    ],
    k: K = 10,
    link_dim: Annotated[
        int, typer.Option(min=0, help="Numbers that stand in for item links.")
    ] = 64,
    only: Only = None,
    exclude: Exclude = None,
    repeats: Repeats = None,
    seed: Seed = 0,
    style: Format = Style.AUTO,
    device: Device = "auto",
) -> None:
    """Export vectors for an index, and measure how much of the lists they alone keep."""
    import kgcausal as kc
    from kgcausal.models.vectors import checked_paths

    checked_paths(out)
    recommender = filtered(open_model(model, None, device), only, exclude, repeats)
    exported = kc.vectors(recommender, k, link_dim=link_dim, seed=seed)
    exported.save(out)
    show(exported, style)
    say(f"Wrote {out}")
