"""How much each row counts: by a number in it, or by what an event of its type is worth."""

from __future__ import annotations

import json
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field

from kgcausal.base.arrays import Floats
from kgcausal.base.errors import DataError
from kgcausal.graph.ids import as_id, as_ids


def _parsed(weight: Any) -> Any:
    """The command line gives text, and a column's values are compared as text."""
    if isinstance(weight, str) and weight.startswith("{"):
        weight = json.loads(weight)
    if not isinstance(weight, dict):
        return weight
    if len(weight) != 1 or not isinstance(*weight.values(), dict):  # type: ignore[call-arg]
        raise ValueError('give a column, or its values\' weights: {"event": {"view": 1, "buy": 5}}')
    return {name: {as_id(k): v for k, v in worth.items()} for name, worth in weight.items()}


RowWeight = Annotated[
    str | dict[str, dict[str, Annotated[float, Field(ge=0)]]], BeforeValidator(_parsed)
]


def column_of(weight: RowWeight) -> str:
    return weight if isinstance(weight, str) else next(iter(weight))


def row_weights(data: pd.DataFrame, weight: RowWeight) -> Floats:
    """An empty cell counts 1, as does a row that an edit has added."""
    if (name := column_of(weight)) not in data:
        others = ", ".join(data.columns.drop(["user", "item"], errors="ignore")) or "no others"
        raise DataError(f"the interactions have no column {name!r} to weigh by: they have {others}")
    column = data[name]
    if not isinstance(weight, str):
        kinds, worth = as_ids(column).cat, weight[name]
        for kind in kinds.categories.difference(list(worth)):
            raise DataError(f"{name} {kind!r} has no weight: those given are {', '.join(worth)}")
        return np.array([*map(worth.get, kinds.categories), 1.0])[kinds.codes]
    if not pd.api.types.is_numeric_dtype(column):
        example = json.dumps({name: {str(column.dropna().iloc[0]): 1}})
        raise DataError(f"{name} is not numbers: give each of its values a weight, as in {example}")
    if (column < 0).any():
        raise DataError(f"{name} cannot weigh rows, since it goes down to {column.min():g}")
    return column.astype("float64").fillna(1.0).to_numpy()
