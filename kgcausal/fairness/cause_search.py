"""Grow a set of attributes whose removal cuts a disparity. Guides propose; exact lists decide."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import stats

from kgcausal.base.arrays import Bools, Floats, Ints, column_sizes, row_sizes
from kgcausal.fairness.cause_features import DEPTH, ListFeatures
from kgcausal.fairness.disparities import Disparity
from kgcausal.graph import EdgeType, GlobalEdit
from kgcausal.graph.changes import resolve
from kgcausal.metrics.ranking import slots_changed
from kgcausal.models import Recommender
from kgcausal.whatif.population import Population
from kgcausal.whatif.shortened import lists_without

TRIES = 5  # removals that are scored exactly before one is added
_FALSE_DISCOVERIES = 0.025
_LEAST_STEP = 0.001  # of the disparity; a smaller gain adds nothing to the set
_PATIENCE = 2
_MOST_ROWS = 0.5  # the share of all rows that an attribute may take out of the histories

Guide = Callable[[list[int]], Floats]  # given the set so far, how promising each candidate is


def reads_attributes(model: Recommender) -> bool:
    return bool(model.responds_to & {EdgeType.ITEM_ATTRIBUTES, EdgeType.USER_ATTRIBUTES})


@dataclass(frozen=True)
class Candidates:
    """The attributes that differ between the two sides of the gap, by more than chance."""

    edits: list[GlobalEdit]
    edge_types: Ints
    attributes: Ints

    @classmethod
    def of(cls, model: Recommender, disparity: Disparity, lists: Ints) -> Candidates:
        pairs = []
        for edge_type in (EdgeType.ITEM_ATTRIBUTES, EdgeType.USER_ATTRIBUTES):
            p_values = disparity.association(model.graph, edge_type, lists)
            found = np.flatnonzero(cls.removable(model, edge_type) & ~np.isnan(p_values))
            if len(found):
                found = found[stats.false_discovery_control(p_values[found]) <= _FALSE_DISCOVERIES]
            pairs += [(edge_type, attribute) for attribute in found.tolist()]
        edits = [cls.edit(model, *pair) for pair in pairs]
        return cls(edits, *np.array(pairs, dtype=np.int64).reshape(-1, 2).T)

    @staticmethod
    def removable(model: Recommender, edge_type: EdgeType) -> Bools:
        graph, vocabulary = model.graph, model.graph.vocabulary(edge_type)
        shared = row_sizes(graph.edges(edge_type).reverse) >= 2
        if edge_type is EdgeType.USER_ATTRIBUTES:
            return shared & np.isin(
                vocabulary.relation_of, vocabulary.relations.positions(model.user_columns)
            )
        for selection in model.filter.selections:
            shared[[vocabulary.position(*one) for one in selection.attributes]] = False
        if reads_attributes(model):
            return shared & (edge_type in model.responds_to)
        rows = column_sizes(graph.train.matrix) @ graph.item_attributes.matrix
        return shared & (rows > 0) & (rows <= _MOST_ROWS * len(graph.train))

    @staticmethod
    def edit(model: Recommender, edge_type: EdgeType, attribute: int) -> GlobalEdit:
        pair = model.graph.vocabulary(edge_type)[attribute]
        if edge_type is EdgeType.USER_ATTRIBUTES:
            return GlobalEdit("remove", *pair, "user")
        return GlobalEdit("remove", *pair, None if reads_attributes(model) else "history")


class Removals(Population):
    """Some users' lists after attributes leave the graph, or their items leave the histories."""

    @cached_property
    def _deep(self) -> Ints:
        return self.lists(resolve(self.model.graph, []), DEPTH * self.k)

    @property
    def unedited(self) -> Ints:
        return self._deep[:, : self.k]

    def without(self, edits: Sequence[GlobalEdit], deep: bool = False) -> Ints:
        """If `deep`, with the items that come next."""
        graph, before = self.model.graph, self._deep if deep else self.unedited
        if not edits:
            return before
        if edits[0].side != "history":
            return self.lists(resolve(graph, edits), before.shape[1])
        attributes = [graph.attributes.position(edit.relation, edit.value) for edit in edits]
        holders = column_sizes(graph.item_attributes.reverse[attributes]) > 0
        return lists_without(
            self.model, holders[graph.train.targets], self.seen, self.users, before
        )


