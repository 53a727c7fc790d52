"""Score every small set of removals for thousands of users and items at once, on any device.

Under one layer, removing a set S of an item's attributes moves only that item, to b - a * (sum of
z over S), with a and b fixed by the size of S. So its product with the query is a sum over S, its
squared length a sum over pairs in S, and all sets take two sparse matrix products.
"""

from __future__ import annotations

from functools import cached_property, lru_cache
from math import comb
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.arrays import Floats, Ints, row_sizes, slices
from kgcausal.deadline import check_time
from kgcausal.models import LightGCN
from kgcausal.models.lightgcn.convolution import inverse_norm
from kgcausal.models.lightgcn.inputs import pooled
from kgcausal.models.sparse import SparseOperator, take
from kgcausal.whatif.probe import CLOSE_CALL
from kgcausal.whatif.subsets import few_subsets

NO_SET, UNDECIDED = 0, -1
# The sets of one size that are worth scoring for a case, and the cells held at once. Past the
# first, the solver's bounds are quicker.
_LIMITS = {"cpu": (12_000, 1 << 18), "cuda": (400_000, 1 << 26)}
_PADDING = 4  # cases are grouped by their number of attributes, rounded up to a multiple of this
_CASES_AT_ONCE = 4096


class Cases(NamedTuple):
    users: Ints
    items: Ints
    leads: Floats  # over the first item below the list
    support: csr_array  # an entry for each read attribute that may be removed


class Swept(NamedTuple):
    sizes: Ints  # of the smallest set that takes the item out, or NO_SET or UNDECIDED
    removed: Ints  # [case, place] of read attributes, padded with -1
    leads: Floats  # under that set


class Sweep:
    def __init__(self, model: LightGCN) -> None:
        self._forward = forward = model.forward
        self._vectors = forward.inputs.attributes(forward.weights["attributes"])
        held = forward.inputs.item_attributes
        self._totals, self._counts = held @ self._vectors, held.degrees
        self._most_sets, self._cells = _LIMITS[model.device.type]
        self._subsets = lru_cache(None)(self._subsets_of)

    @cached_property
    def _rest(self) -> Tensor:
        """Vectors here are twice the final ones: one layer's mean halves the input."""
        return 2 * self._forward.items.final - pooled(self._totals, self._counts)

    def _subsets_of(self, width: int, size: int) -> tuple[Tensor, SparseOperator, SparseOperator]:
        """The sets, and the sums over each one's members and over its pairs."""
        members, (one, other) = few_subsets(width, size), np.triu_indices(size)

        def summing(cells: Ints, weights: Floats, columns: int) -> SparseOperator:
            starts = np.arange(len(cells) + 1) * cells.shape[1]
            parts = np.tile(weights, len(cells)), cells.ravel(), starts
            return SparseOperator(csr_array(parts, (len(cells), columns)), self._vectors)

        return (
            torch.from_numpy(members).to(self._vectors.device),
            summing(members, np.ones(size), width),
            summing(members[:, one] * width + members[:, other], 2.0 - (one == other), width**2),
        )

    def __call__(self, cases: Cases, max_edits: int) -> Swept:
        """Among the smallest sets, the best supported wins, and then the one that goes furthest."""
        count, widths = len(cases.items), -(-row_sizes(cases.support) // _PADDING) * _PADDING
        swept = Swept(np.full(count, NO_SET), np.full((count, max_edits), -1), np.zeros(count))
        for width in np.unique(widths[widths > 0]).tolist():
            group = np.flatnonzero(widths == width)
            for chunk in slices(len(group), min(_CASES_AT_ONCE, 16 * self._cells // width**2)):
                some = Cases._make(part[group[chunk]] for part in cases)
                for whole, part in zip(swept, self._group(some, width, max_edits), strict=True):
                    whole[group[chunk]] = part.cpu().numpy()
        return swept

    def _group(self, cases: Cases, width: int, max_edits: int) -> tuple[Tensor, Tensor, Tensor]:
        forward, like, items = self._forward, self._vectors, cases.items
        filled = np.arange(width) < row_sizes(cases.support)[:, None]
        places, backing = np.zeros(filled.shape, np.int64), np.zeros(filled.shape)
        places[filled], backing[filled] = cases.support.indices, cases.support.data
        attributes, support, padding, leads = (
            torch.from_numpy(part).to(like.device)
            for part in (places, backing, ~filled, cases.leads)
        )
        vectors = like[attributes]
        queries = forward.queries(take(forward.users.final, cases.users))
        rest, totals, counts = (
            take(part, items) for part in (self._rest, self._totals, self._counts)
        )
        offsets = leads - torch.linalg.vecdot(queries, take(forward.item_keys, items))
        own, grams = vectors @ torch.stack([queries, rest, totals], dim=2), vectors @ vectors.mT
        # A set with padding in it must never flip.
        own[:, :, 0].masked_fill_(padding, -1e30)

        sizes = attributes.new_full([len(items)], NO_SET)
        removed, after = attributes.new_full((len(items), max_edits), -1), torch.zeros_like(leads)
        for size in range(1, min(max_edits, width) + 1):
            (waiting,) = torch.where(sizes == NO_SET)
            if not len(waiting) or comb(width, size) > self._most_sets:
                sizes[waiting] = UNDECIDED
                break
            members, singly, in_pairs = self._subsets(width, size)
            for rows in waiting.split(max(self._cells // len(members), 1)):
                check_time()
                a = pooled(like.new_ones(()), counts[rows] - size)
                b = rest[rows] + a * totals[rows]
                terms = a[:, :, None] ** 2 * grams[rows]
                terms.diagonal(0, 1, 2).sub_(2 * a * (own[rows, :, 1] + a * own[rows, :, 2]))
                squares = torch.linalg.vecdot(b, b) + in_pairs @ terms.flatten(1).T
                dots = torch.linalg.vecdot(b, queries[rows]) - singly @ (a * own[rows, :, 0]).T
                margins = offsets[rows] + dots * inverse_norm(squares / 4, forward.settings) / 2
                backed = (singly @ support[rows].T).masked_fill_(margins >= 0, -torch.inf)
                best = margins.masked_fill(backed < backed.amax(dim=0) - 1e-12, torch.inf).min(
                    dim=0
                )
                close = margins.abs().amin(dim=0) < CLOSE_CALL
                sizes[rows] = torch.where(close, UNDECIDED, size * (best.values < 0))
                removed[rows, :size] = attributes[rows].gather(1, members[best.indices])
                after[rows] = best.values
        return sizes, removed, after
