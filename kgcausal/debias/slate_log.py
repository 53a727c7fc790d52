"""A log of what was shown, as the clicks in it and the chance that each item had to be shown."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from kgcausal.arrays import Floats, column_sizes, row_sizes
from kgcausal.debias.needs import given_propensities
from kgcausal.errors import DataError
from kgcausal.graph import Edges, KnowledgeGraph

_REWARDS = ("reward", "click", "label")


def reward_column(rows: pd.DataFrame) -> str | None:
    """The first of the usual columns, or ratings of 0 and 1."""
    binary = "rating" in rows and rows["rating"].isin([0, 1]).all()
    return next((name for name in _REWARDS if name in rows), "rating" if binary else None)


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
    shown = column_sizes(graph.seen.matrix)
    unclicked = (rewards(graph.train.data) == 0).any()

    def weighed(edges: Edges) -> Edges:
        if "propensity" in edges.data:
            chances = given_propensities(edges.data, model)
        elif len(edges) and not unclicked:
            raise DataError(
                f"{model} needs a propensity column, or a click column with rows that got no click"
            )
        else:
            chances = shown[edges.targets] / np.count_nonzero(row_sizes(graph.seen.matrix))
        return Edges(edges.matrix, edges.data.assign(propensity=chances))

    return replace(graph, train=weighed(graph.train), valid=weighed(graph.valid))


def clicks_of(graph: KnowledgeGraph, model: str) -> KnowledgeGraph:
    """Only the rows with a reward. Lists still leave out all that was shown."""
    train, valid = (edges.select(rewards(edges.data) > 0) for edges in (graph.train, graph.valid))
    if not len(train):
        raise DataError(f"{model} needs rows with a click")
    test = graph.test[rewards(graph.test) > 0].reset_index(drop=True)
    return replace(graph, train=train, valid=valid, test=test)
