"""Small networks that fixes put between a user's vector and their query."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from torch import Tensor


class Filter(NamedTuple):
    """x + shift + x @ linear + relu(x @ inner + inner_shift) @ outer"""

    shift: Tensor
    linear: Tensor
    inner: Tensor
    inner_shift: Tensor
    outer: Tensor

    def __call__(self, vectors: Tensor) -> Tensor:
        hidden = (vectors @ self.inner + self.inner_shift).relu()
        return vectors + self.shift + vectors @ self.linear + hidden @ self.outer


def filters_of(weights: Mapping[str, Tensor]) -> list[Filter]:
    found: list[Filter] = []
    while f"filter{len(found)}.shift" in weights:
        found.append(Filter(*(weights[f"filter{len(found)}.{part}"] for part in Filter._fields)))
    return found


def with_filter(weights: Mapping[str, Tensor], last: Filter) -> dict[str, Tensor]:
    name = f"filter{len(filters_of(weights))}"
    parts = {f"{name}.{part}": v.detach().float().cpu() for part, v in last._asdict().items()}
    return {**weights, **parts}


def without_filters(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: values for name, values in weights.items() if not name.startswith("filter")}
