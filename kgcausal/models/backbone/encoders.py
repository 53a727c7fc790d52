"""Which attributes a model reads, and how their vectors are pooled."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn.functional import pad

from kgcausal.base.arrays import Floats, column_sizes
from kgcausal.graph import KnowledgeGraph
from kgcausal.graph.placebo import idle_attributes
from kgcausal.models.network import Weights
from kgcausal.models.parameters import Draws
from kgcausal.models.sparse import SparseOperator

HOPS = 3
_IDLE_SCALE = 0.1  # at full strength, training would use idle attributes to memorise items
_INITIAL_POPULARITY = 0.3


def pooled(total: Tensor, count: Tensor) -> Tensor:
    """The normalised sum of `count` attribute vectors."""
    # Not `clip`, whose gradient at a count of exactly 1 depends on the version of torch.
    return total * count.where(count >= 1, 1).rsqrt()


def counted(vectors: Tensor) -> Tensor:
    """With a last column of ones, so that a sum of rows also says how many they are."""
    return pad(vectors, (0, 1), value=1)


def vocabulary(
    graph: KnowledgeGraph, hops: int, user_columns: Sequence[str] = ()
) -> dict[str, Any]:
    """The attributes that are read, within `hops` of an item. Others are not even counted.

    A scale is zero where an attribute only passes on the facts about its value.
    """
    value_of, facts = graph.attributes.value_of, graph.facts.matrix
    holders = frontier = column_sizes(graph.item_attributes.matrix).astype(np.float64)
    for _ in range(hops - 1):
        frontier = np.bincount(value_of, frontier, facts.shape[0]) @ facts
        holders = holders + frontier
    # An attribute of one item would be that item's id under another name.
    read = shared = (holders >= 2) & (hops > 0)
    for _ in range(hops - 1):
        read = read | ((facts @ read.astype(np.float64))[value_of] * holders > 0)
    scales: Floats = shared.astype(np.float64)
    if read.any():
        scales[idle_attributes(graph)] *= _IDLE_SCALE
    cells = graph.user_vocabulary
    of_users = np.isin(cells.relation_of, cells.relations.positions(user_columns))
    return {
        "read_attributes": np.flatnonzero(read),
        "read_user_attributes": np.flatnonzero(of_users),
        "scales": scales[read, None],
    }


def item_weights(
    graph: KnowledgeGraph, dim: int, draw: Draws, hops: int = HOPS, user_columns: Sequence[str] = ()
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The learned and the fixed weights that items start from."""
    fixed = vocabulary(graph, hops, user_columns)
    learned = {
        "item_ids": draw(len(graph.items), dim),
        "attributes": draw(len(fixed["read_attributes"]), dim),
        "popularity": _INITIAL_POPULARITY,
    }
    return learned, fixed | {"log_counts": np.log1p(column_sizes(graph.train.matrix))}


class AttributeEncoder:
    """One graph's edges to the attributes that are read."""

    def __init__(self, graph: KnowledgeGraph, weights: Weights, hops: int = HOPS) -> None:
        self.read, like = weights["read_attributes"].cpu().numpy(), weights["item_ids"]
        self.of_items = SparseOperator(graph.item_attributes.matrix[:, self.read], like)
        self._hops, self._facts = hops, None
        if len(graph.facts):
            facts = graph.facts.matrix[graph.attributes.value_of[self.read]]
            self._facts = SparseOperator(facts[:, self.read], like)

    def __call__(self, own: Tensor) -> Tensor:
        """Each attribute's own vector, plus the facts about its value, up to `hops` deep."""
        vectors = own
        for _ in range(self._hops - 1):
            if self._facts is not None:
                vectors = own + pooled(self._facts @ vectors, self._facts.degrees)
        return vectors
