"""The vectors that enter the convolution: an id vector plus a normalised sum of attributes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.arrays import Floats, Ints, column_sizes
from kgcausal.graph import KnowledgeGraph
from kgcausal.graph.placebo import idle_attributes
from kgcausal.models.lightgcn.settings import LightGCNSettings
from kgcausal.models.sparse import SparseOperator

Array = TypeVar("Array", Tensor, np.ndarray)

_FREQUENCY_POWER = 0.3  # common attributes speak louder than those that are almost an id
_IDLE_SCALE = 0.1  # at full strength, training would use idle attributes to memorise items


def pooled(total: Array, count: Array) -> Array:
    """The normalised sum of `count` attribute vectors."""
    return total / count.clip(min=1) ** 0.5


@dataclass(frozen=True)
class Vocabulary:
    """The attributes that the model reads, fixed by training. Others are not even counted."""

    attributes: Ints
    scales: Floats  # zero where an attribute only passes on the facts about its value
    user_attributes: Ints

    @classmethod
    def of(cls, graph: KnowledgeGraph, settings: LightGCNSettings) -> Vocabulary:
        value_of, facts = graph.attributes.value_of, graph.facts.matrix
        holders = frontier = column_sizes(graph.item_attributes.matrix).astype(np.float64)
        for _ in range(settings.hops - 1):
            frontier = np.bincount(value_of, frontier, facts.shape[0]) @ facts
            holders = holders + frontier
        holders = holders.clip(max=len(graph.items))
        # An attribute of one item would be that item's id under another name.
        read = shared = (holders >= 2) & (not settings.plain)
        for _ in range(settings.hops - 1):
            read = read | ((facts @ read.astype(np.float64))[value_of] * holders > 0)
        typical = max(holders[shared].sum() / max(shared.sum(), 1), 1)
        scales: Floats = np.where(shared, (holders / typical) ** _FREQUENCY_POWER, 0.0)
        if read.any():
            scales[idle_attributes(graph)] *= _IDLE_SCALE
        of_users = np.zeros(len(graph.user_vocabulary), dtype=bool)
        for column in settings.user_attributes:
            of_users[graph.user_vocabulary.of_relation(column)] = True
        return cls(np.flatnonzero(read), scales[read], np.flatnonzero(of_users))


class Inputs:
    """Turns weights into the input vectors of one graph's users and items."""

    def __init__(
        self, graph: KnowledgeGraph, settings: LightGCNSettings, weights: Mapping[str, Tensor]
    ) -> None:
        self._graph, self._settings = graph, settings
        self._like = weights["item_ids"].detach()
        self.read = weights["read_attributes"].cpu().numpy()
        self.read_of_users = weights["read_user_attributes"].cpu().numpy()
        self.item_attributes = self._operator(graph.item_attributes.matrix, self.read)
        self.user_attributes = self._operator(graph.user_attributes.matrix, self.read_of_users)
        self._facts = self.facts_operator(graph.facts.matrix)

    def _operator(self, matrix: csr_array, columns: Ints) -> SparseOperator:
        return SparseOperator(matrix[:, columns], self._like)

    def facts_operator(self, facts: csr_array) -> SparseOperator:
        """From each attribute to the facts about its value."""
        return self._operator(facts[self._graph.attributes.value_of[self.read]], self.read)

    def attributes(self, own: Tensor, facts: SparseOperator | None = None) -> Tensor:
        """Each attribute's own vector, plus the facts about its value, up to `hops` deep."""
        facts, vectors = facts or self._facts, own
        for _ in range(self._settings.hops - 1 if facts.matrix.nnz else 0):
            vectors = own + pooled(facts @ vectors, facts.degrees)
        return vectors

    def items(self, weights: Mapping[str, Tensor]) -> Tensor:
        vectors = self.attributes(weights["attributes"])
        gates = weights.get("item_attributes_gates")
        return weights["item_ids"] + _pool(self.item_attributes, vectors, gates)

    def users(self, weights: Mapping[str, Tensor]) -> Tensor | None:
        """None by default: a vector of the user's own would remember a deleted history."""
        if self._settings.plain:
            return weights["user_ids"]
        if not self._settings.user_attributes:
            return None
        gates = weights.get("user_attributes_gates")
        return _pool(self.user_attributes, weights["user_attributes"], gates)


def _pool(edges: SparseOperator, vectors: Tensor, gates: Tensor | None) -> Tensor:
    """Gates of one change nothing; they are there to take the gradient of deleting an attribute."""
    if gates is None:
        return pooled(edges @ vectors, edges.degrees)
    return pooled(edges @ (gates * vectors), edges @ gates)
