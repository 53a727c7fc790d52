"""Recommendation lists in files."""

from __future__ import annotations

import re
from pathlib import Path

import pandas as pd

from kgcausal.base.errors import NoRowsError
from kgcausal.base.files import atomic_write, check_output
from kgcausal.graph.schema import ITEMS, LISTS, PAIRS, Schema, conform
from kgcausal.io.dialect import Dialect
from kgcausal.io.tables import read_table

# A spreadsheet would run such a cell as a formula. A plain negative number is left alone.
_FORMULA = r"'*([=+@\t\r]|-(?![\d.]+$))"


def spreadsheet_csv(table: pd.DataFrame, separator: str = ",", header: bool = True) -> str:
    """CSV in which a text that starts like a formula gets an apostrophe, and so stays text."""
    safe = {}
    for column in table.select_dtypes(exclude="number"):
        texts = table[column].astype("category").cat
        names = [f"'{name}" if re.match(_FORMULA, name) else name for name in texts.categories]
        safe[column] = texts.rename_categories(names)
    # With this line end, a lone carriage return in a text is quoted too.
    end = "\r\n" if any("\r" in name for c in safe.values() for name in c.cat.categories) else "\n"
    return table.assign(**safe).to_csv(
        index=False, sep=separator, header=header, lineterminator=end
    )


def read_lists(path: Path, encoding: str | None = None, schema: Schema = LISTS) -> pd.DataFrame:
    """A table with the columns user, item and rank, from any recommender."""
    table = read_table(path, schema, Dialect.checked({"encoding": encoding}))
    return _unescaped(conform(table, schema, "lists"), path)


def read_items(path: Path) -> pd.DataFrame:
    """A table with the column item, and perhaps user. In a good week, it has no rows."""
    try:
        table = read_table(path, ITEMS, Dialect())
    except NoRowsError:
        return pd.DataFrame({"item": []})
    return _unescaped(conform(table, PAIRS if PAIRS.fits(table) else ITEMS, "items"), path)


def _unescaped(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    for column in (
        table.columns.intersection(["user", "item"]) if ".parquet" not in path.name.lower() else ()
    ):
        names = table[column].cat.categories
        plain = {name: name[1:] if re.match(f"'{_FORMULA}", name) else name for name in names}
        table[column] = table[column].map(plain)
    return table


def check_lists_path(path: Path) -> None:
    check_output(path, (".csv", ".tsv", ".parquet"), "lists go to a .csv, .tsv or .parquet file")


def write_lists(lists: pd.DataFrame, path: Path) -> None:
    suffix = path.suffix.lower()
    with atomic_write(path) as stream:
        if suffix == ".parquet":
            lists.to_parquet(stream, index=False)
        else:
            stream.write(spreadsheet_csv(lists, "\t" if suffix == ".tsv" else ",").encode())
