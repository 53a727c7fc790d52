"""The degree synchroniser: beside a user's new rows, the old ones count for less."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array

from kgcausal.base.arrays import row_sizes


def synchronised(old: csr_array, new: csr_array, keep: float) -> tuple[csr_array, csr_array]:
    """Both with their strengths, which for each user still sum to the number of their rows."""
    added = row_sizes(new)
    totals = keep * old.sum(axis=1) + added
    scales = (row_sizes(old) + added) / totals.clip(min=1e-30)
    return _scaled(old, np.where(added > 0, keep * scales, 1)), _scaled(new, scales)


def _scaled(matrix: csr_array, factors: np.ndarray) -> csr_array:
    data = matrix.data * factors.astype(np.float32).repeat(row_sizes(matrix))
    return csr_array((data, matrix.indices, matrix.indptr), matrix.shape)
