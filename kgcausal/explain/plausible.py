"""An attribute is plausible for an item if the items most like it have it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kgcausal.base.arrays import Bools, Ints, column_sizes
from kgcausal.graph import KnowledgeGraph
from kgcausal.models import Recommender
from kgcausal.models.ranking import EMPTY
from kgcausal.models.similar import Similarity

_MOST_SIMILAR, _OF_CATALOGUE = 20, 5  # and no more than one in so many of all items
_SHARE, _CLEARLY_MORE = 0.3, 2.0  # of the similar items; standard deviations
_NEARLY_ALL = 0.98


def similar_to(model: Recommender, item: int) -> Ints:
    count = max(min(_MOST_SIMILAR, len(model.graph.items) // _OF_CATALOGUE), 1)
    (nearest,) = model.cached(Similarity).nearest(np.array([item]), count).items
    return nearest[nearest != EMPTY]


def typical_of(graph: KnowledgeGraph, items: Ints) -> Ints:
    """For each attribute that these items have clearly more often than most, how many do; or 0."""
    held = graph.item_attributes.matrix
    counts, rates = column_sizes(held[items]), column_sizes(held) / len(graph.items)
    expected = len(items) * rates
    # With few items no count is clear, and then all of them must have it.
    clear = np.minimum(expected + _CLEARLY_MORE * np.sqrt(expected * (1 - rates)), len(items))
    return counts * ((counts >= _SHARE * len(items)) & (counts >= clear))


class Plausible(NamedTuple):
    """Attributes that the item lacks, those that most similar items have first."""

    attributes: Ints
    holders: Ints  # how many of the similar items have each
    similar: Ints
    rivals: Ints  # the item's own value that each would have to replace, or EMPTY

    @classmethod
    def of(cls, model: Recommender, item: int) -> Plausible:
        graph, similar = model.graph, similar_to(model, item)
        counts, own = typical_of(graph, similar), graph.item_attributes.of(item)
        found = np.setdiff1d(np.flatnonzero(counts), own)
        found = found[np.argsort(-counts[found], kind="stable")]
        relations = graph.attributes.relation_of
        values = np.full(len(graph.attributes.relations), EMPTY)
        values[relations[own]] = own
        values[~model.cached(_has_one_value)] = EMPTY
        return cls(found, counts[found], similar, values[relations[found]])

    @property
    def additions(self) -> Ints:
        return self.attributes[self.rivals == EMPTY]


def _has_one_value(model: Recommender) -> Bools:
    """For each relation: whether items have just one value of it, as of a decade."""
    graph = model.graph
    held, count = graph.item_attributes, len(graph.attributes.relations)
    relations = graph.attributes.relation_of[held.targets]
    cells, sizes = np.unique(held.sources.astype(np.int64) * count + relations, return_counts=True)
    single = np.bincount(cells[sizes == 1] % count, minlength=count)
    return single >= _NEARLY_ALL * np.bincount(cells % count, minlength=count)
