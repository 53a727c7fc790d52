"""kgcausal init, kgcausal inspect, kgcausal embed"""

import json
from pathlib import Path
from typing import Annotated

import typer

from kgcausal.base.errors import DataError
from kgcausal.cli.shared import (
    AsJson,
    Data,
    DayFirst,
    Decimal,
    Device,
    Encoding,
    MinRating,
    load_data,
    say,
)


def init(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where the files are.")],
    out: Annotated[Path | None, typer.Option(help="[default: FOLDER/graph.toml]")] = None,
    encoding: Encoding = None,
    day_first: DayFirst = None,
    decimal: Decimal = None,
) -> None:
    """Draft a graph.toml that maps a folder's files and columns, and try it."""
    from kgcausal.io import load
    from kgcausal.io.dialect import Conventions
    from kgcausal.io.draft import write_draft

    given = Conventions.checked({"encoding": encoding, "day_first": day_first, "decimal": decimal})
    path = write_draft(folder, out, given)
    print(path.read_text(encoding="utf-8"), end="")
    try:
        say(f"Wrote {path}, which gives {load(path)!r}. Check it with: kgcausal inspect {path}")
    except DataError as error:
        say(f"Wrote {path}, which needs an edit before it loads: {error}")


def inspect(
    data: Data,
    as_json: AsJson = False,
    min_rating: MinRating = None,
    encoding: Encoding = None,
    day_first: DayFirst = None,
    decimal: Decimal = None,
) -> None:
    """Show what was read, merged and dropped, any leaks, and whether attributes carry signal."""
    from kgcausal.graph.health import describe
    from kgcausal.report.graph_text import graph_text

    facts = describe(load_data(data, min_rating, encoding, day_first, decimal))
    print(json.dumps(facts, indent=1) if as_json else graph_text(facts))


def embed(
    texts: Annotated[Path, typer.Argument(metavar="TABLE", help="Items and their texts.")],
    out: Annotated[Path, typer.Option(help="Such as DATA/features/plot.parquet.")],
    columns: Annotated[
        list[str] | None, typer.Option("--column", help="Repeat for more. [default: all]")
    ] = None,
    encoder: Annotated[
        str | None, typer.Option(help="A sentence-transformers model. [default: all-MiniLM-L6-v2]")
    ] = None,
    device: Device = "auto",
    encoding: Encoding = None,
) -> None:
    """Turn item texts into features for mmgcn. It needs the extra `text`."""
    from kgcausal.base.files import atomic_write, check_output
    from kgcausal.graph.schema import SCHEMAS
    from kgcausal.io.dialect import Dialect
    from kgcausal.io.tables import read_table
    from kgcausal.io.text_features import ENCODER, embed_text
    from kgcausal.models.settings import choose_device

    check_output(out, (".parquet",), "features go to a .parquet file")
    table = read_table(texts, SCHEMAS["features"], Dialect.checked({"encoding": encoding}))
    features = embed_text(table, columns, encoder or ENCODER, str(choose_device(device)))
    with atomic_write(out) as stream:
        features.to_parquet(stream, index=False)
    say(f"Wrote {features.shape[1] - 1} features for {len(features):,} items to {out}")
