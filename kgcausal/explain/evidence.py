"""What the graph itself says: who holds an attribute, and how far a history backs it."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from kgcausal.arrays import Bools, Floats, Ints, column_sizes, entries_of, row_of
from kgcausal.graph import Layer
from kgcausal.graph.placebo import NO_FILE
from kgcausal.models import Recommender

Chain = tuple[int, ...]  # attributes on the way from an item: its own, then facts


class Catalogue:
    def __init__(self, model: Recommender) -> None:
        self.graph = graph = model.graph
        self.popularity = column_sizes(graph.train.matrix)
        self.frequency = column_sizes(graph.item_attributes.matrix)
        holders = graph.item_attributes.reverse.tocoo()
        order = np.lexsort((-self.popularity[holders.col], holders.row))
        starts = graph.item_attributes.reverse.indptr
        # Each attribute's items, the most popular first.
        self.holders = csr_array((holders.data, holders.col[order], starts), shape=holders.shape)
        # The chance that an interaction is with an item that has the attribute.
        self.base_rates = self.holders @ self.popularity / max(len(graph.train), 1)

    def held(self, attributes: Ints) -> Ints:
        """How many of these attributes each item has."""
        items = self.holders.indices[entries_of(self.holders, attributes)[1]]
        return np.bincount(items, minlength=len(self.popularity))

    def files_of(self, attribute: int, item: int | None = None) -> set[str]:
        """The files that give the attribute to this item, or to any."""
        edges = self.graph.item_attributes
        items = row_of(self.holders, attribute) if item is None else np.array([item])
        entries = entries_of(edges.matrix, items)[1]
        return {self._files[entry] for entry in entries[edges.targets[entries] == attribute]}

    @cached_property
    def _files(self) -> np.ndarray:
        return self.graph.item_attributes.data["file"].astype("str").fillna(NO_FILE).to_numpy()

    def support(self, attributes: Ints, counts: Ints, lengths: Ints | int) -> Floats:
        """By how many standard deviations a history has more of an attribute than most do.

        It is low for an attribute that nearly every item has, and for one that hardly any has.
        """
        rates = self.base_rates[attributes]
        expected = lengths * rates
        return (counts - expected) / np.sqrt(expected * (1 - rates) + 1)

    def reach(self, item: int, hops: int) -> dict[tuple[Layer, int, int], Chain]:
        """The attribute and fact edges within `hops` of an item, each with its shortest chain."""
        graph = self.graph
        own = graph.item_attributes.of(item).tolist()
        edges: dict[tuple[Layer, int, int], Chain] = {
            (Layer.ITEM_ATTRIBUTES, item, attribute): (attribute,) for attribute in own
        }
        for length in range(1, hops):
            for chain in [chain for chain in edges.values() if len(chain) == length]:
                head = int(graph.attributes.value_of[chain[-1]])
                for attribute in graph.facts.of(head).tolist():
                    edges.setdefault((Layer.FACTS, head, attribute), (*chain, attribute))
        return edges


class Taste:
    """One user's history, seen as attributes within `hops` of its items."""

    def __init__(self, catalogue: Catalogue, user: int, hops: int) -> None:
        graph = catalogue.graph
        self._catalogue = catalogue
        self.history = graph.train.of(user)
        self._watched: Bools = np.zeros(len(graph.items), dtype=bool)
        self._watched[self.history] = True
        edges = graph.item_attributes
        held = edges.targets[entries_of(edges.matrix, self.history)[1]]
        self.counts = np.bincount(held, minlength=len(graph.attributes))
        self._distant: dict[int, dict[int, Chain]] = {}
        for item in self.history.tolist() if hops > 1 else ():
            for chain in catalogue.reach(item, hops).values():
                if (item, chain[-1]) not in edges:
                    self._distant.setdefault(chain[-1], {}).setdefault(item, chain)
        for attribute, chains in self._distant.items():
            self.counts[attribute] += len(chains)

    def support(self, attributes: Ints) -> Floats:
        return self._catalogue.support(attributes, self.counts[attributes], len(self.history))

    def witnesses(self, attribute: int, most: int) -> dict[int, Chain]:
        """History items that have the attribute, the best known first, with their chains."""
        holders = row_of(self._catalogue.holders, attribute)
        near = dict.fromkeys(holders[self._watched[holders]][:most].tolist(), (attribute,))
        return near | dict(list(self._distant.get(attribute, {}).items())[: most - len(near)])
