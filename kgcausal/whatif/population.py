"""Many users' lists under edits that reach everyone, such as removing an attribute everywhere."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import pad

from kgcausal.base.arrays import Floats, Ints, slices
from kgcausal.graph import EdgeType
from kgcausal.models import Recommender
from kgcausal.models.backbone.forward import Forward
from kgcausal.models.backbone.links import add_links
from kgcausal.models.ranking import EMPTY, SHARD, Lists, leave_out, ranked_in_shards, top_k
from kgcausal.models.sparse import SparseOperator
from kgcausal.runtime.deadline import check_time

_CHUNK_CELLS = 1 << 19  # small enough to stay in the processor's cache
_KEPT_CELLS = 1 << 25


class Population:
    """The lists equal those of `model.what_if`. Edits must leave the interactions alone."""

    def __init__(self, model: Recommender, seen: csr_array, users: Ints, k: int) -> None:
        self.model, self.users, self.k, self.seen = model, users, k, seen
        self._last: tuple[Ints, Recommender] | None = None
        self._offsets: dict[tuple[int, int], Tensor] = {}

    def _offsets_of(self, forward: Forward, places: Ints) -> Tensor:
        """Links and seen items cost more than the matches, and no edit moves them."""
        if (offsets := self._offsets.get(key := (places[0], len(places)))) is None:
            users = self.users[places]
            zeros = forward.bias.new_zeros(len(users), len(forward.bias))
            linked = add_links(zeros, forward.histories[users], forward.links)
            offsets = leave_out(self.model.rules(linked, users), self.seen, users)
            if places[-1] * self.seen.shape[1] < _KEPT_CELLS:
                self._offsets[key] = offsets
        return offsets

    def _ranked(self, shard: Ints, model: Recommender, k: int, bias: Tensor | float) -> Lists:
        """For these places among the users."""
        parts, forward = [], model.structure
        if isinstance(forward, Forward):
            # With the bias as one more dimension, a single product makes the scores.
            queries = pad(forward.queries(self.users[shard]), (0, 1), value=1)
            keys = torch.cat([forward.keys.T, (forward.bias + bias)[None]])
        for chunk in slices(len(shard), max(_CHUNK_CELLS // self.seen.shape[1], 64)):
            check_time()
            users = self.users[shard[chunk]]
            if isinstance(forward, Forward):
                scores = torch.addmm(self._offsets_of(forward, shard[chunk]), queries[chunk], keys)
            else:
                scores = leave_out(model.candidate_scores(users) + bias, self.seen, users)
            parts.append(top_k(scores, k))
        return Lists(*map(np.concatenate, zip(*parts, strict=True)))

    def __call__(self, shard: Ints, changes: Ints, k: int) -> Lists:
        return self._ranked(shard, self._edited(changes), k, 0.0)

    def lists_of(self, model: Recommender, bias: Tensor | float = 0.0) -> Ints:
        """For a copy of the model on an edited graph, with something added to items' scores."""
        shards = np.split(np.arange(len(self.users)), range(SHARD, len(self.users), SHARD))
        return np.concatenate([self._ranked(one, model, self.k, bias).items for one in shards])

    def _lists(self, changes: Ints, k: int) -> Lists:
        return ranked_in_shards(self, np.arange(len(self.users)), changes, k, shown=False)

    def _edited(self, changes: Ints) -> Recommender:
        if self._last is None or not np.array_equal(self._last[0], changes):
            model = self.model
            self._last = (
                changes,
                model.with_graph(model.graph.changed(changes)) if len(changes) else model,
            )
        return self._last[1]

    def lists(self, changes: Ints, k: int) -> Ints:
        return self._lists(changes, k).items

    @property
    def has_gradients(self) -> bool:
        reads = EdgeType.ITEM_ATTRIBUTES in self.model.responds_to
        return reads and isinstance(self.model.structure, Forward)

    def gradients(
        self, changes: Ints, contributions: Callable[[Ints], Floats]
    ) -> dict[EdgeType, Floats]:
        """How fast the lists' contributions grow with each attribute's presence, as in CEF.

        A list is softened into a softmax over its nearest items. `contributions` gives what
        each of those would add, from an array [user, place].
        """
        forward = self._edited(changes).structure
        assert isinstance(forward, Forward)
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
        shape = (len(items), self.seen.shape[1])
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
