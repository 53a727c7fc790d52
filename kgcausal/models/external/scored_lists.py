"""A model of which only long lists are known."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.base.arrays import Floats, Ints, entries_of
from kgcausal.base.errors import DataError, KgcausalError
from kgcausal.graph import EdgeType, KnowledgeGraph, cells
from kgcausal.graph.schema import SCORED_LISTS, conform, fail_at, source_of
from kgcausal.models.external.outputs import check_graph
from kgcausal.models.recommender import Recommender
from kgcausal.models.state import Tensors


class ScoredLists(Recommender):
    """Made by `kgcausal.from_lists`."""

    name = "lists"
    responds_to: frozenset[EdgeType] = frozenset()

    def __init__(self, graph: KnowledgeGraph, scores: csr_array) -> None:
        super().__init__(device="cpu")
        self._graph, self._scores = graph, scores
        # These stand in for the weights, by which reports know their model.
        self.weights = {
            "scores": torch.from_numpy(scores.data),
            "items": torch.from_numpy(scores.indices),
        }

    def score_users(self, users: Ints) -> Tensor:
        scores = np.full((len(users), self._scores.shape[1]), -np.inf)
        rows, entries = entries_of(self._scores, users)
        scores[rows, self._scores.indices[entries]] = self._scores.data[entries]
        return torch.from_numpy(scores)

    def _train(self, graph: KnowledgeGraph, user_weights: Floats) -> tuple[Tensors, dict[str, Any]]:
        raise KgcausalError("lists come from their own recommender, not from fit")

    def save(self, path: Any) -> None:
        raise KgcausalError("lists are no model to save: write recommend() to a table")

    def __repr__(self) -> str:
        return "the table of lists"


def from_lists(lists: pd.DataFrame, graph: KnowledgeGraph) -> ScoredLists:
    """Filter, audit and fix any recommender by its lists. Longer ones give a fix more room.

    Args:
        lists: The columns user, item and score, where higher is better. With rank in place of
            score, an item scores minus the logarithm of its place.
        graph: The data that they were made from.

    Returns:
        A fitted model, which lists no other item for a user. No edit moves it.

    Examples:
        >>> kc.from_lists(model.recommend(k=50), graph).recommend("7", k=3).shape
        (3, 4)
    """
    check_graph(graph)
    table = conform(lists, SCORED_LISTS, "lists")
    scores = _scores(table)
    if (repeated := table.duplicated(["user", "item"])).any():
        fail_at(table, repeated, "item", "occurs twice in this user's list")
    users, items = known_positions(table, graph)
    kept = (users >= 0) & (items >= 0)
    shape = len(graph.users), len(graph.items)
    return ScoredLists(graph, csr_array((scores[kept], (users[kept], items[kept])), shape))


def known_positions(table: pd.DataFrame, graph: KnowledgeGraph) -> tuple[Ints, Ints]:
    """Of the lists' users and items. One that only the test rows have is -1."""
    users, items = graph.users.find(table["user"]), graph.items.find(table["item"])
    for column, positions in (("user", users), ("item", items)):
        if (unknown := ~table[column].isin(graph.test[column]) & (positions < 0)).any():
            fail_at(table, unknown, column, "is not in the data")
    return users, items


def _scores(table: pd.DataFrame) -> Floats:
    columns = {name: cells.numbers(table, name) for name in ("score", "rank") if name in table}
    if not columns:
        raise DataError(f"{source_of(table)} has no 'score' column, nor a 'rank' column")
    for name, values in columns.items():
        if (bad := ~np.isfinite(values)).any():
            fail_at(table, bad, name, "is not a number")
    if "score" not in columns:
        return -np.log1p(columns["rank"] - columns["rank"].min()).to_numpy(np.float64)
    if "rank" in columns:
        order = np.lexsort((columns["rank"], users := table["user"].cat.codes.to_numpy()))
        rises = np.zeros(len(table), dtype=bool)
        rises[order[1:]] = (np.diff(users[order]) == 0) & (
            np.diff(columns["score"].to_numpy()[order]) > 0
        )
        if rises.any():
            fail_at(
                table,
                pd.Series(rises),
                "score",
                "is over that of the rank before: drop one of the two columns",
            )
    return columns["score"].to_numpy(np.float64)
