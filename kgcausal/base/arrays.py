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


def rows_of(matrix: csr_array, rows: Ints) -> csr_array:
    """matrix[rows], in half the time where there is just one."""
    if len(rows) != 1:
        return matrix[rows]
    own = slice(matrix.indptr[rows[0]], matrix.indptr[rows[0] + 1])
    starts = np.array([0, own.stop - own.start], matrix.indptr.dtype)
    return csr_array((matrix.data[own], matrix.indices[own], starts), (1, matrix.shape[1]))


def kept_entries(matrix: csr_array, keep: Bools) -> csr_array:
    """The matrix without the entries where `keep` is false."""
    starts = np.concatenate([[0], np.cumsum(keep)], dtype=np.int32)[matrix.indptr]
    kept = np.flatnonzero(keep)  # three times quicker than the mask, where that is random
    return csr_array((matrix.data.take(kept), matrix.indices.take(kept), starts), matrix.shape)


def cells_of(matrix: csr_array, rows: Ints, columns: Ints) -> np.ndarray:
    """matrix[rows, columns], which for no cells at all would be a sparse array."""
    return matrix[rows, columns] if len(rows) else np.zeros(0, matrix.dtype)


def without(matrix: csr_array, other: csr_array) -> csr_array:
    """The entries that `other`, a matrix of ones, lacks."""
    return matrix - matrix * other if other.nnz else matrix


def starts_of(owners: Ints, count: int) -> Ints:
    """Where each owner's run would start, and the last one end, if they were sorted."""
    return np.concatenate([[0], np.bincount(owners, minlength=count).cumsum()], dtype=np.int32)


def lexical_order(*keys: Ints) -> Ints:
    """A stable order by the first key, then the next. No key is negative.

    It is a radix sort whose digits are as wide as fits beside a row's place in 63 bits, since
    sorting plain integers is several times quicker than `lexsort`.
    """
    place_bits = len(keys[0]).bit_length()
    places: Ints = np.arange(len(keys[0]), dtype=np.int32)
    order = places
    packed, used = places.astype(np.int64), place_bits

    def sort() -> Ints:
        packed.sort()
        moves = (packed & ((1 << place_bits) - 1)).astype(np.int32)
        return moves if order is places else order[moves]

    for key in reversed(keys):
        done, bits = 0, int(key.max(initial=0)).bit_length()
        while done < bits:
            if used == 63:
                order = sort()
                packed, used = places.astype(np.int64), place_bits
            width = min(bits - done, 63 - used)
            digits = (key if order is places else key[order]).astype(np.int64)
            packed |= (digits >> done & ((1 << width) - 1)) << used
            done, used = done + width, used + width
    return sort()


def last_of_each(rows: Ints, columns: Ints) -> Ints:
    """The place of each distinct pair's last occurrence, by row and then by column."""
    order = lexical_order(rows, columns)
    return order[(np.diff(rows[order], append=-1) | np.diff(columns[order], append=-1)) != 0]


def one_row(columns: Ints, width: int) -> csr_array:
    columns = np.unique(columns)
    return csr_array((np.ones(len(columns)), columns, [0, len(columns)]), shape=(1, width))


def slices(total: int, size: int) -> Iterator[slice]:
    size = max(size, 1)
    for start in range(0, total, size):
        yield slice(start, min(start + size, total))
