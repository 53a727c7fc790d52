"""Incremental graph convolution, and colliding effect distillation.

A step propagates over the new rows alone. What a node aggregates along its old rows is summed once,
layer by layer, and frozen:  Y[k + 1] = (frozen[k] + new rows @ Y[k]) / (old degree + new degree).
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.base.arrays import Floats, Ints, column_sizes, row_sizes, slices
from kgcausal.graph import EdgeType
from kgcausal.models.backbone.forward import Forward
from kgcausal.models.backbone.links import add_links
from kgcausal.models.backbone.propagation import Layers, total
from kgcausal.models.masking import Masked, MaskedHistories
from kgcausal.models.network import unit
from kgcausal.models.parameters import Parameters
from kgcausal.models.ranking import CELLS_AT_ONCE
from kgcausal.models.sparse import SparseOperator, take
from kgcausal.models.state import Tensors

_BATCH = 512
_NEIGHBOURS, _LEADERS = 10, 2048  # among so many, so that the search is linear in the nodes
_COLD_LR_FACTOR = 4.0  # what starts from zero has further to go
_TREND_LR_FACTOR = 4.0


class Increment:
    """Learns changes to the weights from the new rows."""

    def __init__(
        self,
        forward: Forward,
        old: csr_array,
        new: csr_array,
        distillation: float,
        user_weights: Floats,
        learns_bias: bool = True,
    ) -> None:
        """`forward` is the pass before any change; `old` and `new` hold the rows' strengths."""
        self._forward, self._network = forward, forward.network
        settings, weights = forward.network.settings, dict(forward.weights)
        self._base, self._old, self._new, self._learns_bias = weights, old, new, learns_bias
        past = SparseOperator(old, weights["item_ids"])
        self._degrees = past.degrees, past.transposed.degrees
        self._frozen = [
            [None if layer is None else operator @ layer for layer in layers]
            for operator, layers in (
                (past, forward.item_layers[:-1]),
                (past.transposed, forward.user_layers),
            )
        ]
        batches = settings.model_copy(update={"batch_users": min(settings.batch_users, _BATCH)})
        self._masking = MaskedHistories((new > 0).astype(np.float32), user_weights, batches)
        self._followers = {
            "item_ids": _followers(forward.item_vectors, column_sizes(new), distillation)
        }
        if len(weights["user_ids"]):
            users = forward.user_vectors(np.arange(new.shape[0]), forward.histories)
            self._followers["user_ids"] = _followers(users, row_sizes(new), distillation)
        self._step_sizes = {
            name: _step_sizes(weights[name])
            for name in ("item_ids", "user_ids", "attributes", "user_attributes")
        }
        self.count(new)

    def count(self, new: csr_array) -> None:
        """Take the items' trends from these new rows."""
        weights, like = self._base, self._base["item_ids"]
        before, added = column_sizes(self._old), column_sizes(new)
        counts = np.log1p([before, added, before + added])
        self._trends = torch.from_numpy(counts.T - counts.mean(axis=1)).to(like)
        # The bias was a multiple of the log count, and follows it.
        slope = np.linalg.lstsq(counts[0][:, None], weights["item_bias"].cpu().numpy())[0]
        self._growth = torch.from_numpy(slope * (counts[2] - counts[0])).to(like)

    def start(self) -> Parameters:
        zeros = {name: torch.zeros_like(self._base[name]) for name in self._step_sizes}
        return Parameters(zeros | {"trend": self._trends.new_zeros(self._trends.shape[1])})

    def weights(self, changes: Parameters, vectors: float = 1.0, trend: float = 1.0) -> Tensors:
        """With so much of the changes. What is new takes its changes whole."""
        learned = changes.weights()
        steps = {
            name: typical * torch.where(cold, _COLD_LR_FACTOR, vectors) * learned[name]
            for name, (typical, cold) in self._step_sizes.items()
        }
        for name, followers in self._followers.items():
            steps[name] = steps[name] + followers @ steps[name]
        if self._learns_bias:
            steps["item_bias"] = (
                self._growth + trend * _TREND_LR_FACTOR * self._trends @ learned["trend"]
            )
        return self._base | {name: self._base[name] + step for name, step in steps.items()}

    def scorer(self, users: Ints) -> Callable[[Tensors], Tensor]:
        """These users' scores under other weights, as they would be served."""
        bias = self._forward.bias
        histories = self._old[users] + self._new[users]
        zeros = bias.new_zeros(len(users), len(bias))
        links = add_links(zeros, histories, self._forward.links)

        def score(weights: Tensors) -> Tensor:
            queries, keys, bias = self._terms(weights, self._new, users)
            return torch.addmm(links + bias, queries, keys.T)

        return score

    def convolved(self, weights: Tensors, new: csr_array) -> list[Tensor]:
        """All users' and items' final vectors."""
        network = self._network
        forth = SparseOperator(new, weights["item_ids"])
        everyone = slice(None)
        operators, propagation = (forth, forth.transposed), network.propagation
        degrees = [old + new.degrees for old, new in zip(self._degrees, operators, strict=True)]
        sums = network.attribute_sums(network.attribute_features(weights))
        inputs = [
            network.user_inputs(weights, sums.get(EdgeType.USER_ATTRIBUTES), everyone),
            network.item_inputs(weights, sums[EdgeType.ITEM_ATTRIBUTES], everyone),
        ]
        sides: list[Layers] = [
            [None if own is None else propagation.first_layer(own, degree)]
            for own, degree in zip(inputs, degrees, strict=True)
        ]
        for depth in range(propagation.layers):
            for side, other in ((0, 1), (1, 0)):
                layer = sides[other][depth]
                if layer is not None:
                    layer = total([self._frozen[side][depth], operators[side] @ layer])
                sides[side].append(None if layer is None else layer / degrees[side].clip(min=1))
        return [propagation.final(inputs[n], total(sides[n][1:]), degrees[n]) for n in (0, 1)]

    def _terms(self, weights: Tensors, new: csr_array, users: Ints) -> tuple[Tensor, ...]:
        """These users' queries, and all items' keys and biases."""
        vectors, items = self.convolved(weights, new)
        queries = self._network.queries(weights, take(vectors, users), users)
        return queries, *self._network.item_terms(weights, items, slice(None))

    def loss(self, changes: Parameters) -> Tensor:
        masked = self._masking.draw(everyone=True)
        temperature = self._trends.new_tensor(self._network.temperature)
        weights = self.weights(changes) | {"temperature": temperature}
        terms = self._terms(weights, self._new * masked.shown, masked.batch)
        masked = masked.of_batch()
        masked = Masked(masked.batch, masked.shown + self._old[masked.batch], masked.hidden)
        return self._masking.loss(masked, *terms)


