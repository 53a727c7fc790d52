"""What the graph itself says of items: which attributes they have or lead to, and how common."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.base.arrays import Floats, Ints, column_sizes, entries_of, row_of
from kgcausal.graph import EdgeType
from kgcausal.graph.placebo import NO_FILE
from kgcausal.models import Recommender
from kgcausal.models.sparse import SparseOperator
from kgcausal.whatif.ragged import Rows, sent

Chain = tuple[int, ...]  # attributes on the way from an item: its own, then facts


class Reach(NamedTuple):
    """The attributes within so many hops of each item."""

    matrix: csr_array
    holders: csr_array  # each attribute's items, the most popular first
    base_rates: Floats  # the share of all rows whose item has it; last, NONE


class Catalogue:
    def __init__(self, model: Recommender) -> None:
        self.graph = graph = model.graph
        self.popularity = column_sizes(graph.train.matrix)
        self.frequency = column_sizes(graph.item_attributes.matrix)
        self._reaches: dict[int, Reach] = {}
        self.holders = self.within(1).holders
        # As in all of these tables, the last entry is for NONE.
        relation_of, count = graph.attributes.relation_of, len(graph.attributes.relations)
        self.device = model.device
        self.relations = sent(np.append(relation_of, count), model.device)
        self.relation_starts = relation_of.searchsorted(np.arange(count + 1)).tolist()
        self.to_attributes = SparseOperator(graph.item_attributes.matrix, self.relations.double())

    def within(self, hops: int) -> Reach:
        if hops not in self._reaches:
            graph = self.graph
            matrix = graph.item_attributes.matrix
            if hops > 1:
                further = (
                    self.within(hops - 1).matrix @ graph.facts.matrix[graph.attributes.value_of]
                )
                matrix = ((matrix + further) > 0).astype(np.float32).sorted_indices()
            pairs = (by_attribute := matrix.T.tocsr()).tocoo()
            order = np.lexsort((-self.popularity[pairs.col], pairs.row))
            holders = csr_array((pairs.data, pairs.col[order], by_attribute.indptr), pairs.shape)
            rates = np.append(holders @ self.popularity / max(len(graph.train), 1), 0)
            self._reaches[hops] = Reach(matrix, holders, rates)
        return self._reaches[hops]

    def chain(self, item: int, attribute: int, hops: int) -> Chain:
        """The shortest from an item to an attribute within its reach."""
        if hops == 1:
            return (attribute,)
        return next(chain for chain in self.reach(item, hops).values() if chain[-1] == attribute)

    def held(self, attributes: Ints) -> Ints:
        """How many of these attributes each item has."""
        items = self.holders.indices[entries_of(self.holders, attributes)[1]]
        return np.bincount(items, minlength=len(self.popularity))

    def likeness(self, item: int) -> Floats:
        """Of every item to this one: the attributes that they share, weighted by rarity."""
        own = self.graph.item_attributes.of(item)
        owners, entries = entries_of(self.holders, own)
        rarity = np.log(len(self.popularity) / self.frequency[own])
        sums = np.bincount(self.holders.indices[entries], rarity[owners], len(self.popularity))
        return sums.astype(np.float64, copy=False)

    def files_of(self, attribute: int, item: int | None = None) -> set[str]:
        """The files that give the attribute to this item, or to any."""
        edges = self.graph.item_attributes
        items = row_of(self.holders, attribute) if item is None else np.array([item])
        entries = entries_of(edges.matrix, items)[1]
        return {self._files[entry] for entry in entries[edges.targets[entries] == attribute]}

    @cached_property
    def _files(self) -> np.ndarray:
        return self.graph.item_attributes.data["file"].astype("str").fillna(NO_FILE).to_numpy()

    @cached_property
    def log_frequencies(self) -> Tensor:
        return sent(np.log1p(np.append(self.frequency, 0)), self.device)

    @cached_property
    def log_popularity(self) -> Tensor:
        return sent(np.log1p(self.popularity), self.device)

    @cached_property
    def holders_sent(self) -> Rows:
        return Rows(self.holders, self.device)

    @cached_property
    def attributes(self) -> Rows:
        return Rows(self.graph.item_attributes.matrix, self.device)

    def reach(self, item: int, hops: int) -> dict[tuple[int, int, int], Chain]:
        """The attribute and fact edges within `hops` of an item, each with its shortest chain."""
        graph = self.graph
        own = graph.item_attributes.of(item).tolist()
        edges: dict[tuple[int, int, int], Chain] = {
            (EdgeType.ITEM_ATTRIBUTES, item, attribute): (attribute,) for attribute in own
        }
        for length in range(1, hops):
            for chain in [chain for chain in edges.values() if len(chain) == length]:
                head = int(graph.attributes.value_of[chain[-1]])
                for attribute in graph.facts.of(head).tolist():
                    edges.setdefault((EdgeType.FACTS, head, attribute), (*chain, attribute))
        return edges
