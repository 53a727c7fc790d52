"""Fit a factorisation to one graph's ratings. A deconfounder overrides a hook or two."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from kgcausal.base.arrays import Floats
from kgcausal.graph import Edges, KnowledgeGraph
from kgcausal.models.network import Weights
from kgcausal.models.parameters import Draws, Parameters
from kgcausal.models.ratings.factors import Sides, standardised
from kgcausal.models.ratings.rows import Rows, rated
from kgcausal.models.state import Tensors
from kgcausal.models.trainer import Trained, train

if TYPE_CHECKING:
    from kgcausal.models.ratings.mf import MF

_ROWS_A_STEP = 1 << 18
_SWEEPS = 8
_COVARIATE_RIDGE = 1.0


@dataclass(frozen=True)
class Ridges:
    """Each counts as that many ratings which say that the weight is zero."""

    user: float = 5.0
    item: float = 5.0
    vectors: float = 12.0
    attributes: float = 40.0


class Problem:
    def __init__(
        self, model: MF, graph: KnowledgeGraph, given: KnowledgeGraph, user_weights: Floats
    ) -> None:
        """`graph` is the `given` one, or a fold of it."""
        self.given = given
        self.model, self.graph, self._user_weights = model, graph, user_weights
        self.settings: Any = model.settings
        self.shape: tuple[int, int] = graph.train.matrix.shape
        self.sides = Sides(graph, model.settings, torch.zeros(0, device=model.device))
        self.rng = np.random.default_rng(model.settings.seed)

    def rows_of(self, edges: Edges) -> Rows:
        """For train or valid edges that all have a rating."""
        users, ratings = edges.sources, edges.data["rating"].to_numpy()
        nothing = np.empty((len(users), 0))
        return Rows(users, edges.targets, ratings, self._user_weights[users], nothing)

    def extras(self, learned: Tensors) -> Tensors:
        """Further weights to learn, given the usual ones' starting values."""
        return {}

    def loss(self, weights: Weights, rows: Rows) -> Tensor:
        return self.mean(rows, self.errors(standardised(weights, rows), rows))

    def settled(self, weights: Tensors) -> Tensors:
        """What is served."""
        return weights

    def refine(
        self, folds: Sequence[Problem], ridges: Ridges, fits: list[Trained[Parameters]]
    ) -> list[Trained[Parameters]]:
        """Tune whatever else there is on the folds, once the ridges are settled."""
        return fits

    def figures(self) -> dict[str, float]:
        """For `model.tuned`."""
        return {}

    @cached_property
    def rows(self) -> Rows:
        return self.rows_of(rated(self.graph.train, self.model.name))

    @cached_property
    def valid(self) -> Rows:
        return self.rows_of(rated(self.graph.valid, self.model.name))

    @cached_property
    def spread(self) -> float:
        """Ratings are divided by it, so that no setting depends on their scale."""
        return float(self.rows.ratings.std()) or 1.0

    def errors(self, predictions: Tensor, rows: Rows) -> Tensor:
        return (predictions - torch.tensor(rows.ratings / self.spread).to(predictions)).square()

    @staticmethod
    def mean(rows: Rows, values: Tensor) -> Tensor:
        return (torch.tensor(rows.weights).to(values) * values).mean()

    def predicted(self, parameters: Parameters) -> Floats:
        """The valid rows' ratings."""
        weights = self.sides(parameters.weights())
        ratings = standardised(weights, self.valid) * self.spread
        return ratings.clip(*weights["scale"]).detach().cpu().numpy()

    def linear(self, ridges: Ridges) -> dict[str, Any]:
        """The mean, effects and ids' biases alone, by alternating ridge regressions."""
        rows = self.rows
        design = np.column_stack([np.ones(len(rows)), rows.covariates])
        weighted = design * rows.weights[:, None]
        ridge = np.diag([0, *[_COVARIATE_RIDGE] * rows.covariates.shape[1]])
        solver = np.linalg.pinv(weighted.T @ design + ridge)
        users, items = np.zeros(self.shape[0]), np.zeros(self.shape[1])
        sides = [(items, rows.items, ridges.item), (users, rows.users, ridges.user)]
        counts = [np.bincount(owners, rows.weights, len(bias)) for bias, owners, _ in sides]
        for _ in range(_SWEEPS):
            left = rows.ratings - users[rows.users] - items[rows.items]
            effects = solver @ (left @ weighted)
            left -= design @ effects
            for (bias, owners, prior), count in zip(sides, counts, strict=True):
                left += bias[owners]
                bias[:] = np.bincount(owners, rows.weights * left, len(bias)) / (count + prior)
                left -= bias[owners]
        return {"mean": effects[0], "effects": effects[1:], "user_bias": users, "item_bias": items}

    def _start(self, ridges: Ridges) -> Parameters:
        rows, draw, dim = self.rows, Draws(self.settings.seed), self.settings.dim
        linear = self.linear(ridges)
        learned = {name: torch.tensor(np.asarray(v) / self.spread) for name, v in linear.items()}
        for name, owners, size in (
            ("users", rows.users, self.shape[0]),
            ("items", rows.items, self.shape[1]),
        ):
            known = torch.from_numpy(np.bincount(owners, minlength=size) > 0)
            learned[name] = draw(size, dim, spread=0.05) * known[:, None]
        for side, held in self.sides.held.items():
            learned[f"{side}_attributes"] = draw(held.matrix.shape[1], 1 + dim, spread=0.02)
        fixed = {"spread": self.spread, "scale": [rows.ratings.min(), rows.ratings.max()]}
        return Parameters(learned | self.extras(learned), fixed).to(self.model.device)

    def fit(self, ridges: Ridges, steps: int | None = None) -> Trained[Parameters]:
        """Without `steps`, the valid rows say when to stop."""
        rows = self.rows
        priors = {"user_bias": ridges.user, "item_bias": ridges.item, "effects": _COVARIATE_RIDGE}
        priors |= dict.fromkeys(("users", "items"), ridges.vectors)
        priors |= {f"{side}_attributes": ridges.attributes for side in self.sides.held}

        def loss(parameters: Parameters) -> Tensor:
            weights = parameters.weights()
            some = (
                rows
                if len(rows) <= _ROWS_A_STEP
                else rows[self.rng.integers(len(rows), size=_ROWS_A_STEP)]
            )
            # A second set of weights, as DR has, is named like the first behind a prefix.
            prior = sum(
                priors.get(name.partition(":")[2] or name, 0) * values.square().sum()
                for name, values in weights.items()
            )
            return self.loss(self.sides(weights), some) + prior / len(rows)

        def validate(parameters: Parameters) -> float:
            # As a gain over the plain spread, which small improvements still show in.
            return 1 - self.valid.error(self.predicted(parameters)) / self.spread

        return train(
            self._start(ridges),
            loss,
            self.settings,
            validate=None if steps else validate,
            steps=steps,
        )
