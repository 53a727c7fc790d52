"""What a history's item-to-item links add to its scores."""

from __future__ import annotations

import sys

import torch
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.models.sparse import SparseOperator, dense

_MANY_USERS, _DENSE_SHARE = 64, 0.015
# Only MKL multiplies two sparse matrices straight into a dense one, which is three times as quick.
_HAS_MKL = torch.backends.mkl.is_available() and sys.platform == "linux"


def add_links(scores: Tensor, histories: csr_array, links: SparseOperator) -> Tensor:
    """Add histories @ links in place. Many long histories are quicker dense, and on the device."""
    users, items = histories.shape
    if not (links.matrix.nnz and histories.nnz):
        return scores
    if _HAS_MKL and scores.device.type == "cpu":
        return scores.addmm_(SparseOperator(histories, scores).tensor, links.tensor)
    if users >= _MANY_USERS and histories.nnz > _DENSE_SHARE * users * items:
        return scores.add_((links.transposed @ dense(histories.T, scores)).T)
    return SparseOperator(histories @ links.matrix, scores).add_to(scores)
