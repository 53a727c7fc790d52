"""A log of what was shown, as the clicks in it and the chance that each item had to be shown."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from kgcausal.arrays import Floats, column_sizes, row_sizes
from kgcausal.errors import DataError
from kgcausal.graph import Edges, KnowledgeGraph

_REWARDS = ("reward", "click", "label")


def rewards(rows: pd.DataFrame) -> Floats:
    """The first of the usual columns, or ratings of 0 and 1. Without any, each row is a click."""
    names = [name for name in _REWARDS if name in rows]
    if "rating" in rows and rows["rating"].isin([0, 1]).all():
        names.append("rating")
    if not names:
        return np.ones(len(rows))
    values = rows[names[0]]
    if not pd.api.types.is_numeric_dtype(values) or (values < 0).any():
        raise DataError(f"the {names[0]} column must hold numbers of 0 or more")
    return values.fillna(1).to_numpy(dtype=np.float64)


def clicks_of(graph: KnowledgeGraph, model: str) -> KnowledgeGraph:
    """Only rows with a reward, each with a propensity. Lists still leave out all that was shown."""
    shown = column_sizes(graph.seen.matrix)
    unclicked = (rewards(graph.train.data) == 0).any()

    def clicked(edges: Edges) -> Edges:
        if "propensity" in edges.data:
            if not (chances := edges.data["propensity"]).between(0, 1, "right").all():
                bad = chances[~chances.between(0, 1, "right")].iloc[0]
                raise DataError(f"every propensity must be above 0 and at most 1, and one is {bad}")
        elif len(edges) and not unclicked:
            raise DataError(
                f"{model} needs a propensity column, or a click column with rows that got no click"
            )
        else:
            chances = shown[edges.targets] / np.count_nonzero(row_sizes(graph.seen.matrix))
        return Edges(edges.matrix, edges.data.assign(propensity=chances)).select(
            rewards(edges.data) > 0
        )

    train = clicked(graph.train)
    if not len(train):
        raise DataError(f"{model} needs rows with a click")
    test = graph.test[rewards(graph.test) > 0].reset_index(drop=True)
    return replace(graph, train=train, valid=clicked(graph.valid), test=test)
