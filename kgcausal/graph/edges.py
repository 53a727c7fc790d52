"""One type of edge, as a sparse matrix with the table's other columns beside it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from kgcausal.base.arrays import (
    Bools,
    Ints,
    kept_entries,
    last_of_each,
    row_of,
    row_sizes,
    starts_of,
)
from kgcausal.graph.ids import IdMap
from kgcausal.graph.log import id_table, joined


class EdgeType(IntEnum):
    """The types of edge that an edit can change."""

    INTERACTIONS = 0  # user -> item
    ITEM_ATTRIBUTES = 1  # item -> attribute
    USER_ATTRIBUTES = 2  # user -> user attribute
    FACTS = 3  # attribute value -> attribute
    MODALITIES = 4  # item -> modality

    @property
    def field(self) -> str:
        """The name of these edges on a KnowledgeGraph."""
        return "train" if self is EdgeType.INTERACTIONS else self.name.lower()


@dataclass(frozen=True, eq=False)
class Edges:
    """`matrix` holds a one for each edge; row n of `data` describes its nth entry."""

    matrix: csr_array
    data: pd.DataFrame

    @staticmethod
    def build(
        sources: Ints, targets: Ints, shape: tuple[int, int], data: pd.DataFrame | None = None
    ) -> Edges:
        """Sort pairs into edges. Of repeats the last is kept."""
        return Edges.of_rows(last_of_each(sources, targets), sources, targets, shape, data)

    @staticmethod
    def of_rows(
        rows: Ints, sources: Ints, targets: Ints, shape: tuple[int, int], data: pd.DataFrame | None
    ) -> Edges:
        """From the places of distinct pairs, in sorted order."""
        ones, indices = np.ones(len(rows), dtype=np.float32), targets[rows].astype(np.int32)
        matrix = csr_array((ones, indices, starts_of(sources[rows], shape[0])), shape=shape)
        if data is None:
            return Edges.bare(matrix)
        return Edges(matrix, data.take(rows).reset_index(drop=True))

    @staticmethod
    def bare(matrix: csr_array) -> Edges:
        return Edges(matrix, pd.DataFrame(index=pd.RangeIndex(matrix.nnz)))

    def __len__(self) -> int:
        return self.matrix.nnz

    def __contains__(self, pair: tuple[int, int]) -> bool:
        return pair[1] in self.of(pair[0])

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    @property
    def sources(self) -> Ints:
        return np.repeat(np.arange(self.matrix.shape[0], dtype=np.int32), row_sizes(self.matrix))

    @property
    def targets(self) -> Ints:
        return self.matrix.indices

    @cached_property
    def reverse(self) -> csr_array:
        return self.matrix.T.tocsr()

    def of(self, source: int) -> Ints:
        """The targets of one source, in order."""
        return row_of(self.matrix, source)

    def with_values(self, values: np.ndarray) -> csr_array:
        """The matrix with one of these for each edge."""
        return csr_array((values, self.matrix.indices, self.matrix.indptr), self.matrix.shape)

    def table(self, users: IdMap, items: IdMap) -> pd.DataFrame:
        """Interactions as a table with the user's own ids."""
        return id_table(self.sources, self.targets, self.data, users, items)

    def select(self, keep: Bools) -> Edges:
        return Edges(kept_entries(self.matrix, keep), self.data[keep].reset_index(drop=True))

    def union(self, other: Edges) -> Edges:
        """Both sets of edges. Where they overlap, the data is the other's."""
        if not len(other):
            return self
        return Edges.build(
            np.concatenate([self.sources, other.sources]),
            np.concatenate([self.targets, other.targets]),
            self.matrix.shape,
            joined([self.data, other.data]),
        )

    def pairs_with(self, other: Edges) -> Edges:
        """The pairs of either, without data."""
        return Edges.bare(self.matrix.maximum(other.matrix) if len(other) else self.matrix)

    def changed(self, signs: Mapping[tuple[int, int], int]) -> Edges:
        """A copy with the pairs of sign -1 removed and those of sign +1 added."""
        keep = np.ones(len(self), dtype=bool)
        for (source, target), sign in signs.items():
            if sign < 0:
                keep[self.matrix.indptr[source] + np.searchsorted(self.of(source), target)] = False
        added = np.array([pair for pair, sign in signs.items() if sign > 0], dtype=np.int64)
        sources, targets = added.reshape(-1, 2).T
        return self.select(keep).union(Edges.build(sources, targets, self.matrix.shape))
