"""Grow a set of attributes whose removal cuts a disparity. Guides propose; exact lists decide."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Protocol

import numpy as np
from scipy import stats

from kgcausal.base.arrays import Floats, Ints, row_sizes
from kgcausal.fairness.disparities import Disparity
from kgcausal.graph import EdgeType, GlobalEdit
from kgcausal.graph.changes import resolve
from kgcausal.models import Recommender
from kgcausal.models.ranking import EMPTY
from kgcausal.whatif.population import Population

TRIES = 5  # removals that are scored exactly before one is added
_FALSE_DISCOVERIES = 0.025
_LEAST_STEP = 0.001  # of the disparity; a smaller gain adds nothing to the set
_PATIENCE = 2


@dataclass(frozen=True)
class Candidates:
    """The attributes that differ between the two sides of the gap, by more than chance."""

    edits: list[GlobalEdit]
    edge_types: Ints
    attributes: Ints
    holders: Ints
    surprise: Floats  # -log10 of the p-value

    @classmethod
    def of(cls, model: Recommender, disparity: Disparity, lists: Ints) -> Candidates:
        graph, parts = model.graph, []
        for edge_type in (EdgeType.ITEM_ATTRIBUTES, EdgeType.USER_ATTRIBUTES):
            vocabulary = graph.vocabulary(edge_type)
            holders = row_sizes(graph.edges(edge_type).reverse)
            p_values = disparity.association(graph, edge_type, lists)
            eligible = (holders >= 2) & ~np.isnan(p_values) & (edge_type in model.responds_to)
            if edge_type is EdgeType.USER_ATTRIBUTES:
                read = vocabulary.relations.positions(model.user_columns)
                eligible &= np.isin(vocabulary.relation_of, read)
            found = np.flatnonzero(eligible)
            if len(found):
                found = found[stats.false_discovery_control(p_values[found]) <= _FALSE_DISCOVERIES]
            surprise = -np.log10(p_values[found].clip(min=1e-30))
            parts.append((np.full(len(found), edge_type), found, holders[found], surprise))
        edge_types, attributes, holders, surprise = map(np.concatenate, zip(*parts, strict=True))
        edits = [
            GlobalEdit(
                "remove",
                *graph.vocabulary(EdgeType(edge_type))[attribute],
                _SIDES[EdgeType(edge_type)],
            )
            for edge_type, attribute in zip(edge_types.tolist(), attributes.tolist(), strict=True)
        ]
        return cls(edits, edge_types, attributes, holders, surprise)


_SIDES: dict[EdgeType, Literal["user"] | None] = {
    EdgeType.ITEM_ATTRIBUTES: None,
    EdgeType.USER_ATTRIBUTES: "user",
}


@dataclass(frozen=True)
class Round:
    """What a guide knows when it picks. Gains are shares of the first disparity."""

    open: Ints  # the candidates that are not yet in the set
    estimates: Floats  # first-order gains, for all candidates
    measured: Floats  # the gain at the last try; NaN if there was none
    progress: float


class Guide(Protocol):
    def pick(self, state: Round) -> Ints: ...

    def learn(self, gains: Floats) -> None:
        """The exact gains of the last picks."""


class Greedy:
    """CEF (Ge et al. 2022): by the gradient. An attribute once tried goes by its exact gain."""

    def pick(self, state: Round) -> Ints:
        tried = ~np.isnan(state.measured[state.open])
        fresh, known = state.open[~tried], state.open[tried]
        again = known[np.argsort(-state.measured[known], kind="stable")]
        again = again[state.measured[again] > 0][: TRIES // 2]
        first = fresh[np.argsort(-state.estimates[fresh], kind="stable")][: TRIES - len(again)]
        return np.concatenate([again, first])

    def learn(self, gains: Floats) -> None:
        pass


class Trials:
    """The disparity after removing sets of candidates, each set scored once."""

    def __init__(
        self, population: Population, disparity: Disparity, candidates: Candidates
    ) -> None:
        self.population, self.disparity, self.candidates = population, disparity, candidates
        self._known: dict[frozenset[int], tuple[float, float]] = {}

    def changes(self, chosen: Sequence[int]) -> Ints:
        return resolve(self.population.model.graph, [self.candidates.edits[s] for s in chosen])

    def lists(self, chosen: Sequence[int]) -> Ints:
        return self.population.lists(self.changes(chosen))

    @cached_property
    def _unedited(self) -> Ints:
        return self.lists([])

    def _outcome(self, chosen: Sequence[int]) -> tuple[float, float]:
        if (key := frozenset(chosen)) not in self._known:
            lists = self.lists(chosen) if chosen else self._unedited
            both = np.sort(np.hstack([lists, self._unedited]), axis=1)
            kept = (both[:, 1:] == both[:, :-1]) & (both[:, 1:] != EMPTY)
            churn = 1 - kept.sum() / max((lists != EMPTY).sum(), 1)
            self._known[key] = self.disparity.measure(self.population.users, lists), churn
        return self._known[key]

    def __call__(self, chosen: Sequence[int]) -> float:
        return self._outcome(chosen)[0]

    def priced(self, chosen: Sequence[int]) -> float:
        """The disparity, plus a price for the share of slots whose item changed."""
        disparity, churn = self._outcome(chosen)
        return disparity + self.disparity.churn_price * churn

    def __len__(self) -> int:
        return len(self._known)

    def estimates(self, chosen: Sequence[int]) -> Floats:
        """The first-order gain of removing each candidate next."""
        candidates, population = self.candidates, self.population

        def contributions(items: Ints) -> Floats:
            return self.disparity.contributions(population.users, items[:, : population.k], items)

        gradients = population.gradients(self.changes(chosen), contributions)
        if gradients is None:
            return 1e-3 * candidates.surprise
        of_items = candidates.edge_types == EdgeType.ITEM_ATTRIBUTES
        return np.concatenate(
            [
                gradients[EdgeType.ITEM_ATTRIBUTES][candidates.attributes[of_items]],
                gradients[EdgeType.USER_ATTRIBUTES][candidates.attributes[~of_items]],
            ]
        )


def growing_sets(trials: Trials, guide: Guide, most: int) -> Iterator[list[int]]:
    """Ever larger sets, each one candidate more than the last and with a smaller disparity."""
    count, start = len(trials.candidates.edits), max(trials([]), 1e-12)
    chosen: list[int] = []
    measured, estimates, idle = np.full(count, np.nan), None, 0
    while len(chosen) < min(most, count) and idle < _PATIENCE:
        if estimates is None:
            estimates = trials.estimates(chosen) / start
        state = Round(
            np.setdiff1d(np.arange(count), chosen), estimates, measured.copy(), len(chosen) / most
        )
        picks = guide.pick(state)
        if not len(picks):
            break
        measured[picks] = [
            (trials.priced(chosen) - trials.priced([*chosen, pick])) / start
            for pick in picks.tolist()
        ]
        guide.learn(measured[picks])
        if measured[picks].max() < _LEAST_STEP:
            idle += 1
            continue
        chosen, estimates, idle = [*chosen, int(picks[measured[picks].argmax()])], None, 0
        yield chosen
    if not chosen:
        # Nothing was worth its price, but the best cut that was seen is still the answer.
        best = min(np.flatnonzero(~np.isnan(measured)).tolist(), key=lambda tried: trials([tried]))
        if trials([best]) < (1 - _LEAST_STEP) * start:
            yield [best]
