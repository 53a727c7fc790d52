"""Many users' lists under edits that reach everyone, such as removing an attribute everywhere."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.arrays import Floats, Ints, slices
from kgcausal.deadline import check_time
from kgcausal.graph import Layer
from kgcausal.models import LightGCN, Recommender
from kgcausal.models.lightgcn.forward import Forward
from kgcausal.models.ranking import EMPTY, Lists, leave_out, ranked_in_shards, top_k
from kgcausal.whatif.evaluator import Evaluator

_CHUNK_CELLS = 1 << 19  # small enough to stay in the processor's cache
_KEPT_CELLS = 1 << 25


class Population:
    """The lists equal those of `model.what_if`. Edits must leave the interactions alone."""

    def __init__(self, model: Recommender, seen: csr_array, users: Ints, k: int) -> None:
        self.model, self.users, self.k, self._seen = model, users, k, seen
        self._last: tuple[Ints, Recommender] | None = None
        self._fast = Evaluator(model).is_fast
        self._offsets: dict[int, Tensor] = {}

    def _offsets_of(self, forward: Forward, places: Ints) -> Tensor:
        """Bias, links and seen items cost more than the similarities, and no edit moves them."""
        if (offsets := self._offsets.get(places[0])) is None:
            users = self.users[places]
            offsets = leave_out(forward.offsets(forward.histories[users]), self._seen, users)
            if places[-1] * self._seen.shape[1] < _KEPT_CELLS:
                self._offsets[places[0]] = offsets
        return offsets

    def __call__(self, shard: Ints, changes: Ints, k: int) -> Lists:
        """For these places among the users."""
        model, parts = self._edited(changes), []
        for chunk in slices(len(shard), max(_CHUNK_CELLS // self._seen.shape[1], 64)):
            check_time()
            users = self.users[shard[chunk]]
            if self._fast and isinstance(model, LightGCN):
                forward = model.forward
                queries = forward.queries(forward.users.final[users])
                offsets = self._offsets_of(forward, shard[chunk])
                scores = torch.addmm(offsets, queries, forward.item_keys.T)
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
        self, changes: Ints, worth: Callable[[Ints], Floats]
    ) -> dict[Layer, Floats] | None:
        """How fast the lists' summed worth grows with each attribute's presence, as in CEF.

        A list is softened into a softmax over its nearest items. `worth` gives what each of those
        would add, from an array [user, place]. None where the model has no gradient to give.
        """
        model = self._edited(changes)
        if not (self._fast and isinstance(model, LightGCN)):
            return None
        items, scores = self._lists(changes, 5 * self.k)
        real = items != EMPTY
        behind = np.subtract(scores[:, :1], scores, out=np.zeros(scores.shape), where=real)
        softness = max(float(behind[:, : self.k].mean()), 1e-6)
        chances = real * np.exp(-behind / softness)
        chances /= chances.sum(axis=1, keepdims=True).clip(min=1e-300)
        values = worth(items)
        slopes = chances * (values - (chances * values).sum(axis=1, keepdims=True)) / softness
        starts = np.arange(len(items) + 1) * items.shape[1]
        shape = (len(items), self._seen.shape[1])
        matrix = csr_array((slopes.ravel(), items.clip(min=0).ravel(), starts), shape=shape)
        return model.forward.attribute_gradients(self.users, matrix)
