"""One type of edge, as a sparse matrix with the table's other columns beside it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from kgcausal.arrays import Bools, Ints, kept_entries, row_of, row_sizes
from kgcausal.graph.ids import IdMap


class Layer(IntEnum):
    """The types of edge that an edit can change."""

    INTERACTIONS = 0  # user -> item
    ITEM_ATTRIBUTES = 1  # item -> attribute
    USER_ATTRIBUTES = 2  # user -> user attribute
    FACTS = 3  # attribute value -> attribute
    MODALITIES = 4  # item -> modality

    @property
    def field(self) -> str:
        """The name of this layer's edges on a KnowledgeGraph."""
        return "train" if self is Layer.INTERACTIONS else self.name.lower()


@dataclass(frozen=True, eq=False)
class Edges:
    """`matrix` holds a one for each edge; row n of `data` describes its nth entry."""

    matrix: csr_array
    data: pd.DataFrame

    @classmethod
    def build(
        cls,
        sources: Ints,
        targets: Ints,
        shape: tuple[int, int],
        data: pd.DataFrame | None = None,
        latest: str | None = None,
    ) -> Edges:
        """Sort pairs into edges. Of repeats the last is kept, or the `latest` by that column."""
        keys = sources.astype(np.int64) * shape[1] + targets
        order = np.argsort(keys)
        is_last = np.diff(keys[order], append=-1) != 0
        places = np.flatnonzero(~is_last | ~np.roll(is_last, 1))
        repeats = order[places]
        by = [] if data is None or latest is None else [data[latest].iloc[repeats].fillna(-np.inf)]
        order[places] = repeats[np.lexsort((repeats, *by, keys[repeats]))]
        del keys
        order = order[is_last]
        starts = np.concatenate([[0], np.cumsum(np.bincount(sources[order], minlength=shape[0]))])
        ones = np.ones(len(order), dtype=np.float32)
        indices = targets[order].astype(np.int32)
        matrix = csr_array((ones, indices, starts.astype(np.int32)), shape=shape)
        if data is None:
            return cls(matrix, pd.DataFrame(index=pd.RangeIndex(len(order))))
        return cls(matrix, data.iloc[order].reset_index(drop=True))

    def __len__(self) -> int:
        return self.matrix.nnz

    def __contains__(self, pair: tuple[int, int]) -> bool:
        return pair[1] in self.of(pair[0])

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
        ids = {
            "user": pd.Categorical.from_codes(self.sources, users.index),
            "item": pd.Categorical.from_codes(self.targets, items.index),
        }
        return pd.concat([pd.DataFrame(ids), self.data], axis=1)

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
            pd.concat([self.data, other.data], ignore_index=True),
        )

    def pairs_with(self, other: Edges) -> Edges:
        """The pairs of either, without data."""
        matrix = self.matrix.maximum(other.matrix) if len(other) else self.matrix
        return Edges(matrix, pd.DataFrame(index=pd.RangeIndex(matrix.nnz)))

    def changed(self, signs: Mapping[tuple[int, int], int]) -> Edges:
        """A copy with the pairs of sign -1 removed and those of sign +1 added."""
        keep = np.ones(len(self), dtype=bool)
        for (source, target), sign in signs.items():
            if sign < 0:
                keep[self.matrix.indptr[source] + np.searchsorted(self.of(source), target)] = False
        added = np.array([pair for pair, sign in signs.items() if sign > 0], dtype=np.int64)
        sources, targets = added.reshape(-1, 2).T
        return self.select(keep).union(Edges.build(sources, targets, self.matrix.shape))
