"""From a table with a column for each attribute, to a row for each."""

from __future__ import annotations

import re
from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import pandas as pd

from kgcausal.base.arrays import Floats
from kgcausal.base.errors import DataError
from kgcausal.graph import cells
from kgcausal.graph.bins import even_edges, spelt
from kgcausal.graph.cells import NO, YES
from kgcausal.graph.ids import as_id, as_ids
from kgcausal.graph.schema import fail_at, source_of
from kgcausal.io.manifest.spec import Attribute, Recoding


def long_rows(table: pd.DataFrame, key: str, attributes: Mapping[str, Attribute]) -> pd.DataFrame:
    """The columns `key`, relation and value, under the table's own row numbers."""
    blocks = [pd.DataFrame(columns=[key, "relation", "value"], dtype="str")]
    for relation, attribute in attributes.items():
        columns = columns_of(table, relation, attribute)
        for column in columns:
            if column not in table:
                raise DataError(
                    f"{source_of(table)} has no column {column!r} for the attribute {relation}: "
                    f"it has {', '.join(table.columns)[:200]}"
                )
        if attribute.flags:
            values = pd.concat([_flagged(table, column, relation) for column in columns])
        else:
            values = table[columns[0]]
        values = recoded(values, attribute, columns[0], table)
        ids = table[key].astype("str").loc[values.index]
        blocks.append(
            pd.DataFrame(
                {key: ids.array, "relation": relation, "value": values.array}, values.index
            )
        )
    rows = pd.concat(blocks)
    rows.attrs = table.attrs
    return rows


def columns_of(table: pd.DataFrame, relation: str, attribute: Attribute) -> list[str]:
    """In the table's own capitals."""
    capitals = {name.casefold(): name for name in table}
    wanted = attribute.flags or (attribute.column or relation,)
    return [name if name in table else capitals.get(name.casefold(), name) for name in wanted]


def _flagged(table: pd.DataFrame, column: str, relation: str) -> pd.Series:
    marks = table[column].astype("str").str.lower()
    if (bad := ~marks.isin([*YES, *NO, ""]) & marks.notna()).any():
        fail_at(table, bad, column, "is no flag: write 1 or 0")
    value = re.sub(f"^{re.escape(relation)}[_:=]", "", column)  # as pandas names its dummies
    return pd.Series(value, index=table.index[marks.isin(YES)], dtype="str")


def recoded(values: pd.Series, recoding: Recoding, column: str, table: pd.DataFrame) -> pd.Series:
    """Text values, none empty, indexed by the rows that they came from."""
    if values.dtype == object:  # Parquet has cells that are lists
        values = values.explode().map(as_id, na_action="ignore")
    values = as_ids(values).astype("str").dropna()
    if recoding.split:
        values = values.str.split(recoding.split, regex=False).explode().astype("str").str.strip()
    if recoding.pattern:
        values = values.str.extract(recoding.pattern, expand=False)
    if recoding.bins or recoding.width:
        frame = values.mask(values.map(recoding.names) == "").to_frame(column)
        frame.attrs = table.attrs
        numbers = cells.numbers(frame, column).dropna()
        values = pd.Series(_binned(numbers.to_numpy(), recoding), index=numbers.index, dtype="str")
    values = values.replace(recoding.names) if recoding.names else values
    return values[values.notna() & (values != "")]


def _binned(numbers: Floats, recoding: Recoding) -> np.ndarray:
    """A bin has its lower edge and not its upper one."""
    if not len(numbers):
        return np.array([])
    whole = bool((numbers == np.round(numbers)).all())
    if width := recoding.width:
        with np.errstate(over="ignore", invalid="ignore"):
            steps, places = np.unique(np.floor(np.round(numbers / width, 9)), return_inverse=True)
            # 15 digits drop the round-off of products such as 3 * 0.1.
            ends = [[float(f"{step * width:.15g}") for step in (n, n + 1)] for n in steps]
            return np.array([_span(low, high, whole) for low, high in ends])[places]
    edges = recoding.bins
    if isinstance(edges, int):
        edges = tuple(even_edges(numbers, edges))
    assert edges is not None
    spans = [_span(low, high, whole) for low, high in pairwise(edges)]
    labels = [f"under {spelt(edges[0])}", *spans, f"{spelt(edges[-1])} or more"]
    return np.array(labels)[np.searchsorted(edges, numbers, side="right")]


def _span(low: float, high: float, whole: bool) -> str:
    if not (whole and float(low).is_integer() and float(high).is_integer()):
        return f"{spelt(low)} to under {spelt(high)}"
    return spelt(low) if high - low == 1 else f"{spelt(low)} to {spelt(high - 1)}"
