"""kgcausal evaluate, kgcausal recommend"""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from kgcausal.cli.models import AnyModel, ItsData, open_model
from kgcausal.cli.shared import (
    AsJson,
    Device,
    Format,
    K,
    Ray,
    Repeats,
    Style,
    Users,
    placed,
    say,
)

_USERS = 100


def evaluate(
    model: AnyModel,
    data: ItsData = None,
    as_json: AsJson = False,
    k: K = 10,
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

    recommender = open_model(model, data, device).with_repeats(repeats)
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
    repeats: Repeats = None,
    edits: Annotated[
        Path | None, typer.Option(help="Apply these edits first: JSON edits or explanations.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A .csv, .tsv or .parquet file.")] = None,
    style: Format = Style.AUTO,
    device: Device = "auto",
    ray: Ray = None,
) -> None:
    """List each user's top k."""
    from kgcausal.base.errors import EditError
    from kgcausal.base.terminal import table
    from kgcausal.io.edits import read_edits
    from kgcausal.io.lists import check_lists_path, spreadsheet_csv, write_lists

    if out is not None:
        check_lists_path(out)
    recommender = open_model(model, data, placed(command, device, ray)).with_repeats(repeats)
    if edits is not None:
        changes = read_edits(edits)
        try:
            recommender = recommender.what_if(changes)
        except EditError as error:
            raise EditError(f"{edits}: {error}") from None
    lists = recommender.recommend(users, k)
    if out is not None:
        write_lists(lists, out)
        say(f"Wrote {len(lists):,} rows to {out}")
    elif style.for_people:
        rows = [
            [user, item, recommender.graph.title(item), rank, f"{score:.3f}"]
            for user, item, rank, score in lists.itertuples(index=False)
        ]
        print(table(["user", "item", "title", "rank", "score"], rows, left=3))
    else:
        print(spreadsheet_csv(lists), end="")
