"""Lists from any recommender, as the array that audits work on."""

import numpy as np
import pandas as pd

from kgcausal.base.arrays import Ints
from kgcausal.base.errors import DataError
from kgcausal.graph import KnowledgeGraph, cells
from kgcausal.graph.schema import LISTS, conform, fail_at
from kgcausal.models.external.scored_lists import ScoredLists, from_lists, known_positions
from kgcausal.models.ranking import EMPTY


def lists_from(table: pd.DataFrame, graph: KnowledgeGraph, k: int) -> tuple[Ints, list[str]]:
    """A row for each of the graph's users, and notes on what did not fit."""
    table, notes = conform(table, LISTS, "lists"), []
    ranks = cells.numbers(table, "rank")
    if (bad := ~((ranks >= 0) & (ranks % 1 == 0))).any():
        fail_at(table, bad, "rank", "is not a whole number")
    if ranks.min() == 0:
        ranks += 1
        notes.append("Ranks start at 0, so each was read as one more.")
    for column, values in (("rank", ranks), ("item", table["item"])):
        repeated = pd.DataFrame({"user": table["user"].array, "value": values.array}).duplicated()
        if repeated.any():
            fail_at(table, repeated, column, "occurs twice in this user's list")
    users, items = known_positions(table, graph)
    places = ranks.clip(upper=k + 1).to_numpy(dtype=np.int64) - 1
    keep = (places < k) & (users >= 0) & (items >= 0)
    lists = np.full((len(graph.users), int(places[keep].max(initial=0)) + 1), EMPTY)
    lists[users[keep], places[keep]] = items[keep]
    seen = graph.excluded.matrix[users[keep], items[keep]].sum() if keep.any() else 0
    counts = {
        "rows name a user or item that only the test rows have, and were left out": (
            (places < k).sum() - keep.sum()
        ),
        "rows recommend what the user already has in train or valid, and cannot be hits": seen,
    }
    return lists, notes + [f"{int(count):,} {what}." for what, count in counts.items() if count]


def reorderable(table: pd.DataFrame, graph: KnowledgeGraph, k: int) -> ScoredLists | None:
    """As a model that a fix can take, if the lists go deeper than k. Ranks overrule scores."""
    table = conform(table, LISTS, "lists")
    if table["user"].value_counts().max() <= k:
        return None
    try:
        return from_lists(table, graph)
    except DataError:
        return from_lists(table[["user", "item", "rank"]], graph)
