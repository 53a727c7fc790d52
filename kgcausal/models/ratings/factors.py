"""Biased matrix factorisation of weighted ratings, on the shared trainer.

rating = mean + user's bias + item's bias + user's vector . item's vector + covariates . effects
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from kgcausal.arrays import Floats, Ints
from kgcausal.errors import DataError
from kgcausal.graph import Edges
from kgcausal.models.network import Weights
from kgcausal.models.parameters import Draws, Parameters
from kgcausal.models.settings import Settings
from kgcausal.models.sparse import take
from kgcausal.models.trainer import Trained, train

_ROWS_A_STEP = 1 << 18
_SWEEPS = 8
_COVARIATE_RIDGE = 1.0


class FactorSettings(Settings):
    learning_rate: float = Field(default=0.05, gt=0)
    weight_decay: float = Field(default=0.0, ge=0)
    max_steps: int = Field(default=400, ge=1)
    validate_every: int = Field(default=10, ge=1)
    dim: int = Field(default=16, ge=1, le=4096)
    ridge: float | None = Field(default=None, gt=0)


@dataclass(frozen=True)
class Rows:
    users: Ints
    items: Ints
    ratings: Floats
    weights: Floats
    covariates: Floats  # a row for each rating; MF has no columns

    @classmethod
    def of(cls, edges: Edges, user_weights: Floats, model: str) -> Rows:
        if "rating" not in edges.data or edges.data["rating"].isna().all():
            raise DataError(f"{model} predicts ratings, and the interactions have no rating column")
        edges = edges.select(edges.data["rating"].notna().to_numpy())
        users, ratings = edges.sources, edges.data["rating"].to_numpy()
        return cls(users, edges.targets, ratings, user_weights[users], np.empty((len(users), 0)))

    def __len__(self) -> int:
        return len(self.users)

    def weighted(self, factors: Floats) -> Rows:
        weights = self.weights * factors
        return replace(self, weights=weights / weights.mean())

    def error(self, predicted: Floats) -> float:
        return float(np.average((predicted - self.ratings) ** 2, weights=self.weights) ** 0.5)


@dataclass(frozen=True)
class Ridges:
    """Each counts as that many ratings which say that the weight is zero."""

    user: float = 5.0
    item: float = 5.0
    vectors: float = 12.0


Penalty = Callable[[Weights], Tensor]


class Factoriser:
    def __init__(
        self, shape: tuple[int, int], settings: FactorSettings, device: torch.device
    ) -> None:
        self._shape, self._settings, self._device = shape, settings, device

    def linear(self, rows: Rows, ridges: Ridges) -> dict[str, Any]:
        """All but the vectors, by alternating ridge regressions."""
        design = np.column_stack([np.ones(len(rows)), rows.covariates])
        weighted = design * rows.weights[:, None]
        ridge = np.diag([0, *[_COVARIATE_RIDGE] * rows.covariates.shape[1]])
        solver = np.linalg.pinv(weighted.T @ design + ridge)
        users, items = np.zeros(self._shape[0]), np.zeros(self._shape[1])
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

    def fit(
        self,
        rows: Rows,
        ridges: Ridges,
        *,
        valid: Rows | None = None,
        steps: int | None = None,
        penalty: Penalty | None = None,
    ) -> Trained[Parameters]:
        """Ratings are divided by their spread, so that no setting depends on their scale."""
        settings, spread = self._settings, float(rows.ratings.std()) or 1.0
        draw, rng = Draws(settings.seed), np.random.default_rng(settings.seed)
        learned = {
            name: torch.tensor(np.asarray(v) / spread)
            for name, v in self.linear(rows, ridges).items()
        }
        for name, owners, size in zip(
            ("users", "items"), (rows.users, rows.items), self._shape, strict=True
        ):
            rated = torch.from_numpy(np.bincount(owners, minlength=size) > 0)
            learned[name] = draw(size, settings.dim, spread=0.05) * rated[:, None]
        fixed = {"spread": spread, "scale": [rows.ratings.min(), rows.ratings.max()]}
        start = Parameters(learned, fixed).to(self._device)
        ratings, worth = (
            torch.tensor(v).to(start.weights()["mean"])
            for v in (rows.ratings / spread, rows.weights)
        )
        priors = {"user_bias": ridges.user, "item_bias": ridges.item, "effects": _COVARIATE_RIDGE}
        priors |= dict.fromkeys(("users", "items"), ridges.vectors)

        def loss(parameters: Parameters) -> Tensor:
            weights = parameters.weights()
            some: Any = (
                rng.integers(len(rows), size=_ROWS_A_STEP)
                if len(rows) > _ROWS_A_STEP
                else slice(None)
            )
            errors = (
                _raw(weights, rows.users[some], rows.items[some], rows.covariates[some])
                - ratings[some]
            )
            prior = sum(ridge * weights[name].square().sum() for name, ridge in priors.items())
            value = (worth[some] * errors.square()).mean() + prior / len(rows)
            return value if penalty is None else value + penalty(weights)

        def validate(parameters: Parameters) -> float:
            assert valid is not None
            # As a gain over the plain spread, which small improvements still show in.
            return 1 - valid.error(predicted(parameters.weights(), valid)) / spread

        return train(start, loss, settings, validate=validate if valid else None, steps=steps)


def _raw(weights: Weights, users: Ints, items: Ints, covariates: Floats) -> Tensor:
    products = (take(weights["users"], users) * take(weights["items"], items)).sum(dim=1)
    biases = take(weights["user_bias"], users) + take(weights["item_bias"], items)
    return (
        weights["mean"]
        + biases
        + products
        + torch.tensor(covariates).to(products) @ weights["effects"]
    )


def predicted(weights: Weights, rows: Rows) -> Floats:
    ratings = _raw(weights, rows.users, rows.items, rows.covariates) * weights["spread"]
    return ratings.clip(*weights["scale"]).detach().cpu().numpy()
