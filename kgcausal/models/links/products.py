"""Products of sparse factors that are items x items, and so are never formed whole."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array, vstack
from torch import Tensor

from kgcausal.base.arrays import Ints, row_sizes
from kgcausal.models.sparse import SparseOperator, dense
from kgcausal.runtime.deadline import check_time

WHOLE = 4096  # up to so many items, a product may be dense
_ENTRIES_AT_ONCE = 1 << 23
_DENSE_CELLS, _DENSE_SPEED = 1 << 26, 50


def dense_product(left: csr_array, right: csr_array, like: Tensor) -> Tensor:
    """For a block of few items."""
    if _is_dense(left, right):
        return SparseOperator(left, like) @ dense(right, like)
    return dense(left @ right, like)


def _is_dense(left: csr_array, right: csr_array) -> bool:
    """Whether the right factor is quicker as a dense one, and small enough for that."""
    (inner, width), steps = right.shape, row_sizes(right)[left.indices].sum(dtype=float)
    small = max(inner, left.shape[0]) * width <= _DENSE_CELLS
    return bool(small and _DENSE_SPEED * steps > (left.nnz + inner + left.shape[0]) * width)


def largest_in_rows(weights: Tensor, count: int, items: Ints, width: int) -> csr_array:
    """By size, but for the diagonal. The columns are these items, out of `width`."""
    weights.diagonal().zero_()
    kept = weights.abs().topk(min(count, len(items)), sorted=False).indices
    values, targets = weights.gather(1, kept).cpu().numpy(), items[kept.cpu().numpy()]
    starts = np.arange(len(kept) + 1, dtype=np.int32) * kept.shape[1]
    links = csr_array(
        (values.ravel(), targets.ravel().astype(np.int32), starts), (len(kept), width)
    )
    links.eliminate_zeros()
    return links


def strongest(left: csr_array, right: csr_array, count: int, like: Tensor) -> csr_array:
    """The largest entries in each row of left @ right, but for the diagonal."""
    if (width := right.shape[1]) <= WHOLE and _is_dense(left, right):
        return largest_in_rows(dense_product(left, right, like), count, np.arange(width), width)
    parts = []
    for rows in _chunks(left, right):
        check_time()
        parts.append(_largest(left[rows] @ right, rows.start, count))
    return vstack(parts, format="csr")


def _chunks(left: csr_array, right: csr_array) -> Iterator[slice]:
    """Runs of rows whose products have about so many entries between them."""
    sizes = ((left != 0) @ row_sizes(right).astype(float)).clip(max=right.shape[1])
    cuts = np.flatnonzero(np.diff(sizes.cumsum() // _ENTRIES_AT_ONCE)) + 1
    return (slice(*ends) for ends in pairwise([0, *cuts.tolist(), len(sizes)]))


def _largest(rows: csr_array, first: int, count: int) -> csr_array:
    rows.data[rows.indices == first + np.arange(rows.shape[0]).repeat(row_sizes(rows))] = 0
    long: Ints = np.flatnonzero(row_sizes(rows) > count)
    for start, end in zip(rows.indptr[long].tolist(), rows.indptr[long + 1].tolist(), strict=True):
        values = rows.data[start:end]
        values[values.argpartition(-count)[:-count]] = 0
    rows.eliminate_zeros()
    return rows.copy()  # which lets go of the longer arrays
