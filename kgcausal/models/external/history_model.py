"""Any model that maps histories to scores, as a Recommender."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from kgcausal.base.arrays import Floats, Ints, row_sizes
from kgcausal.base.errors import CallLimitError, KgcausalError
from kgcausal.graph import EdgeType, KnowledgeGraph
from kgcausal.models.external.histories import Histories, HistoryFunction
from kgcausal.models.external.outputs import UNSTEADY, agree
from kgcausal.models.network import NEW_USER
from kgcausal.models.ranking import top_k
from kgcausal.models.recommender import Recommender
from kgcausal.models.state import Tensors

_USERS_TRIED, _ITEMS_COMPARED = 16, 10
_SAME_SLOTS = 0.95  # round-off alone reorders far fewer than the rest


class HistoryModel(Recommender):
    """Made by `kgcausal.from_function` and its like. It tries the function in three calls."""

    name = "function"

    def __init__(
        self, function: HistoryFunction, graph: KnowledgeGraph, reads_order: bool | None
    ) -> None:
        super().__init__(device="cpu")
        self._function, self._graph = function, graph
        users = np.random.default_rng(0).permutation(np.flatnonzero(row_sizes(graph.train.matrix)))
        tried = Histories.of(graph, users[:_USERS_TRIED])
        # These stand in for the weights, by which an export that resumes knows its model.
        self.weights = {"scores": (scores := function(tried))}
        again = function(_and_reversed(tried)).split(len(scores))
        if not _same(scores, again[0]):
            raise KgcausalError(UNSTEADY)
        self._reads_order = not _same(scores, again[1]) if reads_order is None else reads_order
        function.takes_empty = self._ranks_an_empty_history()
        self.test_attributes()

    def _ranks_an_empty_history(self) -> bool:
        try:
            self.score_history(np.zeros(0, dtype=np.int64))
        except CallLimitError:
            raise
        except Exception:  # whatever its code makes of history[-1], or of a mean of nothing
            return False
        return True

    @property
    def responds_to(self) -> frozenset[EdgeType]:
        return frozenset({EdgeType.INTERACTIONS})

    @property
    def reads_order(self) -> bool:
        return self._reads_order

    @property
    def structure(self) -> HistoryFunction:
        return self._function

    def score_histories(self, histories: Histories) -> Tensor:
        return self._function(histories)

    def score_users(self, users: Ints) -> Tensor:
        return self.score_histories(Histories.of(self.graph, users))

    def score_history(self, items: Ints) -> Tensor:
        return self.score_histories(Histories(np.array([NEW_USER]), np.zeros_like(items), items))

    def _train(
        self, graph: KnowledgeGraph, user_weights: Floats
    ) -> tuple[Tensors, dict[str, float]]:
        raise KgcausalError("an outside model is trained by its own code, not by fit")

    def save(self, path: Any) -> None:
        raise KgcausalError("an outside model is code, so it cannot be saved: make it again")

    def __repr__(self) -> str:
        return "the outside model"


def _and_reversed(histories: Histories) -> Histories:
    backwards = histories.reversed()
    later = backwards._replace(owners=backwards.owners + len(histories.users))
    return Histories(*map(np.concatenate, zip(histories, later, strict=True)))


def _same(one: Tensor, other: Tensor) -> bool:
    """Where only ranks are given, round-off shows as a few swaps."""
    if agree(one, other):
        return True
    lists = (top_k(scores, _ITEMS_COMPARED).items for scores in (one, other))
    return bool(np.equal(*lists).mean() >= _SAME_SLOTS) and torch.equal(
        one.isfinite().sum(dim=1), other.isfinite().sum(dim=1)
    )
