"""The tables that kgcausal reads: their columns, and the checks on their cells."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import pandas as pd

from kgcausal.base.errors import DataError
from kgcausal.graph.ids import as_ids


@dataclass(frozen=True)
class Schema:
    ids: tuple[str, ...]  # required columns, with a value in every row
    labels: tuple[str, ...] = ()  # required columns whose cells may be empty
    optional: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()  # required columns that hold no ids

    @property
    def required(self) -> tuple[str, ...]:
        return self.ids + self.labels + self.needs

    def fits(self, table: pd.DataFrame) -> bool:
        return set(self.required) <= set(map(self.column_for, table.columns))

    def column_for(self, header: object) -> str:
        """The name that a header stands for: `User ID`, `userId` and `user_id` are all `user`."""
        squeezed = re.sub(r":(token|float)$|[\W_]", "", str(header).lower())  # RecBole's types
        if squeezed in self.optional:
            return squeezed
        name = squeezed.removesuffix("id")
        name = "item" if squeezed == "movieid" else name
        return name if name in self.required else str(header).strip()


_NODES = ("user", "item", "friend")
NUMBERS = ("rating", "timestamp", "propensity", "position")
_INTERACTIONS = Schema(("user", "item"), optional=NUMBERS)
SCHEMAS = {
    "interactions": _INTERACTIONS,
    "train": _INTERACTIONS,
    "valid": _INTERACTIONS,
    "test": _INTERACTIONS,
    "left_out": Schema(("user", "item")),
    "attributes": Schema(("item", "relation"), ("value",)),
    "triples": Schema(("head", "relation"), ("tail",)),
    "items": Schema(("item",), optional=("title",)),
    "users": Schema(("user",)),
    "friends": Schema(("user", "friend")),
    "features": Schema(("item",)),
}
FILE = "_file"  # a column of the attributes table, where its rows come from several files
LISTS = Schema(("user", "item"), needs=("rank",))
PAIRS, ITEMS = Schema(("user", "item")), Schema(("item",))
SCORED_LISTS = Schema(("user", "item"), optional=("score", "rank"))


def source_of(table: pd.DataFrame) -> str:
    """Where a table came from, for messages. Its index holds the row numbers."""
    return table.attrs["source"]


def fail_at(table: pd.DataFrame, bad: pd.Series, column: str, cause: str) -> NoReturn:
    """Raise for the first row where `bad` is true. `cause` follows the column and its value."""
    place = int(np.argmax(bad.to_numpy()))
    value = table[column].iloc[place]
    cell = column if pd.isna(value) else f"{column} {str(value)[:80]!r}"
    others = f" ({bad.sum():,} rows in all)" if bad.sum() > 1 else ""
    raise DataError(f"{source_of(table)}, row {table.index[place]}: {cell} {cause}{others}")


def conform(table: pd.DataFrame, schema: Schema, name: str) -> pd.DataFrame:
    """A copy with the schema's column names and categorical ids."""
    if not isinstance(table, pd.DataFrame):
        raise DataError(f"{name} must be a DataFrame, not a {type(table).__name__}")
    source = table.attrs.get("source", f"the {name} table")
    headers = [str(header) for header in table.columns]
    table = table.set_axis([schema.column_for(header) for header in headers], axis=1)
    table.attrs = table.attrs | {"source": source}
    for column in table.columns[table.columns.duplicated()]:
        raise DataError(f"{source} has two columns for {column!r}: {', '.join(headers)}")
    for column in schema.required:
        if column not in table:
            raise missing_column(source, column, schema, headers)
    for column in schema.ids + schema.labels:
        table[column] = as_ids(table[column])
        names = table[column].cat.categories
        # pandas writes whole numbers so once their column has had a gap; other tables say 50.
        if column in _NODES and len(names) and names.str.fullmatch(r"(0|[1-9]\d*)\.0").all():
            table[column] = table[column].cat.rename_categories(names.str.removesuffix(".0"))
    for column in schema.ids:
        if table[column].isna().any():
            fail_at(table, table[column].isna(), column, "is empty")
    return table


def missing_column(source: str, column: str, schema: Schema, headers: list[str]) -> DataError:
    return DataError(
        f"{source} has no {column!r} column: it needs {', '.join(schema.required)}, "
        f"and has {', '.join(headers)[:200] or 'none'}. Rename the column, or for a folder of "
        "data map it in graph.toml, which `kgcausal init` drafts"
    )