def _step_sizes(vectors: Tensor) -> tuple[float, Tensor]:
    """The weights' own size, by which steps are measured, and the rows that start from zero."""
    cold = (vectors == 0).all(dim=1, keepdim=True)
    return float(vectors[~cold[:, 0]].square().mean().sqrt()) if not cold.all() else 0.1, cold


def _followers(vectors: Tensor, new_rows: Ints, share: float) -> SparseOperator:
    """From each node without new rows to the nearest of those with most, whose steps it shares."""
    active = np.argsort(-new_rows, kind="stable")[: min(np.count_nonzero(new_rows), _LEADERS)]
    idle = np.flatnonzero((new_rows == 0) & (share > 0))
    count, vectors = min(_NEIGHBOURS, len(active)), unit(vectors)
    nearest = np.empty((len(idle), count), dtype=np.int64)
    targets = take(vectors, active).T
    for chunk in slices(len(idle), CELLS_AT_ONCE // len(active)):
        nearest[chunk] = active[
            (take(vectors, idle[chunk]) @ targets).topk(count).indices.cpu().numpy()
        ]
    entries = np.full(nearest.size, share / count), (idle.repeat(count), nearest.ravel())
    return SparseOperator(csr_array(entries, shape=(len(new_rows),) * 2), vectors)
