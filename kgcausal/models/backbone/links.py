"""Sparse item-to-item weights, for the tight links (sequels, series) that vectors miss.

They are the strongest weights of EASE (Steck 2019), a ridge regression of each item on the others.
"""

from __future__ import annotations

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array
from torch import Tensor

from kgcausal.base.arrays import Floats, column_sizes, entries_of
from kgcausal.models.sparse import SparseOperator, dense

MAX_ITEMS = 6000  # the regression is dense in this many of the most popular items
_LINKS_PER_ITEM = 100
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


class LinkFitter:
    def __init__(self, interactions: csr_array, user_weights: Floats, device: torch.device) -> None:
        counts = column_sizes(interactions)
        popular = np.argsort(-counts, kind="stable")[:MAX_ITEMS]
        self._items = np.sort(popular[counts[popular] >= 2])
        self._size = interactions.shape[1]
        rows = interactions[:, self._items]
        rows = diags_array(np.sqrt(user_weights, dtype=np.float32)) @ rows
        like = torch.zeros(0, dtype=torch.float32, device=device)
        self._rows = SparseOperator(rows, like)
        self._few_users = 2 * rows.shape[0] < rows.shape[1]
        self._gram = dense((rows @ rows.T if self._few_users else rows.T @ rows).tocsr(), like)
        # The best ridge grows with the root of the number of rows; validation refines it.
        self.first_ridge = float(np.sqrt(max(rows.nnz, 1)))

    def fit(self, ridge: float) -> csr_array:
        """links[h, i] is what having h adds to the score of i."""
        if len(self._items) < 2:
            return csr_array((self._size, self._size), dtype=np.float32)
        system = self._gram.clone()
        system.diagonal().add_(ridge)
        weights = torch.cholesky_inverse(torch.linalg.cholesky(system))
        if self._few_users:
            # Woodbury's identity gives the items' inverse from the users', up to a factor.
            weights = self._rows.transposed @ (self._rows.transposed @ weights).T
            weights.diagonal().sub_(1)
        weights /= -weights.diagonal().clone()[:, None]
        weights.diagonal().zero_()
        kept = weights.abs().topk(min(_LINKS_PER_ITEM, len(self._items)), sorted=False).indices
        values, sources = weights.gather(1, kept).cpu().numpy(), self._items[kept.cpu().numpy()]
        targets = np.repeat(self._items, kept.shape[1])
        shape = (self._size, self._size)
        links = csr_array((values.ravel(), (sources.ravel(), targets)), shape=shape)
        links.eliminate_zeros()
        return links
