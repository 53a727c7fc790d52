"""The rows that training is tuned on."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.base.arrays import Floats, Ints, column_sizes
from kgcausal.graph import Edges, KnowledgeGraph
from kgcausal.metrics.weighted_ranking import weighted_hits
from kgcausal.models.holdout import Holdout
from kgcausal.models.ranking import rank_users
from kgcausal.models.tasks import Task, held_out, task_of_valid

K = 10
MIN_ROWS = 30  # with fewer, any choice would be noise
UNTUNED_STEPS = 100
_SMOOTHING = 1.0  # a lone row is as often luck
CELLS, _FEWEST_USERS = 1 << 24, 500


def tuning_graph(
    graph: KnowledgeGraph, seed: int, task: Task | None = None
) -> KnowledgeGraph | None:
    """The graph, or a copy with rows held out to mirror the task. None if they are too few."""
    tuning = held_out(graph, task or task_of_valid(graph) or "missing", seed)
    return tuning if is_enough(tuning) else None


def is_enough(graph: KnowledgeGraph) -> bool:
    """Whether it has enough valid rows to tune on."""
    return Holdout.valid(graph).rows.nnz >= MIN_ROWS


def some_users(
    users: Ints, items: int, seed: int, cells: int = CELLS, fewest: int = _FEWEST_USERS
) -> Ints:
    """A sample, so as to score about so many cells of users x items."""
    return np.sort(np.random.default_rng(seed).permutation(users)[: max(cells // items, fewest)])


class Validation:
    def __init__(
        self,
        graph: KnowledgeGraph,
        user_weights: Floats,
        seed: int,
        sample_weights: csr_array | None = None,
        cells: int = CELLS,
    ) -> None:
        """With `sample_weights`, a hit counts as much as its valid row's entry there."""
        self.holdout, self._given = (
            Holdout.valid(graph),
            (graph, user_weights, seed, sample_weights),
        )
        self.users = some_users(self.holdout.users, len(graph.items), seed, cells)
        self._sample_weights = None if sample_weights is None else sample_weights[self.users]
        self.weights = user_weights[self.users] / user_weights[self.users].mean()

    def widened(self, cells: int) -> Validation:
        """With more users, where there are any, for choices that are made once."""
        return Validation(*self._given, cells)

    def gains(self, lists: Ints) -> Floats:
        """For each user, weighted."""
        if self._sample_weights is None:
            return self.weights * self.holdout.quality(self.users, lists, lists.shape[1])["ndcg"]
        return self.weights * weighted_hits(lists, self._sample_weights)["dcg"]

    def of_lists(self, lists: Ints) -> float:
        return float(self.gains(lists).mean())

    def of_scores(self, score: Callable[[Ints], Tensor]) -> float:
        return self.of_lists(rank_users(score, self.holdout.seen, self.users, K).items)


def clearly_above(gains: Floats, others: Floats, errors: float = 1.0) -> bool:
    """Whether these users' gains have the higher mean, by so many standard errors."""
    leads = gains - others
    return bool(leads.mean() > errors * leads.std() / len(leads) ** 0.5)


def uniform_weights(rows: Edges, smoothing: float = _SMOOTHING) -> csr_array:
    """Each item's rows are together worth about the same, whether or not they were drawn so."""
    sample_weights = 1 / (column_sizes(rows.matrix) + smoothing)[rows.targets]
    return rows.with_values(sample_weights / sample_weights.mean() if len(rows) else sample_weights)
