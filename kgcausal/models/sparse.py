"""A fixed sparse matrix that multiplies torch tensors, with gradients."""

from __future__ import annotations

import warnings
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.sparse import csc_array, csr_array
from torch import Tensor

from kgcausal.arrays import column_sizes, row_sizes


class SparseOperator:
    """torch's own backward pass for sparse products is slow, so this keeps the transpose."""

    def __init__(self, matrix: csr_array | csc_array, like: Tensor) -> None:
        """Products get the type and device of `like`."""
        self.matrix = matrix
        self._like = like.new_empty(0)

    @cached_property
    def transposed(self) -> SparseOperator:
        return SparseOperator(self.matrix.T, self._like)

    @cached_property
    def degrees(self) -> Tensor:
        """The number of entries in each row, as a column."""
        matrix = self.matrix
        sizes = row_sizes(matrix) if matrix.format == "csr" else column_sizes(matrix.T)
        return torch.from_numpy(sizes).to(self._like)[:, None]

    @cached_property
    def _tensor(self) -> Tensor:
        matrix = self.matrix.tocsr()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
            return torch.sparse_csr_tensor(
                torch.from_numpy(matrix.indptr.astype(np.int32, copy=False)),
                torch.from_numpy(matrix.indices.astype(np.int32, copy=False)),
                torch.from_numpy(matrix.data).to(self._like.dtype),
                size=matrix.shape,
                device=self._like.device,
                check_invariants=False,
            )

    def __matmul__(self, dense: Tensor) -> Tensor:
        if not self.matrix.nnz:
            return dense.new_zeros(self.matrix.shape[0], dense.shape[1])
        return _Product.apply(self, dense)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, operator: SparseOperator, dense: Tensor) -> Tensor:
        ctx.operator = operator
        return operator._tensor @ dense.contiguous()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, ctx.operator.transposed @ gradient
