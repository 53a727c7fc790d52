"""The `swap` space, and how a walk item -> attribute -> item becomes a set of replacements."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from kgcausal.arrays import Bools, Floats, Ints, entries_of, ranges, row_of
from kgcausal.explain.case import Case
from kgcausal.explain.spaces import Space
from kgcausal.explain.wording import relation_limits
from kgcausal.graph import Layer
from kgcausal.graph.changes import NEW, NONE, OLD, make_changes

SECOND_HOPS = 96  # a walk goes on to one of this many of an attribute's most popular items
_DEPTH = 3  # a walk's edits come from its first `_DEPTH * max_edits` attributes
_OVERDRAW = 4  # enumeration may make this many times the limit, before it drops invalid sets


class SwapSpace(Space):
    """Replace attributes, within their relations, by values of one item that a path reaches."""

    kind = "swap"
    layer = Layer.ITEM_ATTRIBUTES
    names_relations = True

    def __init__(self, case: Case) -> None:
        self.case, self.probe = case, case.probe(self.layer)
        self._catalogue = case.inquiry.catalogue
        self._relation_of = case.graph.attributes.relation_of
        self._own = case.graph.item_attributes.of(case.item)
        self.attributes = self._own[case.inquiry.costs[self._own] < np.inf]
        self.max_size = min(len(self.attributes), case.question.max_edits)
        self.least_cost = float(case.inquiry.costs[self.attributes].min(initial=np.inf))
        self._is_new: Bools = np.ones(len(self._relation_of), dtype=bool)
        self._is_new[self._own] = False

    def scope(self) -> str:
        edits = "swaps of its attributes for those of one item with which it shares an attribute"
        return edits + relation_limits(self.case.question)

    def support(self, batch: Ints) -> Floats:
        taste = self.case.taste
        return (taste.support(batch[..., OLD]) - taste.support(batch[..., NEW])).sum(axis=-1)

    @cached_property
    def _shared(self) -> Ints:
        """How many attributes each other item shares with this one: a path needs one."""
        shared = self._catalogue.held(self._own)
        shared[self.case.item] = 0
        return shared

    @cached_property
    def _slots(self) -> Ints:
        """For each relation, how many attributes there are to replace."""
        relations = self._relation_of[self.attributes]
        return np.bincount(relations, minlength=len(self.case.graph.attributes.relations))

    def _single_swaps(self, values: Ints) -> Iterator[Ints]:
        for relation in np.flatnonzero(self._slots):
            olds = self.attributes[self._relation_of[self.attributes] == relation]
            news = values[self._relation_of[values] == relation]
            rows, columns = np.nonzero(self.probe.suspect_swaps(olds, news))
            yield make_changes(self.layer, self.case.item, olds[rows], news[columns])

    def _pairs(self, values: Ints) -> tuple[Ints, Ints]:
        """Each way to put one of the values in: its place in `values`, and what it replaces."""
        counts, wanted = self._slots, self._relation_of[values]
        places, olds = ranges(
            (counts.cumsum() - counts)[wanted], counts[wanted] * self._is_new[values]
        )
        return places, self.attributes[olds]

    def sets(self, size: int, limit: int) -> Ints | None:
        matrix, item = self.case.graph.item_attributes.matrix, self.case.item
        if size == 1:
            values = np.flatnonzero(self._catalogue.holders @ self._shared)
            changes = np.concatenate(list(self._single_swaps(values[self._is_new[values]])))
            return changes[:, None] if len(changes) <= limit else None
        replaceable = self._slots[self._relation_of] * self._is_new
        if np.square((matrix @ replaceable)[self._shared > 0]).sum() > 2 * _OVERDRAW * max(
            limit, 1
        ):
            return None
        owners, entries = entries_of(matrix, np.flatnonzero(self._shared))
        places, olds = self._pairs(matrix.indices[entries])
        owners, news = owners[places], matrix.indices[entries[places]]
        ends = np.bincount(owners).cumsum()[owners]
        # How olds and news are paired changes no score, so both are taken in rising order.
        chosen = np.arange(len(owners))[:, None]
        for _ in range(size - 1):
            last = chosen[:, -1]
            if (ends[last] - last - 1).sum() > _OVERDRAW * limit:
                return None
            parents, picks = ranges(last + 1, ends[last] - last - 1)
            rising = (olds[picks] > olds[last[parents]]) & (news[picks] > news[last[parents]])
            chosen = np.column_stack([chosen[parents[rising]], picks[rising]])
        batch = np.unique(make_changes(self.layer, item, olds[chosen], news[chosen]), axis=0)
        return batch if len(batch) <= limit else None

    @cached_property
    def second_hops(self) -> Ints:
        """For each attribute, the items that a walk through it may reach, then NONE."""
        hops = np.full((len(self.attributes), SECOND_HOPS), NONE)
        for row, attribute in zip(hops, self.attributes.tolist(), strict=True):
            others = row_of(self._catalogue.holders, attribute)[: SECOND_HOPS + 1]
            others = others[others != self.case.item][:SECOND_HOPS]
            row[: len(others)] = others
        return hops

    def _offers(self, hops: Ints) -> tuple[Ints, Ints, Ints, Ints]:
        """The values that these items have and ours lacks, in cells by item and relation.

        In a cell, the value that the user should like least comes first.
        Returns the values, each second hop's first cell, each attribute's offset from that cell,
        and the cells' sizes.
        """
        items, rows = np.unique(hops, return_inverse=True)
        relations, columns = np.unique(self._relation_of[self.attributes], return_inverse=True)
        matrix = self.case.graph.item_attributes.matrix
        owners, entries = entries_of(matrix, items.clip(min=0))
        values = matrix.indices[entries]
        wanted = np.searchsorted(relations, self._relation_of[values]).clip(max=len(relations) - 1)
        keep = self._is_new[values] & (relations[wanted] == self._relation_of[values])
        keep &= items[owners] != NONE
        cells = (owners * len(relations) + wanted)[keep]
        counts = np.bincount(cells, minlength=len(items) * len(relations))
        distinct, places = np.unique(values[keep], return_inverse=True)
        order = np.lexsort((self.case.effects.of_attributes(distinct)[places], cells))
        return values[keep][order], rows * len(relations), columns, counts

    def edits_of(self, orders: Ints) -> Ints:
        """The replacements of each walk, as an array [order, second hop, change, 4].

        A row of `orders` ranks the places in `attributes`, and its first is the first hop. The
        walk replaces them in that order, as far as the item it reaches has values to put in.
        """
        values, rows, columns, counts = self._offers(self.second_hops[orders[:, 0]])
        orders = orders[:, : _DEPTH * self.max_size]
        relations = columns[orders]
        earlier = np.tril(relations[:, :, None] == relations[:, None, :], -1).sum(axis=2)[:, None]
        cells = rows[:, :, None] + relations[:, None, :]
        possible = earlier < counts[cells]
        slots = possible.cumsum(axis=2) - 1
        order, hop, step = np.nonzero(possible & (slots < self.max_size))
        news = values[(counts.cumsum() - counts)[cells[order, hop, step]] + earlier[order, 0, step]]
        batch = np.full((*cells.shape[:2], self.max_size, 4), NONE, dtype=np.int32)
        olds = self.attributes[orders[order, step]]
        batch[order, hop, slots[order, hop, step]] = make_changes(
            self.layer, self.case.item, olds, news
        )
        return batch

    def overlap(self, items: Ints) -> Floats:
        """The share of this item's attributes that each of the others has."""
        return self._shared[items] / max(len(self._own), 1)

    def counterfactual(self, changes: Ints) -> tuple[int, int]:
        """An item that has all the new values, and the attribute through which it is reached.

        Items without the replaced values come first, then those most like this one.
        """
        held = self._catalogue.held
        items = np.flatnonzero((held(changes[:, NEW]) == len(changes)) & (self._shared > 0))
        keys = (-self._catalogue.popularity, -self._shared, held(changes[:, OLD]))
        item = int(items[np.lexsort([key[items] for key in keys])[0]])
        shared = np.intersect1d(self._own, self.case.graph.item_attributes.of(item))
        return item, int(shared[self._catalogue.frequency[shared].argmin()])
