"""Array types, and the few sparse-matrix helpers that scipy lacks or does slowly."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

Ints = NDArray[np.integer]
Floats = NDArray[np.floating]
Bools = NDArray[np.bool_]


def row_of(matrix: csr_array, row: int) -> Ints:
    """The columns stored in one row."""
    return matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]


def row_sizes(matrix: csr_array) -> Ints:
    return np.diff(matrix.indptr)


def column_sizes(matrix: csr_array) -> Ints:
    return np.bincount(matrix.indices, minlength=matrix.shape[1])


def ranges(starts: Ints, sizes: Ints) -> tuple[Ints, Ints]:
    """Join the ranges [start, start + size): for each value, its range's number and the value."""
    owners = np.arange(len(sizes)).repeat(sizes)
    return owners, np.arange(len(owners)) + (starts - sizes.cumsum() + sizes)[owners]


def entries_of(matrix: csr_array, rows: Ints) -> tuple[Ints, Ints]:
    """For each entry of these rows, its place in `rows` and its place in the matrix's arrays."""
    starts = matrix.indptr[rows]
    return ranges(starts, matrix.indptr[rows + 1] - starts)


def kept_entries(matrix: csr_array, keep: Bools) -> csr_array:
    """The matrix without the entries where `keep` is false."""
    starts = np.concatenate([[0], np.cumsum(keep)], dtype=np.int32)[matrix.indptr]
    kept = np.flatnonzero(keep)  # three times quicker than the mask, where that is random
    return csr_array((matrix.data.take(kept), matrix.indices.take(kept), starts), matrix.shape)


def one_row(columns: Ints, width: int) -> csr_array:
    return csr_array((np.ones(len(columns)), columns, [0, len(columns)]), shape=(1, width))


def slices(total: int, size: int) -> Iterator[slice]:
    size = max(size, 1)
    for start in range(0, total, size):
        yield slice(start, min(start + size, total))
