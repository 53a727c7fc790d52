"""Many users' lists under edits that reach everyone, such as removing an attribute everywhere."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.base.arrays import Floats, Ints, slices
from kgcausal.graph import EdgeType
from kgcausal.models import Recommender
from kgcausal.models.backbone.forward import Forward
from kgcausal.models.backbone.links import add_links
from kgcausal.models.ranking import EMPTY, Lists, leave_out, ranked_in_shards, top_k
from kgcausal.models.sparse import SparseOperator
from kgcausal.runtime.deadline import check_time

_CHUNK_CELLS = 1 << 19  # small enough to stay in the processor's cache
_KEPT_CELLS = 1 << 25


class Population:
    """The lists equal those of `model.what_if`. Edits must leave the interactions alone."""

    def __init__(self, model: Recommender, seen: csr_array, users: Ints, k: int) -> None:
        self.model, self.users, self.k, self._seen = model, users, k, seen
        self._last: tuple[Ints, Recommender] | None = None
        self._offsets: dict[int, Tensor] = {}

    def _offsets_of(self, forward: Forward, places: Ints) -> Tensor:
        """Links and seen items cost more than the matches, and no edit moves them."""
        if (offsets := self._offsets.get(places[0])) is None:
            users = self.users[places]
            zeros = forward.bias.new_zeros(len(users), len(forward.bias))
            linked = add_links(zeros, forward.histories[users], forward.links)
            offsets = leave_out(linked, self._seen, users)
            if places[-1] * self._seen.shape[1] < _KEPT_CELLS:
                self._offsets[places[0]] = offsets
        return offsets

    def __call__(self, shard: Ints, changes: Ints, k: int) -> Lists:
        """For these places among the users."""
        model, parts = self._edited(changes), []
        for chunk in slices(len(shard), max(_CHUNK_CELLS // self._seen.shape[1], 64)):
            check_time()
            users = self.users[shard[chunk]]
            if isinstance(forward := model.structure, Forward):
                offsets = self._offsets_of(forward, shard[chunk]) + forward.bias
                scores = offsets.addmm_(forward.queries(users), forward.keys.T)
            else:
                scores = leave_out(model.score_users(users), self._seen, users)
            parts.append(top_k(scores, k))
        return Lists(*map(np.concatenate, zip(*parts, strict=True)))

    def _lists(self, changes: Ints, k: int) -> Lists:
        return ranked_in_shards(self, np.arange(len(self.users)), changes, k, shown=False)

    def _edited(self, changes: Ints) -> Recommender:
        if self._last is None or not np.array_equal(self._last[0], changes):
            self._last = changes, self.model.with_graph(self.model.graph.changed(changes))
        return self._last[1]

    def lists(self, changes: Ints) -> Ints:
        return self._lists(changes, self.k).items

    def gradients(
        self, changes: Ints, contributions: Callable[[Ints], Floats]
    ) -> dict[EdgeType, Floats] | None:
        """How fast the lists' contributions grow with each attribute's presence, as in CEF.

        A list is softened into a softmax over its nearest items. `contributions` gives what
        each of those would add, from an array [user, place]. None where there is no gradient.
        """
        if not isinstance(forward := self._edited(changes).structure, Forward):
            return None
        items, scores = self._lists(changes, 5 * self.k)
        real = items != EMPTY
        behind = np.subtract(scores[:, :1], scores, out=np.zeros(scores.shape), where=real)
        softness = max(float(behind[:, : self.k].mean()), 1e-6)
        probabilities = real * np.exp(-behind / softness)
        probabilities /= probabilities.sum(axis=1, keepdims=True).clip(min=1e-300)
        values = contributions(items)
        expected = (probabilities * values).sum(axis=1, keepdims=True)
        gradients = probabilities * (values - expected) / softness
        starts = np.arange(len(items) + 1) * items.shape[1]
        shape = (len(items), self._seen.shape[1])
        matrix = csr_array((gradients.ravel(), items.clip(min=0).ravel(), starts), shape=shape)
        return attribute_gradients(forward, self.users, matrix)


@torch.enable_grad()
def attribute_gradients(
    forward: Forward, users: Ints, weights: csr_array
) -> dict[EdgeType, Floats]:
    """The gradient of sum(weights * these users' scores) for each attribute's presence."""
    network, operator = forward.network, SparseOperator(weights, forward.bias)
    features = forward.features.items()
    gates = {kind: torch.ones_like(rows[:, :1]).requires_grad_() for kind, rows in features}
    soft = Forward(network, forward.weights, forward.histories, gates)
    matches = (soft.queries(users) * (operator @ soft.keys)).sum()
    total = matches + (operator @ soft.bias[:, None]).sum()
    gradients: dict[EdgeType, Floats] = {
        kind: np.zeros(len(network.graph.vocabulary(kind)))
        for kind in (EdgeType.ITEM_ATTRIBUTES, EdgeType.USER_ATTRIBUTES)
    }
    found = torch.autograd.grad(total, list(gates.values()), materialize_grads=True)
    for kind, gradient in zip(gates, found, strict=True):
        gradients[kind][network.features_of[kind]] = gradient[:, 0].cpu().numpy()
    return gradients
