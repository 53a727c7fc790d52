"""A log of what was shown, as its rewards and the chance that each item had to be shown."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from kgcausal.base.arrays import Floats, column_sizes, row_sizes
from kgcausal.base.errors import DataError
from kgcausal.debias.needs import given_propensities
from kgcausal.graph import Interactions, KnowledgeGraph
from kgcausal.graph.positives import RESPONSES


def reward_column(rows: pd.DataFrame) -> str | None:
    """The first of the usual columns, or ratings of 0 and 1."""
    binary = "rating" in rows and rows["rating"].isin([0, 1]).all()
    return next((name for name in RESPONSES if name in rows), "rating" if binary else None)


def rewards(rows: pd.DataFrame) -> Floats:
    """Without a column for them, each row is a click."""
    if (name := reward_column(rows)) is None or not len(rows):
        return np.ones(len(rows))
    values = rows[name]
    if not pd.api.types.is_numeric_dtype(values) or (values < 0).any():
        raise DataError(f"the {name} column must hold numbers of 0 or more")
    return values.fillna(1).to_numpy(dtype=np.float64)


def with_propensities(graph: KnowledgeGraph, model: str) -> KnowledgeGraph:
    """The logged ones, or else each item's share of the users."""
    shown = column_sizes(graph.seen.matrix) / np.count_nonzero(row_sizes(graph.seen.matrix))

    def weighed(rows: Interactions) -> Interactions:
        if "propensity" in rows.data or not len(rows):
            given_propensities(rows.data, model)
            return rows
        if graph.positives.flag is None:
            raise DataError(
                f"{model} needs a propensity column, or a click column with rows that got no click"
            )
        log = replace(rows.log, data=rows.log.data.assign(propensity=shown[rows.log.targets]))
        return Interactions.in_log(log, graph.positives)

    return replace(graph, train=weighed(graph.train), valid=weighed(graph.valid))
