"""Sparse matrices beside torch: in products, with gradients, and among weights."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.sparse import csc_array, csr_array
from torch import Tensor
from torch.nn.functional import embedding_bag

from kgcausal.base.arrays import Ints

_ROW_BYTES = 256


class SparseOperator:
    """torch's own backward pass for sparse products is slow, so this keeps the transpose."""

    def __init__(self, matrix: csr_array | csc_array, like: Tensor) -> None:
        """Products get the type and device of `like`."""
        self.matrix = matrix
        self._like, self.device = like.new_empty(0), like.device

    @cached_property
    def transposed(self) -> SparseOperator:
        return SparseOperator(self.matrix.T, self._like)

    @cached_property
    def degrees(self) -> Tensor:
        """The sum of each row, as a column."""
        sums = self.matrix @ np.ones(self.matrix.shape[1])
        return torch.from_numpy(sums).to(self._like)[:, None]

    @cached_property
    def tensor(self) -> Tensor:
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

    def add_to(self, values: Tensor) -> Tensor:
        return values.add_(self.tensor) if self.matrix.nnz else values

    def mean(self, values: Tensor) -> Tensor:
        return (self @ values) / self.degrees.clip(min=1)

    def __matmul__(self, values: Tensor) -> Tensor:
        if not self.matrix.nnz:
            return values.new_zeros(self.matrix.shape[0], values.shape[1])
        return _Product.apply(self, values)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, operator: SparseOperator, values: Tensor) -> Tensor:
        ctx.operator = operator
        if values.device.type != "cpu":
            return operator.tensor @ values.contiguous()
        # Rows are read at random, so they must be short enough for all to stay in the cache.
        parts = values.split(_ROW_BYTES // values.element_size(), dim=1)
        found = [_times(operator.tensor, part.contiguous()) for part in parts]
        return found[0] if len(found) == 1 else torch.cat(found, dim=1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, ctx.operator.transposed @ gradient


def _times(matrix: Tensor, values: Tensor) -> Tensor:
    """In float32, torch's kernel for bags is three times as quick as its sparse product."""
    if values.dtype != torch.float32 or not values.shape[1]:
        return matrix @ values
    columns, starts = matrix.col_indices(), matrix.crow_indices()[:-1]
    return embedding_bag(columns, values, starts, mode="sum", per_sample_weights=matrix.values())


def dense(matrix: csr_array | csc_array, like: Tensor) -> Tensor:
    """Only the entries travel to the device."""
    return SparseOperator(matrix, like).add_to(like.new_zeros(matrix.shape))


def take(values: Tensor, rows: Ints) -> Tensor:
    """Unlike values[rows], this has a backward pass that repeats exactly."""
    return values.index_select(0, torch.tensor(rows, dtype=torch.int64, device=values.device))


def sparse_weights(name: str, matrix: csr_array) -> dict[str, Tensor]:
    return {
        f"{name}_starts": torch.from_numpy(matrix.indptr.astype(np.int32)),
        f"{name}_targets": torch.from_numpy(matrix.indices.astype(np.int32)),
        f"{name}_values": torch.from_numpy(matrix.data.astype(np.float32)),
    }


def stored_matrix(weights: Mapping[str, Tensor], name: str, shape: tuple[int, int]) -> csr_array:
    """The way back from `sparse_weights`; all zeros where the weights have none."""
    if f"{name}_values" not in weights:
        return csr_array(shape)
    parts = (weights[f"{name}_{part}"].cpu().numpy() for part in ("values", "targets", "starts"))
    return csr_array(tuple(parts), shape=shape)
