"""Ways in which held-out rows could reach a model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kgcausal.base.arrays import Bools, row_sizes
from kgcausal.graph.edges import Edges
from kgcausal.graph.ids import IdMap

if TYPE_CHECKING:
    from kgcausal.graph.knowledge_graph import KnowledgeGraph

_MOST = 0.9
_BEYOND_CHANCE = 0.5  # of the way from the overlap that chance gives to a complete one
_MIN_ROWS = 20


def known_pairs(rows: pd.DataFrame, users: IdMap, items: IdMap) -> Edges:
    """The rows whose user and item are both in the graph."""
    user, item = users.find(rows["user"]), items.find(rows["item"])
    known = (user >= 0) & (item >= 0)
    data = rows.drop(columns=["user", "item"])[known]
    return Edges.build(user[known], item[known], (len(users), len(items)), data)


def restated(
    rows: pd.DataFrame, users: IdMap, items: IdMap, seen: Edges, test: pd.DataFrame
) -> Bools:
    """The attribute rows that are interactions under another name, as (a, likedBy, u) is.

    Through them a pair that is held out, now or by a later split, would stay in the graph.
    """
    user, item = users.find(rows["value"]), items.find(rows["item"])
    dropped = np.zeros(len(rows), dtype=bool)
    if not (names_user := user >= 0).any():
        return dropped
    pairs = seen.pairs_with(known_pairs(test, users, items)).matrix
    repeats = np.zeros(len(rows), dtype=bool)
    repeats[names_user] = pairs[user[names_user], item[names_user]] > 0
    for places in rows.groupby("relation").indices.values():
        if names_user[places].mean() < _MOST:
            continue
        # Numbers match user ids by accident, so they must also overlap far beyond chance.
        if rows["value"].iloc[places].astype("str").str.isdigit().all():
            chance = row_sizes(pairs)[user[places]].mean() / len(items)
            excess = repeats[places].mean() - chance
            if user[places].size < _MIN_ROWS or excess <= _BEYOND_CHANCE * (1 - chance):
                continue
            if len(np.unique(user[places])) < min(_MIN_ROWS, len(users) // 2):
                continue
        dropped[places] = repeats[places]
    return dropped


def between_splits(graph: KnowledgeGraph) -> dict[str, Any]:
    """Pairs that stand in two splits, and how much of the future training has seen."""
    test = known_pairs(graph.test, graph.users, graph.items).matrix
    leaks: dict[str, Any] = {
        "valid_in_train": int((graph.valid.matrix * graph.train.matrix).nnz),
        "test_in_train": int((test * graph.train.matrix).nnz),
        "test_in_valid": int((test * graph.valid.matrix).nnz),
        "test_before_end_of_train": None,
    }
    if len(graph.test) and "timestamp" in graph.test and "timestamp" in graph.train.data:
        end = graph.train.data["timestamp"].max()
        leaks["test_before_end_of_train"] = int((graph.test["timestamp"] < end).sum())
    return leaks
