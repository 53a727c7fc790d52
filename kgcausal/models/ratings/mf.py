"""Biased matrix factorisation as a Recommender, and the base of other rating models."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kgcausal.arrays import Floats, Ints
from kgcausal.graph import KnowledgeGraph, Layer
from kgcausal.metrics.ratings import rating_errors
from kgcausal.models.ratings.factors import Factoriser, FactorSettings, Ridges, Rows
from kgcausal.models.ratings.tuning import tuned
from kgcausal.models.recommender import Recommender, Tensors
from kgcausal.models.sparse import take
from kgcausal.models.validation import UNTUNED_STEPS, tuning_graph


class MF(Recommender):
    """Predicts ratings from a bias and a vector for each user and item. See docs/denc.md."""

    name = "mf"
    settings_type = FactorSettings
    settings: FactorSettings
    predicts_ratings = True

    @property
    def responds_to(self) -> frozenset[Layer]:
        return frozenset()

    def _train(
        self, graph: KnowledgeGraph, user_weights: Floats
    ) -> tuple[Tensors, dict[str, float]]:
        rows = Rows.of(graph.train, user_weights, self.name)
        factoriser = Factoriser(graph.train.matrix.shape, self.settings, self.device)
        ridges, steps = Ridges(vectors=self.settings.ridge or Ridges.vectors), UNTUNED_STEPS
        if (tuning := tuning_graph(graph, self.settings.seed)) is not None:
            parts = (
                Rows.of(edges, user_weights, self.name) for edges in (tuning.train, tuning.valid)
            )
            ridges, trained = tuned(factoriser, next(parts), next(parts), self.settings.ridge)
            steps = trained.steps
        if tuning is not graph:
            trained = factoriser.fit(rows, ridges, steps=steps)
        return trained.network.settled(), choices(ridges, trained.steps)

    def _ratings(self, products: Tensor, user_bias: Tensor, item_bias: Tensor) -> Tensor:
        weights = self.exact_weights
        ratings = (products + user_bias + item_bias + weights["mean"]) * weights["spread"]
        return ratings.clip(*weights["scale"])

    def score_users(self, users: Ints) -> Tensor:
        weights = self.exact_weights
        products = take(weights["users"], users) @ weights["items"].T
        return self._ratings(
            products, take(weights["user_bias"], users)[:, None], weights["item_bias"]
        )

    def score_pairs(self, users: Ints, items: Ints) -> Tensor:
        """A position of -1 is someone or something unknown, with no bias and no vector."""

        def rows(name: str, positions: Ints) -> Tensor:
            values = take(self.exact_weights[name], positions.clip(min=0))
            values[torch.from_numpy(positions < 0)] = 0
            return values

        products = (rows("users", users) * rows("items", items)).sum(dim=1)
        return self._ratings(products, rows("user_bias", users), rows("item_bias", items))

    @property
    def _pairs_at_once(self) -> int:
        return 1 << 16

    def user_vectors(self) -> Floats:
        return self.weights["users"].double().numpy()

    def evaluate(self, k: int = 10, split: str = "test") -> dict[str, Any]:
        """With the errors of the predicted ratings too, over all of the split's rows."""
        graph, figures = self.graph, super().evaluate(k, split)
        rows = graph.test if split == "test" else graph.valid.table(graph.users, graph.items)
        if "rating" not in rows or not len(rows := rows.dropna(subset="rating")):
            return figures
        found = self.score_pairs(graph.users.find(rows["user"]), graph.items.find(rows["item"]))
        items = np.asarray(rows["item"].cat.codes)
        return figures | rating_errors(found.cpu().numpy(), rows["rating"].to_numpy(), items)


def choices(ridges: Ridges, steps: int) -> dict[str, float]:
    return {"steps": steps, **{f"{name}_ridge": value for name, value in asdict(ridges).items()}}
