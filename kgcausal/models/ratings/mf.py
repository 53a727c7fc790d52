"""Biased matrix factorisation as a Recommender, and the base of other rating models."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from kgcausal.base.arrays import Floats, Ints
from kgcausal.graph import EdgeType, KnowledgeGraph
from kgcausal.metrics.ratings import rating_errors
from kgcausal.models.network import Encoded
from kgcausal.models.ratings.factors import FactorSettings, Sides
from kgcausal.models.ratings.problem import Problem, Ridges
from kgcausal.models.ratings.rows import rated
from kgcausal.models.ratings.tuning import folds, tuned
from kgcausal.models.recommender import Recommender
from kgcausal.models.sparse import take
from kgcausal.models.state import Tensors
from kgcausal.models.validation import UNTUNED_STEPS


class MF(Recommender):
    """Predicts ratings from a bias and a vector for each user and item. See docs/denc.md.

    Args:
        dim: The length of a vector.
        ridge: The penalty on the vectors. By default it is tuned.
        attributes: Whether each item attribute adds a bias and a vector. Then edits to them apply.
        user_attributes: The same for these columns of the users table.
        seed, device, learning_rate, weight_decay, max_steps, validate_every, patience: As in
            `Recommender`.

    Examples:
        >>> log = kc.datasets.simulate_circles(users=200, items=120).confounded
        >>> kc.MF(max_steps=20).fit(log).recommend("7", k=3).shape
        (3, 4)
    """

    name = "mf"
    settings_type = FactorSettings
    settings: FactorSettings
    predicts_ratings = True
    problem_type: ClassVar[type[Problem]] = Problem

    @property
    def responds_to(self) -> frozenset[EdgeType]:
        reads = {
            EdgeType.ITEM_ATTRIBUTES: self.settings.attributes,
            EdgeType.USER_ATTRIBUTES: self.user_columns,
        }
        return frozenset(edge_type for edge_type, read in reads.items() if read)

    @property
    def user_columns(self) -> tuple[str, ...]:
        return self.settings.user_attributes

    def _posing(
        self, graph: KnowledgeGraph, user_weights: Floats
    ) -> Callable[[KnowledgeGraph], Problem]:
        """Makes the problem for the graph, or for a part of its rows."""
        return lambda part: self.problem_type(self, part, graph, user_weights)

    def _train(
        self, graph: KnowledgeGraph, user_weights: Floats
    ) -> tuple[Tensors, dict[str, float]]:
        graph = graph.with_negatives()
        rated(graph.train, self.name)
        pose = self._posing(graph, user_weights)
        problems = [pose(part) for part in folds(graph, self.settings.seed)]
        ridges, steps = Ridges(vectors=self.settings.ridge or Ridges.vectors), UNTUNED_STEPS
        final = problems[0] if problems and problems[0].graph is graph else pose(graph)
        if problems:
            ridges, fits = tuned(problems)
            fits = final.refine(problems, ridges, fits)
            steps = round(np.mean([fit.steps for fit in fits]))
        trained = fits[0] if final in problems else final.fit(ridges, steps)
        chosen = {f"{name}_ridge": value for name, value in asdict(ridges).items()}
        if not final.sides.held:
            del chosen["attributes_ridge"]
        return final.settled(trained.network.settled()), {
            "steps": trained.steps,
            **chosen,
            **final.figures(),
        }

    def _factors(self) -> Tensors:
        return Sides(self.graph, self.settings, self.exact_weights["mean"])(self.exact_weights)

    @property
    def factors(self) -> Tensors:
        """The weights, with attributes' added to their users' and items'."""
        return self.cached(MF._factors)

    def _ratings(self, products: Tensor, user_bias: Tensor, item_bias: Tensor) -> Tensor:
        weights = self.factors
        ratings = (products + user_bias + item_bias + weights["mean"]) * weights["spread"]
        return ratings.clip(*weights["scale"])

    def score_users(self, users: Ints) -> Tensor:
        weights = self.factors
        products = take(weights["users"], users) @ weights["items"].T
        return self._ratings(
            products, take(weights["user_bias"], users)[:, None], weights["item_bias"]
        )

    def score_pairs(self, users: Ints, items: Ints) -> Tensor:
        """A position of -1 is someone or something unknown, with no bias and no vector."""

        def rows(name: str, positions: Ints) -> Tensor:
            values = take(self.factors[name], positions.clip(min=0))
            values[torch.from_numpy(positions < 0)] = 0
            return values

        products = (rows("users", users) * rows("items", items)).sum(dim=1)
        return self._ratings(products, rows("user_bias", users), rows("item_bias", items))

    @property
    def _pairs_at_once(self) -> int:
        return 1 << 16

    @property
    def dot_product(self) -> Encoded:
        users, items, bias = (self.factors[name] for name in ("users", "items", "item_bias"))
        return Encoded(lambda some, _: take(users, some), items, bias)

    def user_vectors(self) -> Floats:
        return self.factors["users"].cpu().numpy()

    def evaluate(self, k: int = 10, split: str = "test", **options: Any) -> dict[str, Any]:
        """With the errors of the predicted ratings too, over all of the split's rows."""
        graph, figures = self.graph.with_negatives(), super().evaluate(k, split, **options)
        rows = graph.test if split == "test" else graph.valid.table(graph.users, graph.items)
        if "rating" not in rows or not len(rows := rows.dropna(subset="rating")):
            return figures
        found = self.score_pairs(graph.users.find(rows["user"]), graph.items.find(rows["item"]))
        items = np.asarray(rows["item"].cat.codes)
        return figures | rating_errors(found.cpu().numpy(), rows["rating"].to_numpy(), items)
