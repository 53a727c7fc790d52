"""Exact lists from a wide catalogue: float32 shortlists, and float64 decides among those."""

from __future__ import annotations

import numpy as np
import torch
from scipy.sparse import csr_array

from kgcausal.base.arrays import Bools, Ints, slices
from kgcausal.models.backbone.forward import Forward
from kgcausal.models.ranking import (
    CELLS_AT_ONCE,
    EMPTY,
    Lists,
    largest,
    leave_out,
    rank_users,
    top_k,
)
from kgcausal.models.rules import Rules
from kgcausal.models.sparse import SparseOperator
from kgcausal.runtime.deadline import check_time

_SPARES = 16
_WIDE, _MANY_USERS = 8192, 16
_ERROR = 1e-4  # of the terms' sizes: over the worst round-off of 1,000 dimensions


def is_worthwhile(forward: Forward, users: int, k: int) -> bool:
    items, dim = forward.keys.shape
    narrows = items >= max(_WIDE, 8 * (k + _SPARES))
    return narrows and users >= _MANY_USERS and dim <= 1000 and forward.bias.device.type == "cpu"


class Shortlist:
    def __init__(self, forward: Forward) -> None:
        self._forward = forward
        self._keys, self._bias = forward.keys.T.float().contiguous(), forward.bias.float()
        self._longest = float(forward.keys.norm(dim=1).max())

    def lists(self, rules: Rules, seen: csr_array, users: Ints, k: int) -> Lists:
        chunks = slices(len(users), CELLS_AT_ONCE // seen.shape[1])
        parts = [self._attempt(rules, seen, users[chunk], k) for chunk in chunks]
        items, scores, unsure = map(np.concatenate, zip(*parts, strict=True))
        items[unsure], scores[unsure] = rank_users(
            lambda some: rules(self._forward.scores(some, self._forward.histories[some]), some),
            seen,
            users[unsure],
            k,
        )
        return Lists(items, scores)

    def _attempt(
        self, rules: Rules, seen: csr_array, users: Ints, k: int
    ) -> tuple[Ints, np.ndarray, Bools]:
        """With the users for whom round-off might have kept an item off the shortlist."""
        check_time()
        forward = self._forward
        histories = forward.histories[users]
        queries, linked = forward.queries(users, histories), histories @ forward.links.matrix
        rough = torch.addmm(self._bias, queries.float(), self._keys)
        SparseOperator(linked, self._bias).add_to(rough)
        values, items = largest(leave_out(rules(rough, users), seen, users), k + _SPARES)
        items = items.sort(dim=1).values  # so that ties go to the lower id
        exact = (forward.keys[items] @ queries[:, :, None])[:, :, 0] + forward.bias[items]
        rows = np.arange(len(users))[:, None]
        exact += torch.from_numpy(linked[rows, items.numpy().copy()].toarray())
        exact += rules.pair_bonuses(users[:, None], items.numpy())
        places, scores = top_k(exact.masked_fill_(rough.gather(1, items).isneginf(), -torch.inf), k)
        others = self._bias.abs().max() + np.abs(linked.data).max(initial=0) + rules.largest_bonus
        sizes = queries.norm(dim=1) * self._longest + others
        unsure = scores[:, -1] < (values[:, -1] + _ERROR * (sizes + 1)).numpy()
        return np.where(places == EMPTY, EMPTY, items.numpy()[rows, places]), scores, unsure
