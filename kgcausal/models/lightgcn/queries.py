"""From a user's final vector to the query whose product with an item's key is their similarity."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Generic

import numpy as np
from torch import Tensor

from kgcausal.models.lightgcn.convolution import normalised
from kgcausal.models.lightgcn.inputs import Array
from kgcausal.models.lightgcn.settings import LightGCNSettings


@dataclass(frozen=True)
class Filter(Generic[Array]):
    """x + shift + x @ linear + relu(x @ inner + inner_shift) @ outer. Fixes add these."""

    shift: Array
    linear: Array
    inner: Array
    inner_shift: Array
    outer: Array

    def __call__(self, vectors: Array) -> Array:
        hidden = (vectors @ self.inner + self.inner_shift).clip(min=0)
        return vectors + self.shift + vectors @ self.linear + hidden @ self.outer


_PARTS = [field.name for field in fields(Filter)]


def filters_of(weights: Mapping[str, Tensor]) -> list[Filter[Tensor]]:
    count = sum(name.startswith("filter") for name in weights) // len(_PARTS)
    return [Filter(*(weights[f"filter{n}.{part}"] for part in _PARTS)) for n in range(count)]


def with_filter(weights: Mapping[str, Tensor], last: Filter[Tensor]) -> dict[str, Tensor]:
    number = len(filters_of(weights))
    parts = {f"filter{number}.{part}": values for part, values in vars(last).items()}
    return {**weights, **{name: values.detach().float().cpu() for name, values in parts.items()}}


def without_filters(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: values for name, values in weights.items() if not name.startswith("filter")}


class Queries(Generic[Array]):
    def __init__(
        self, settings: LightGCNSettings, scale: float, filters: Sequence[Filter[Array]]
    ) -> None:
        self._settings, self._scale = settings, scale
        self._filters: Sequence[Filter[Array]] = filters

    def unscaled(self, vectors: Array) -> Array:
        vectors = normalised(vectors, self._settings)
        for one in self._filters:
            vectors = one(vectors)
        return vectors

    def __call__(self, vectors: Array) -> Array:
        return self._scale * self.unscaled(vectors)

    def on_host(self: Queries[Tensor]) -> Queries[np.ndarray]:
        filters = [
            Filter(*(part.cpu().numpy() for part in vars(one).values())) for one in self._filters
        ]
        return Queries(self._settings, self._scale, filters)
