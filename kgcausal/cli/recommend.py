"""kgcausal evaluate, kgcausal recommend"""

import json
from pathlib import Path
from typing import Annotated

import typer

from kgcausal.cli.shared import (
    AsJson,
    Device,
    Format,
    K,
    Model,
    Ray,
    Style,
    Users,
    placed,
    say,
)


def evaluate(model: Model, as_json: AsJson = False, k: K = 10, device: Device = "auto") -> None:
    """Measure NDCG and recall, and for a rating model its errors, on the test rows."""
    from kgcausal.store import load_model

    result = load_model(model, device).evaluate(k)
    if as_json:
        print(json.dumps(result, indent=1))
        return
    figures = f"NDCG@{k} {result['ndcg']:.4f}, Recall@{k} {result['recall']:.4f}"
    print(f"{figures}, over {result['users']:,} users")
    if "rmse" in result:
        errors = f"RMSE {result['rmse']:.4f}, MAE {result['mae']:.4f}"
        print(f"{errors}; with items weighted equally, RMSE {result['rmse_by_item']:.4f}")
    if result["unknown_users"]:
        print(f"{result['unknown_users']:,} of them appear only in the test rows, and score zero.")


def recommend(
    command: typer.Context,
    model: Model,
    users: Users = None,
    k: K = 10,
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
    from kgcausal.store import load_model

    if out is not None:
        check_lists_path(out)
    recommender = load_model(model, placed(command, device, ray))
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
