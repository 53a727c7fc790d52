"""What the graph itself says: who holds an attribute, and how far a history backs it."""

from __future__ import annotations

from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.base.arrays import Bools, Ints, column_sizes, entries_of, row_of
from kgcausal.graph import EdgeType
from kgcausal.graph.placebo import NO_FILE
from kgcausal.models import Recommender
from kgcausal.models.sparse import SparseOperator
from kgcausal.whatif.ragged import Rows, sent

PATHS_PER_EDIT = 3
Array = TypeVar("Array", Tensor, np.ndarray)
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
        self.base_rates = np.append(self.holders @ self.popularity / max(len(graph.train), 1), 0)
        # As in all of these tables, the last entry is for NONE.
        relation_of, count = graph.attributes.relation_of, len(graph.attributes.relations)
        self.device = model.device
        self.relations = sent(np.append(relation_of, count), model.device)
        self.relation_starts = relation_of.searchsorted(np.arange(count + 1)).tolist()
        self.to_attributes = SparseOperator(graph.item_attributes.matrix, self.relations.double())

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

    @cached_property
    def rates_sent(self) -> Tensor:
        return sent(self.base_rates, self.device)

    @cached_property
    def log_frequencies(self) -> Tensor:
        return sent(np.log1p(np.append(self.frequency, 0)), self.device)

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


class Tastes:
    """Some users' histories, seen as the attributes within `hops` of their items."""

    def __init__(self, catalogue: Catalogue, users: Ints, hops: int) -> None:
        self._catalogue, self._users, graph = catalogue, users, catalogue.graph
        (rows, entries), held = entries_of(graph.train.matrix, users), graph.item_attributes
        items, width = graph.train.targets[entries], len(graph.attributes) + 1
        self.lengths = np.bincount(rows, minlength=len(users)).astype(np.float64)
        self._watched: Bools = np.zeros((len(users), len(graph.items)), dtype=bool)
        self._watched[rows, items] = True
        owners, entries = entries_of(held.matrix, items)
        cells = (rows * width)[owners] + held.targets[entries]
        # How many of each history's items have each attribute; last, NONE.
        self.counts = np.bincount(cells, minlength=len(users) * width).reshape(-1, width)
        self._distant: dict[tuple[int, int], dict[int, Chain]] = {}
        for row, item in zip(rows.tolist(), items.tolist(), strict=True) if hops > 1 else ():
            for chain in catalogue.reach(item, hops).values():
                if (item, chain[-1]) not in held:
                    self._distant.setdefault((row, chain[-1]), {}).setdefault(item, chain)
        for cell, chains in self._distant.items():
            self.counts[cell] += len(chains)

    @cached_property
    def sent(self) -> tuple[Tensor, Tensor]:
        """The counts and the lengths, on the device."""
        return sent(self.counts, self._catalogue.device), sent(self.lengths, self._catalogue.device)

    def support(self, rows: Any, attributes: Array) -> Array:
        """By how many standard deviations a history has more of an attribute than most do.

        It is low for an attribute that nearly every item has, and for one that hardly any has.
        """
        catalogue = self._catalogue
        here = self.counts, self.lengths, catalogue.base_rates
        parts: Any = (*self.sent, catalogue.rates_sent) if isinstance(attributes, Tensor) else here
        counts, lengths, rates = parts[0][rows, attributes], parts[1][rows], parts[2][attributes]
        expected = lengths * rates
        return (counts - expected) / (expected * (1 - rates) + 1) ** 0.5

    def witnesses(self, row: int, attribute: int) -> dict[int, Chain]:
        """History items that have the attribute, the best known first, with their chains."""
        holders = row_of(self._catalogue.holders, attribute)
        near = holders[self._watched[row][holders]][:PATHS_PER_EDIT].tolist()
        distant = list(self._distant.get((row, attribute), {}).items())
        return dict.fromkeys(near, (attribute,)) | dict(distant[: PATHS_PER_EDIT - len(near)])

    def paths(
        self, row: int, witnesses: dict[int, Chain], ours: Chain, item: int
    ) -> list[dict[str, Any]]:
        """From the user, through each witness and the last attribute of a chain, to the item."""
        graph, paths = self._catalogue.graph, []
        relation, value = graph.attributes[ours[-1]]
        for witness, theirs in witnesses.items():
            ends = {"user": graph.users[self._users[row]], "history_item": graph.items[witness]}
            path: dict[str, Any] = ends | {
                "relation": relation,
                "value": value,
                "item": graph.items[item],
            }
            for name, chain in (("history_via", theirs), ("item_via", ours)):
                if len(chain) > 1:
                    path[name] = [list(graph.attributes[attribute]) for attribute in chain[:-1]]
            paths.append(path)
        return paths