class Trials:
    """The disparity after removing sets of candidates, each set scored once."""

    def __init__(self, removals: Removals, disparity: Disparity, candidates: Candidates) -> None:
        self.removals, self.disparity, self.candidates = removals, disparity, candidates
        self._known: dict[frozenset[int], tuple[float, float]] = {}
        self._seen: tuple[list[int], tuple[Floats, Floats]] | None = None

    def _edits(self, chosen: Sequence[int]) -> list[GlobalEdit]:
        return [self.candidates.edits[one] for one in chosen]

    def lists(self, chosen: Sequence[int]) -> Ints:
        return self.removals.without(self._edits(chosen))

    def _outcome(self, chosen: Sequence[int]) -> tuple[float, float]:
        if (key := frozenset(chosen)) not in self._known:
            lists = self.lists(chosen)
            churn = float(slots_changed(self.removals.unedited, lists).mean())
            self._known[key] = self.disparity.measure(self.removals.users, lists), churn
        return self._known[key]

    def __call__(self, chosen: Sequence[int]) -> float:
        return self._outcome(chosen)[0]

    def priced(self, chosen: Sequence[int]) -> float:
        """The disparity, plus a price for the share of slots whose item changed."""
        disparity, churn = self._outcome(chosen)
        return disparity + self.disparity.churn_price * churn

    def __len__(self) -> int:
        """How many sets have been scored."""
        return len(self._known.keys() - {frozenset()})

    def _contributions(self, items: Ints) -> Floats:
        return self.disparity.contributions(self.removals.users, items[:, : self.removals.k], items)

    def _seen_after(self, chosen: Sequence[int]) -> tuple[Floats, Floats]:
        """A user attribute is on no path to an item, so it is tried among the first."""
        removals, of_items = self.removals, self.candidates.edge_types == EdgeType.ITEM_ATTRIBUTES
        items, attributes = (
            removals.without(self._edits(chosen), deep=True),
            self.candidates.attributes[of_items],
        )
        measure = ListFeatures(removals.model.graph, removals.users, items, removals.k, attributes)
        found = np.column_stack(measure(self.disparity))
        table = np.tile(found.max(axis=0, initial=1e-12), (len(of_items), 1))
        table[of_items] = found
        return table[:, 0], table[:, 1:]

    def seen(self, chosen: Sequence[int]) -> tuple[Floats, Floats]:
        """After these removals: each candidate's estimate from the lists, and its features."""
        if self._seen is None or self._seen[0] != list(chosen):
            self._seen = list(chosen), self._seen_after(chosen)
        return self._seen[1]

    def estimates(self, chosen: Sequence[int]) -> Floats:
        """The gain of removing each candidate next: by the gradient if there is one, as in CEF."""
        candidates, removals = self.candidates, self.removals
        if not removals.has_gradients:
            return self.seen(chosen)[0]
        changes = resolve(removals.model.graph, self._edits(chosen))
        gradients = removals.gradients(changes, self._contributions)
        pairs = zip(candidates.edge_types.tolist(), candidates.attributes.tolist(), strict=True)
        return np.array([gradients[edge_type][attribute] for edge_type, attribute in pairs])


def _picks(promise: Floats, measured: Floats, chosen: list[int], count: int) -> Ints:
    """The most promising that are untried, and again those that have made the best cuts."""
    is_open = ~np.isin(np.arange(len(measured)), chosen)
    fresh, known = (
        np.flatnonzero(is_open & np.isnan(measured)),
        np.flatnonzero(is_open & (measured > 0)),
    )
    again = known[np.argsort(-measured[known], kind="stable")][: count // 2]
    return np.concatenate([again, fresh[np.argsort(-promise[fresh], kind="stable")]])[:count]


def growing_sets(
    trials: Trials, guide: Guide, most: int, budget: int | None
) -> Iterator[list[int]]:
    """Ever larger sets, each one candidate more than the last and with a smaller disparity."""
    count, start = len(trials.candidates.edits), max(trials([]), 1e-12)
    chosen: list[int] = []
    measured, promise, idle = np.full(count, np.nan), None, 0
    # A small budget is spread over the whole set, and is used up whatever the tries give.
    tries, patience = (
        (TRIES, _PATIENCE) if budget is None else (min(-(-budget // most), TRIES), budget)
    )
    while len(chosen) < min(most, count) and idle < patience:
        if budget is not None and not (tries := min(tries, budget - len(trials))):
            break
        promise = guide(chosen) if promise is None else promise
        if not len(picks := _picks(promise, measured, chosen, tries)):
            break
        measured[picks] = [
            (trials.priced(chosen) - trials.priced([*chosen, pick])) / start
            for pick in picks.tolist()
        ]
        if measured[picks].max() < _LEAST_STEP:
            idle += 1
            continue
        chosen, promise, idle = [*chosen, int(picks[measured[picks].argmax()])], None, 0
        yield chosen
    if not chosen:
        # Nothing was worth its price, but the best cut that was seen is still the answer.
        best = min(np.flatnonzero(~np.isnan(measured)).tolist(), key=lambda tried: trials([tried]))
        if trials([best]) < (1 - _LEAST_STEP) * start:
            yield [best]
