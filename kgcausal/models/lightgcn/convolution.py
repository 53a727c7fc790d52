"""Light graph convolution: no weights and no non-linearity, only averages of neighbours.

With D the degrees, P = D^-1 A and b the degree power,

    Y[0] = D^-b X,    Y[k + 1] = P Y[k],    H = (X + D^b (Y[1] + ... + Y[L])) / (L + 1).

For b = 1/2 this is the paper's mean of (D^-1/2 A D^-1/2)^k X.
"""

from __future__ import annotations

from dataclasses import dataclass

from torch import Tensor

from kgcausal.models.lightgcn.inputs import Array
from kgcausal.models.lightgcn.settings import LightGCNSettings
from kgcausal.models.sparse import SparseOperator

SOFTENING = 1e-6  # added to squared norms, so that a zero vector scores zero, smoothly


@dataclass(frozen=True)
class Side:
    """The users, or the items, after convolution. None stands for zeros."""

    inputs: Tensor | None
    layers: list[Tensor | None]
    final: Tensor


def first_layer(inputs: Array, degrees: Array, settings: LightGCNSettings) -> Array:
    power = settings.degree_power
    return inputs / degrees.clip(min=1) ** power if power else inputs


def final_vectors(inputs: Array, heard: Array, degrees: Array, settings: LightGCNSettings) -> Array:
    """H, where `heard` is Y[1] + ... + Y[L]."""
    power = settings.degree_power
    return (inputs + (heard * degrees**power if power else heard)) / (settings.layers + 1)


def inverse_norm(squares: Array, settings: LightGCNSettings) -> Array:
    """What turns dot products into the model's similarity: cosine, or for the paper's form, dot."""
    return squares**0 if settings.plain else 1 / (squares + SOFTENING) ** 0.5


def normalised(vectors: Array, settings: LightGCNSettings) -> Array:
    return vectors * inverse_norm((vectors * vectors).sum(-1), settings)[..., None]


def convolve(
    edges: SparseOperator, users: Tensor | None, items: Tensor, settings: LightGCNSettings
) -> tuple[Side, Side]:
    """Propagate input vectors over the user-item edges."""

    def mean(operator: SparseOperator, vectors: Tensor | None) -> Tensor | None:
        return None if vectors is None else operator.mean(vectors)

    def side(inputs: Tensor | None, layers: list[Tensor | None], degrees: Tensor) -> Side:
        zero = items.new_zeros(())
        heard = sum((layer for layer in layers[1:] if layer is not None), zero)
        own = zero if inputs is None else inputs
        return Side(inputs, layers, final_vectors(own, heard, degrees, settings))

    back = edges.transposed
    user_layers = [None if users is None else first_layer(users, edges.degrees, settings)]
    item_layers: list[Tensor | None] = [first_layer(items, back.degrees, settings)]
    for layer in range(settings.layers):
        user_layers.append(mean(edges, item_layers[layer]))
        item_layers.append(mean(back, user_layers[layer]))
    return side(users, user_layers, edges.degrees), side(items, item_layers, back.degrees)
