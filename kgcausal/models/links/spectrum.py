"""Links by an ideal low-pass filter: the projection on the graph's leading singular vectors.

It reaches items that no user has together (as in GF-CF, Shen et al. 2021).
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array
from torch import Tensor

from kgcausal.models.links.blocks import Block, links_of
from kgcausal.models.parameters import Draws
from kgcausal.models.sparse import SparseOperator, take

LINKS_PER_ITEM = 200
_ITEMS_A_RANK, _LOWEST_RANK, _CELLS = 50, 8, 1 << 25
_POWER = 0.35  # of the items' counts, which the normalisation had taken out
_ITERATIONS = 6


def _normalised(rows: csr_array, like: Tensor) -> SparseOperator:
    left, right = (diags_array(rows.sum(axis=axis).clip(min=1) ** -0.5) for axis in (1, 0))
    return SparseOperator(left @ rows @ right, like)


def _leading_basis(graph: SparseOperator, start: Tensor) -> Tensor:
    """Orthonormal columns, turned from `start` towards the leading right singular vectors."""
    basis = start
    for _ in range(_ITERATIONS):
        basis = graph.transposed @ (graph @ basis)
        # Several times quicker than QR. Directions that the graph lacks become zero.
        values, vectors = torch.linalg.eigh((basis.T @ basis).double())
        scales = values.rsqrt().where(values > 1e-6 * values[-1], 0)
        basis = basis @ (vectors * scales).to(basis)
    return basis


def low_pass(rows: csr_array, blocks: Sequence[Block], seed: int, like: Tensor) -> csr_array:
    width, linked = rows.shape[1], sum(block.own for block in blocks)
    rank = max(min(linked // _ITEMS_A_RANK, _CELLS // width), _LOWEST_RANK)
    basis = _leading_basis(_normalised(rows, like), Draws(seed)(width, rank).to(like))
    scales = torch.from_numpy(rows.sum(axis=0).clip(min=1)[:, None] ** np.float32(_POWER)).to(like)

    def weights(block: Block) -> Tensor:
        vectors, factors = take(basis, block.items), take(scales, block.items)
        return (vectors / factors)[: block.own] @ (vectors * factors).T

    return links_of(blocks, weights, LINKS_PER_ITEM, width)
