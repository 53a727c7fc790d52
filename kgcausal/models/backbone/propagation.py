"""Light graph convolution: no weights and no non-linearity, only averages of neighbours.

With D the degrees, P = D^-1 A and b the degree power,

    Y[0] = D^-b X,    Y[k + 1] = P Y[k],    H = scale * (X + D^b (Y[1] + ... + Y[L])).

For b = 1/2 and a scale of 1 / (L + 1), this is LightGCN's mean of (D^-1/2 A D^-1/2)^k X.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from kgcausal.models.sparse import SparseOperator

Layers = list[Tensor | None]  # None stands for zeros


@dataclass(frozen=True)
class Propagation:
    layers: int = 1
    degree_power: float = 0.0
    scale: float = 1.0

    def first_layer(self, inputs: Tensor, degrees: Tensor) -> Tensor:
        return inputs / degrees.clip(min=1) ** self.degree_power if self.degree_power else inputs

    def final(self, inputs: Tensor | None, aggregated: Tensor | None, degrees: Tensor) -> Tensor:
        """H, where `aggregated` is Y[1] + ... + Y[L]."""
        if aggregated is not None and self.degree_power:
            aggregated = aggregated * degrees**self.degree_power
        vectors = total([inputs, aggregated])
        assert vectors is not None
        return self.scale * vectors

    def __call__(
        self, edges: SparseOperator, users: Tensor | None, items: Tensor
    ) -> tuple[Layers, Layers]:
        """The users' layers but for their last, which no item needs, and all of the items'."""
        back = edges.transposed
        user_layers: Layers = [None if users is None else self.first_layer(users, edges.degrees)]
        item_layers: Layers = [self.first_layer(items, back.degrees)]
        for layer in range(self.layers):
            item_layers.append(_mean(back, user_layers[layer]))
            if layer + 1 < self.layers:
                user_layers.append(_mean(edges, item_layers[layer]))
        return user_layers, item_layers


def total(layers: Sequence[Tensor | None]) -> Tensor | None:
    given = [layer for layer in layers if layer is not None]
    return sum(given[1:], given[0]) if given else None


def _mean(edges: SparseOperator, vectors: Tensor | None) -> Tensor | None:
    return None if vectors is None else edges.mean(vectors)
