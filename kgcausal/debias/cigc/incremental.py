"""Incremental graph convolution, and colliding effect distillation.

A step propagates over the new rows alone. What a node hears along its old rows is summed once,
layer by layer, and frozen:  Y[k + 1] = (frozen[k] + new rows @ Y[k]) / (old degree + new degree).
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.arrays import Floats, Ints, column_sizes, row_sizes, slices
from kgcausal.models.halves import Half, Halves
from kgcausal.models.lightgcn.convolution import (
    Side,
    final_vectors,
    first_layer,
    normalised,
)
from kgcausal.models.lightgcn.forward import Forward
from kgcausal.models.lightgcn.objective import training_temperature
from kgcausal.models.network import unit
from kgcausal.models.parameters import Parameters
from kgcausal.models.ranking import CELLS_AT_ONCE
from kgcausal.models.recommender import Tensors
from kgcausal.models.sparse import SparseOperator, take

_BATCH = 512
_NEIGHBOURS = 10
_COLD_PACE = 4.0  # what starts from zero has further to go
_TREND_PACE = 4.0


class Increment:
    """Learns changes to the weights from the new rows."""

    def __init__(
        self,
        forward: Forward,
        old: csr_array,
        new: csr_array,
        distillation: float,
        user_weights: Floats,
    ) -> None:
        """`forward` is the pass before any change; `old` and `new` hold the rows' strengths."""
        settings, weights = forward.settings, dict(forward.weights)
        self._settings, self._base, self._old, self._new = settings, weights, old, new
        self._inputs, like = forward.inputs, weights["item_ids"]
        past, users, items = SparseOperator(old, like), forward.users, forward.items
        self._degrees = past.degrees, past.transposed.degrees
        self._frozen = [
            [
                like.new_zeros(()) if layer is None else operator @ layer
                for layer in side.layers[:-1]
            ]
            for operator, side in ((past, items), (past.transposed, users))
        ]
        batches = settings.model_copy(update={"batch_users": min(settings.batch_users, _BATCH)})
        self._halves = Halves((new > 0).astype(np.float32), user_weights, batches)
        self._followers = {"item_ids": _followers(items, column_sizes(new), distillation)}
        if settings.plain:
            self._followers["user_ids"] = _followers(users, row_sizes(new), distillation)
        self._paces = {
            name: _paces(weights[name])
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
        zeros = {name: torch.zeros_like(self._base[name]) for name in self._paces}
        return Parameters(zeros | {"trend": self._trends.new_zeros(self._trends.shape[1])})

    def weights(self, changes: Parameters, vectors: float = 1.0, trend: float = 1.0) -> Tensors:
        """With so much of the changes. What is new takes its changes whole."""
        learned = changes.weights()
        steps = {
            name: typical * torch.where(cold, _COLD_PACE, vectors) * learned[name]
            for name, (typical, cold) in self._paces.items()
        }
        for name, followers in self._followers.items():
            steps[name] = steps[name] + followers @ steps[name]
        if not self._settings.plain:
            steps["item_bias"] = (
                self._growth + trend * _TREND_PACE * self._trends @ learned["trend"]
            )
        return self._base | {name: self._base[name] + step for name, step in steps.items()}

    def scorer(self, forward: Forward, users: Ints) -> Callable[[Tensors], Tensor]:
        """These users' scores under other weights, as they would be served."""
        links = forward.offsets(self._old[users] + self._new[users]) - forward.bias

        def score(weights: Tensors) -> Tensor:
            vectors, items = self.convolved(weights, self._new)
            queries, keys = forward.queries(take(vectors, users)), normalised(items, self._settings)
            return torch.addmm(links + weights["item_bias"], queries, keys.T)

        return score

    def convolved(self, weights: Tensors, new: csr_array) -> tuple[Tensor, Tensor]:
        settings, forth = self._settings, SparseOperator(new, weights["item_ids"])
        operators, zero = (forth, forth.transposed), weights["item_ids"].new_zeros(())
        degrees = [
            old + operator.degrees for old, operator in zip(self._degrees, operators, strict=True)
        ]
        inputs = [self._inputs.users(weights), self._inputs.items(weights)]
        layer = [
            None if own is None else first_layer(own, degree, settings)
            for own, degree in zip(inputs, degrees, strict=True)
        ]
        heard = [zero, zero]
        for depth in range(settings.layers):
            layer = [
                None if other is None else (frozen[depth] + operator @ other) / degree.clip(min=1)
                for other, frozen, operator, degree in zip(
                    layer[::-1], self._frozen, operators, degrees, strict=True
                )
            ]
            heard = [
                total if part is None else total + part
                for total, part in zip(heard, layer, strict=True)
            ]
        users, items = (
            final_vectors(zero if own is None else own, total, degree, settings)
            for own, total, degree in zip(inputs, heard, degrees, strict=True)
        )
        return users, items

    def loss(self, changes: Parameters) -> Tensor:
        settings, weights = self._settings, self.weights(changes)
        half = self._halves.draw(everyone=True)
        users, items = self.convolved(weights, self._new * half.shown)
        half = half.of_batch()
        half = Half(half.batch, half.shown + self._old[half.batch], half.hidden)
        temperature = training_temperature(settings, weights["attributes"])
        queries = normalised(take(users, half.batch), settings) / temperature
        return self._halves.loss(half, queries, normalised(items, settings), weights["item_bias"])


def _paces(vectors: Tensor) -> tuple[float, Tensor]:
    """The weights' own size, by which steps are measured, and the rows that start from zero."""
    cold = (vectors == 0).all(dim=1, keepdim=True)
    return float(vectors[~cold[:, 0]].square().mean().sqrt()) if not cold.all() else 0.1, cold


def _followers(side: Side, new_rows: Ints, share: float) -> SparseOperator:
    """From each node without new rows to the nearest that have some, whose steps it shares."""
    active, idle = np.flatnonzero(new_rows), np.flatnonzero((new_rows == 0) & (share > 0))
    count, vectors = min(_NEIGHBOURS, len(active)), unit(side.final)
    nearest = np.empty((len(idle), count), dtype=np.int64)
    targets = take(vectors, active).T
    for chunk in slices(len(idle), CELLS_AT_ONCE // len(active)):
        nearest[chunk] = active[
            (take(vectors, idle[chunk]) @ targets).topk(count).indices.cpu().numpy()
        ]
    entries = np.full(nearest.size, share / count), (idle.repeat(count), nearest.ravel())
    return SparseOperator(csr_array(entries, shape=(len(new_rows),) * 2), vectors)
