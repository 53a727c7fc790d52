"""Ratings as arrays."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kgcausal.base.arrays import Floats, Ints
from kgcausal.base.errors import DataError
from kgcausal.graph import Edges


@dataclass(frozen=True)
class Rows:
    users: Ints
    items: Ints
    ratings: Floats
    weights: Floats
    covariates: Floats  # a row for each rating; MF has no columns

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, some: Any) -> Rows:
        return Rows(*(values[some] for values in vars(self).values()))

    def weighted(self, factors: Floats) -> Rows:
        weights = self.weights * factors
        return replace(self, weights=weights / weights.mean())

    def error(self, predicted: Floats) -> float:
        return float(np.average((predicted - self.ratings) ** 2, weights=self.weights) ** 0.5)


def rated(edges: Edges, model: str) -> Edges:
    if "rating" not in edges.data or edges.data["rating"].isna().all():
        raise DataError(f"{model} predicts ratings, and the interactions have no rating column")
    return edges.select(edges.data["rating"].notna().to_numpy())
