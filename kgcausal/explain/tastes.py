"""Some users' histories, seen as the attributes within `hops` of their items."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kgcausal.base.arrays import Bools, Ints, entries_of, ranges, row_of
from kgcausal.explain.catalogue import Catalogue, Chain
from kgcausal.graph.changes import NONE
from kgcausal.whatif.ragged import sent

PATHS_PER_EDIT = 3
COMMON, _CLEARLY_MORE = 1 / 3, 2.0  # a share of all rows; standard deviations


class Tastes:
    """A history is a `row`, and its items have `places`, from 0 for the latest."""

    def __init__(self, catalogue: Catalogue, users: Ints, hops: int) -> None:
        self._catalogue, self.users, self.hops, graph = catalogue, users, hops, catalogue.graph
        self._reach, self._width = catalogue.within(hops), len(graph.attributes) + 1
        self._rows, entries = entries_of(graph.train.matrix, users)
        self._items = graph.train.targets[entries]
        self.lengths = np.bincount(self._rows, minlength=len(users))
        self._watched: Bools = np.zeros((len(users), len(graph.items)), dtype=bool)
        self._watched[self._rows, self._items] = True
        self._holders, entries = entries_of(self._reach.matrix, self._items)
        self._cells = (self._rows * self._width)[self._holders] + self._reach.matrix.indices[
            entries
        ]
        # How many of each history's items have each attribute; last, NONE.
        counts = np.bincount(self._cells, minlength=len(users) * self._width)
        self.counts = counts.reshape(-1, self._width)

    @cached_property
    def sent(self) -> tuple[Tensor, ...]:
        """The counts, the lengths and the base rates, on the device."""
        parts = self.counts, self.lengths.astype(np.float64), self._reach.base_rates
        return tuple(sent(part, self._catalogue.device) for part in parts)

    @cached_property
    def _places(self) -> Ints:
        log = self._catalogue.graph.train.log
        rows, entries = log.rows_of(self.users)
        latest = np.zeros(self._watched.size, np.int32)
        np.maximum.at(latest, rows * log.width + log.targets[entries], entries.astype(np.int32))
        order = np.lexsort((-latest[self._rows * log.width + self._items], self._rows))
        places = np.empty_like(order)
        places[order] = ranges(np.zeros_like(self.lengths), self.lengths)[1]
        return places

    @cached_property
    def items(self) -> Ints:
        """[row, place], and then NONE."""
        items = np.full((len(self.users), self.lengths.max(initial=0) + 1), NONE)
        items[self._rows, self._places] = self._items
        return items

    @cached_property
    def items_sent(self) -> Tensor:
        return sent(self.items, self._catalogue.device)

    @cached_property
    def _by_cell(self) -> Ints:
        return np.sort(self._cells * self.items.shape[1] + self._places[self._holders])

    def places_with(self, rows: Ints, attributes: Ints) -> tuple[Ints, Ints]:
        """Where each of these histories has its attribute: the pair's number, and the place."""
        span = self.items.shape[1]
        starts = self._by_cell.searchsorted((rows * self._width + attributes % self._width) * span)
        pairs, entries = ranges(starts, self.counts[rows, attributes])
        return pairs, self._by_cell[entries] % span

    def holding(self, rows: Ints, attributes: Ints) -> Tensor:
        """For attributes [case, option]: whether the item at [case, option, place] has it."""
        pairs, places = self.places_with(rows.repeat(attributes.shape[1]), attributes.ravel())
        shape, device = (*attributes.shape, self.items.shape[1]), self._catalogue.device
        holds = torch.zeros(shape, dtype=torch.bool, device=device)
        holds.view(-1)[sent(pairs * shape[2] + places, device)] = True
        return holds

    def support[Array: (Tensor, np.ndarray)](self, rows: Any, attributes: Array) -> Array:
        """By how many standard deviations a history has more of an attribute than most do.

        It is low for an attribute that nearly every item has, and for one that hardly any has.
        """
        here = self.counts, self.lengths, self._reach.base_rates
        parts: Any = self.sent if isinstance(attributes, Tensor) else here
        counts, lengths, rates = parts[0][rows, attributes], parts[1][rows], parts[2][attributes]
        expected = lengths * rates
        return (counts - expected) / (expected * (1 - rates) + 1) ** 0.5

    @property
    def common(self) -> Ints:
        """The only attributes that can be commonplace."""
        return np.flatnonzero(self._reach.base_rates >= COMMON)

    def is_commonplace(self, rows: Any, attributes: Any) -> Bools:
        """Whether a third of all rows have it, and this history has not clearly more of it."""
        rates = self._reach.base_rates[attributes]
        expected = self.lengths[rows] * rates
        excess = self.counts[rows, attributes] - expected
        clearly = _CLEARLY_MORE * np.sqrt(expected * (1 - rates).clip(min=0))
        return (rates >= COMMON) & ((excess < clearly) | (excess <= 1e-9))

    def having(self, row: int, attribute: int) -> Ints:
        """The history's items that have the attribute, the best known first."""
        holders = row_of(self._reach.holders, attribute)
        return holders[self._watched[row][holders]]

    def witnesses(self, row: int, attribute: int) -> dict[int, Chain]:
        """The first few of them, with their chains."""
        items = self.having(row, attribute)[:PATHS_PER_EDIT].tolist()
        return {item: self._catalogue.chain(item, attribute, self.hops) for item in items}

    def paths(
        self, row: int, witnesses: dict[int, Chain], ours: Chain, item: int
    ) -> list[dict[str, Any]]:
        """From the user, through each witness and the last attribute of a chain, to the item."""
        graph, paths = self._catalogue.graph, []
        (relation, value), user = graph.attributes[ours[-1]], graph.users[self.users[row]]
        rest = {"relation": relation, "value": value, "item": graph.items[item]}
        for witness, theirs in witnesses.items():
            path: dict[str, Any] = {"user": user, "history_item": graph.items[witness], **rest}
            for name, chain in (("history_via", theirs), ("item_via", ours)):
                if len(chain) > 1:
                    path[name] = [list(graph.attributes[attribute]) for attribute in chain[:-1]]
            paths.append(path)
        return paths
