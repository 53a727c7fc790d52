"""What a history's item-to-item links add to its scores."""

from __future__ import annotations

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.base.arrays import entries_of
from kgcausal.models.sparse import SparseOperator, dense

_MANY_USERS, _DENSE_SHARE = 64, 0.015


def add_links(scores: Tensor, histories: csr_array, links: SparseOperator) -> Tensor:
    """Add histories @ links in place. Many long histories are quicker dense, and on the device."""
    users, items = histories.shape
    if not links.matrix.nnz:
        return scores
    if users == 1:  # a product of sparse matrices takes longer to set up than this takes
        owners, entries = entries_of(links.matrix, histories.indices)
        values = links.matrix.data[entries] * histories.data[owners]
        sums = np.bincount(links.matrix.indices[entries], values, items)
        return scores.add_(torch.from_numpy(sums).to(scores))
    if users >= _MANY_USERS and histories.nnz > _DENSE_SHARE * users * items:
        return scores.add_((links.transposed @ dense(histories.T, scores)).T)
    return SparseOperator(histories @ links.matrix, scores).add_to(scores)
