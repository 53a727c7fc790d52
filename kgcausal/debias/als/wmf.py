"""Weighted matrix factorisation (Hu, Koren and Volinsky 2008).

Loss: over all pairs, weight x (clicked - u . i)^2 plus a ridge, where a click weighs 1 + confidence
and any other pair 1. Intervention: none; it only trusts clicks more than their absence.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from operator import itemgetter
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.base.arrays import Floats, Ints, column_sizes, one_row, slices
from kgcausal.base.options import Options
from kgcausal.debias.diagrams import Diagram
from kgcausal.graph import EdgeType, KnowledgeGraph
from kgcausal.models.network import NEW_USER, Encoded
from kgcausal.models.parameters import Draws
from kgcausal.models.ranking import CELLS_AT_ONCE
from kgcausal.models.recommender import Recommender
from kgcausal.models.sparse import SparseOperator, take
from kgcausal.models.state import Tensors
from kgcausal.models.validation import Validation, tuning_graph, uniform_weights
from kgcausal.models.walk import walk
from kgcausal.runtime.progress import progress_bar

Vectors = tuple[Tensor, Tensor]


class ALSSettings(Options):
    seed: int = Field(default=0, ge=0, lt=2**63)
    dim: int = Field(default=32, ge=1, le=256)
    sweeps: int = Field(default=8, ge=1)
    ridge: float | None = Field(default=None, gt=0)


class WMFSettings(ALSSettings):
    confidence: float = Field(default=3.0, ge=0)


def outer(vectors: Tensor) -> Tensor:
    """Each row's outer product with itself, flat: weights @ outer is a batch of Gram matrices."""
    return (vectors[:, :, None] * vectors[:, None]).flatten(1)


def solved(grams: Tensor, targets: Tensor, ridge: float) -> Tensor:
    systems = grams.view(-1, *[targets.shape[1]] * 2) + ridge * torch.eye(targets.shape[1]).to(
        grams
    )
    return torch.linalg.solve(systems, targets)


class WMF(Recommender):
    """Weighted matrix factorisation by alternating least squares (Hu, Koren and Volinsky 2008).

    Args:
        confidence: A click weighs 1 plus this, and any other pair 1.
        dim: The length of a vector.
        sweeps: How often users and items are each solved for.
        ridge: The penalty on the vectors. By default it is tuned.
        seed, device: As in `Recommender`.

    Examples:
        >>> log = kc.datasets.simulate_fads(users=200, items=120).confounded
        >>> kc.debias.WMF(sweeps=2).fit(log).recommend("7", k=3).shape
        (3, 4)
    """

    name = "wmf"
    settings_type: ClassVar[Any] = WMFSettings
    settings: Any
    diagram = Diagram(
        "exposure -> click, relevance -> click", "relevance", "click", hidden=("exposure",)
    )
    first_ridge = 20.0
    debiases = False

    @property
    def responds_to(self) -> frozenset[EdgeType]:
        return frozenset({EdgeType.INTERACTIONS})

    def _best_vectors(
        self, rows: csr_array, others: Tensor, counts: Tensor, ridge: float
    ) -> Tensor:
        """For each row of clicks, given the other side's vectors and how much each counts."""
        confidence, weighted = self.settings.confidence, counts * others
        everyone, found = (weighted.T @ others).flatten(), []
        used = np.flatnonzero(column_sizes(rows))
        products, targets = take(counts, used) * outer(take(others, used)), take(weighted, used)
        for chunk in slices(rows.shape[0], CELLS_AT_ONCE // len(everyone)):
            own = SparseOperator(rows[chunk][:, used], others)
            grams = everyone + confidence * (own @ products)
            found.append(solved(grams, (1 + confidence) * (own @ targets), ridge))
        return torch.cat([others[:0], *found])

    def _sweeps(
        self, graph: KnowledgeGraph, counts: Tensor, start: Vectors, ridge: float
    ) -> Iterator[Tensors]:
        """`counts` says how much each user counts for the items."""
        items, clicks = start[1], graph.train
        while True:
            users = self._best_vectors(clicks.matrix, items, torch.ones_like(items[:, :1]), ridge)
            items = self._best_vectors(clicks.reverse, users, counts, ridge)
            yield {"users": users, "items": items}

    def folded_in(self, users: Ints, histories: csr_array) -> Tensor:
        """The vectors of users with these histories, while the items' stay as they are."""
        items = self.exact_weights["items"]
        ones = torch.ones_like(items[:, :1])
        return self._best_vectors(histories, items, ones, self.tuned["ridge"])

    def _queries(self, users: Ints, histories: csr_array) -> Tensor:
        vectors = self.folded_in(users, histories)
        if (offsets := self.exact_weights.get("offsets")) is not None:  # from format 1
            known = np.flatnonzero(users != NEW_USER)
            vectors[torch.from_numpy(known)] += take(offsets, users[known])
        return vectors

    @property
    def structure(self) -> Encoded:
        items = self.exact_weights["items"]
        return Encoded(self._queries, items, torch.zeros_like(items[:, 0]))

    def _fit(self, graph: KnowledgeGraph, user_weights: Floats, ridge: float) -> Tensors:
        draw, settings = Draws(self.settings.seed), self.settings
        users, items = (
            draw(size, settings.dim).to(self.device) for size in graph.train.matrix.shape
        )
        sweeps = self._sweeps(
            graph, torch.tensor(user_weights[:, None]).to(users), (users, items), ridge
        )
        with progress_bar("Training", settings.sweeps, "sweeps") as bar:
            for _ in range(settings.sweeps):
                weights = next(sweeps)
                bar.update()
        return weights

    def _train(
        self, graph: KnowledgeGraph, user_weights: Floats
    ) -> tuple[Tensors, dict[str, float]]:
        fitted = cache(lambda part, ridge: self._fit(part, user_weights, ridge))
        ridge = self.settings.ridge
        if ridge is None and (tuning := tuning_graph(graph, self.settings.seed)) is not None:
            sample_weights = uniform_weights(tuning.valid) if self.debiases else None
            validation = Validation(tuning, user_weights, self.settings.seed, sample_weights)

            def shortfall(ridge: float) -> float:
                users, items = itemgetter("users", "items")(fitted(tuning, ridge))
                return 1 / (validation.of_scores(lambda some: take(users, some) @ items.T) + 1e-9)

            ridge = walk(shortfall, self.first_ridge, 2.0)
        weights = fitted(graph, ridge := ridge or self.first_ridge)
        # A user is worked out from their history, so that edits to it count.
        return {name: v.cpu() for name, v in weights.items() if name != "users"}, {"ridge": ridge}

    def score_users(self, users: Ints) -> Tensor:
        return self.structure.scores(users, self.graph.train.matrix[users])

    def score_history(self, items: Ints) -> Tensor:
        return self.structure.scores(np.array([NEW_USER]), one_row(items, len(self.graph.items)))

    def user_vectors(self) -> Floats:
        return self._queries(self.graph.users.select(None), self.graph.train.matrix).cpu().numpy()
