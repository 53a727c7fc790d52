"""Find flipping sets, prune them to minimal ones, and prove what the budget allows.

All cases of a batch advance together, on the model's device, and none depends on the others.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from kgcausal.base.arrays import Bools, Floats, Ints, slices
from kgcausal.explain.draws import first_occurrences, keys_of, mixed
from kgcausal.explain.policy import Policy
from kgcausal.explain.spaces import Space
from kgcausal.graph.changes import NONE, TYPE
from kgcausal.models.ranking import CELLS_AT_ONCE
from kgcausal.whatif.ragged import (
    at_once,
    best_first,
    lexsort,
    places_in_runs,
    positions,
    sent,
    where,
)
from kgcausal.whatif.scorer import Scorer
from kgcausal.whatif.subsets import few_subsets

# Default budgets, in candidates of the cheapest scorer.
_SEARCH_WORK, _PROOF_WORK = 25_600, 100_000
_MAX_SEARCH = 128
_CHEAP = 20  # a scorer of at most this cost can afford to enumerate before it searches
_SEEDS_AT_ONCE, _SORTED_AT_ONCE = 8, 1024
_NEVER = 1 << 20  # the size of a flip that has not been seen


class Flips(NamedTuple):
    """Flipping sets. Better ones have lower `keys`."""

    owners: Tensor
    changes: Tensor
    keys: Tensor  # cost, size, minus the support, and margin

    def take(self, some: Tensor) -> Flips:
        return Flips(self.owners[some], self.changes[some], self.keys[some])

    def leaders(self, cases: int) -> Flips:
        """Those that none of their case beats in cost, size and support, found without a sort."""
        ahead = torch.ones_like(self.owners, dtype=torch.bool)
        for key in self.keys[:, :3].unbind(1):
            key = key.where(ahead, torch.inf)
            least = key.new_full([cases], torch.inf).scatter_reduce_(0, self.owners, key, "amin")
            ahead = key == least[self.owners]
        return self.take(where(ahead))

    def best(self, count: int) -> tuple[Flips, Tensor]:
        """In order, case by case, and which are among their case's first so many."""
        ordered = self.take(lexsort(self.owners, *self.keys.unbind(1)))
        return ordered, places_in_runs(ordered.owners) < count


class Solution(NamedTuple):
    """On the host. First for each case, then for each flip, best first within a case."""

    evaluations: Ints  # candidates scored to find the first flip
    proof_evaluations: Ints  # those scored to prune and to prove
    by_enumeration: Bools
    none_exists: Bools
    max_sizes: Ints
    owners: Ints
    sizes: Ints
    is_minimum: Bools
    new_ranks: Ints
    others: Ints  # the item that enters the list as this one leaves, or the reverse
    changes: Ints  # the best supported first
    costs: Floats


class Solver:
    def __init__(self, space: Space, search: str, policy: Policy | None, spent: Ints) -> None:
        """`spent` is what other kinds have already used of each case's budget."""
        question, cost = space.question, space.scorer.cost
        self._space, self._search_by, self._policy, self._spent = space, search, policy, spent
        self._wanted = 1 + question.alternatives
        self._budget = question.budget
        self._cheap = cost <= _CHEAP
        given = question.proof_budget
        self._proof_budget = _PROOF_WORK // cost if given is None else given
        counters = space.max_sizes.new_zeros(5, len(space.cases))
        # All sets of up to the size `cleared` have been scored or ruled out.
        (
            self._evaluations,
            self._proof_evaluations,
            self._by_enumeration,
            self._cleared,
            self._proved,
        ) = counters
        self._smallest = torch.full_like(space.max_sizes, _NEVER)  # of the flips seen
        self._counters = counters
        self._flips: Flips | None = None
        # The cost of the worst of the flips that a case wants, once it has them all.
        self._worst = torch.full_like(space.max_sizes, torch.inf, dtype=torch.float64)

    def solve(self) -> Solution:
        question, max_sizes = self._space.question, self._space.max_sizes
        if question.search == "auto" and self._budget is None and self._cheap:
            self._prove()
            self._search(self._open(self._cleared + 1))
        else:
            self._search(where(max_sizes > 0))
            self._prove()
        return self._solution()

    def _open(self, size: Tensor | int) -> Tensor:
        """The cases in which a set of this size could yet be among the answers."""
        floor = size * self._space.least_costs
        # A tie in cost is worth settling, by support, only where candidates are cheap.
        unsettled = self._worst >= floor if self._cheap else self._worst > floor
        return where(unsettled & (self._space.max_sizes >= size))

    def _prove(self) -> None:
        """Go through the sizes in order, scoring every set that no bound rules out."""
        space, count = self._space, len(self._space.cases)
        for size in range(1, space.question.max_edits + 1) if self._proof_budget else ():
            waiting = self._open(size)
            if not len(waiting := waiting[self._cleared[waiting] == size - 1]):
                return
            for cleared, owners, changes in space.sets(
                waiting, size, self._proof_budget - self._proved[waiting]
            ):
                if len(owners):
                    margins = space.margins(owners, changes)
                    scored = owners.bincount(minlength=count)
                    flipped = where(margins < 0)
                    hit = owners[flipped].bincount(minlength=count) > 0
                    first = hit & (self._smallest == _NEVER)
                    self._proved += scored
                    self._smallest = self._smallest.where(~hit, self._smallest.clip(max=size))
                    if self._budget is None:
                        self._by_enumeration |= first
                        self._evaluations += (finding := scored * first)
                        scored -= finding
                    else:  # a budget that the caller set also bounds what a proof may find
                        cleared = cleared[~first[cleared]]
                        flipped = flipped[~first[owners[flipped]]]
                    self._proof_evaluations += scored
                    self._keep_minimal(owners[flipped], changes[flipped], margins[flipped])
                self._cleared[cleared] = size

    def _search(self, waiting: Tensor) -> None:
        space, graph = self._space, self._space.graph
        usual = min(_SEARCH_WORK // space.scorer.cost, _MAX_SEARCH)
        count = usual if self._budget is None else self._budget
        if not count or not len(waiting):
            return
        cells = max(len(graph.items), len(graph.attributes), 1 << (12 + space.question.max_edits))
        places = waiting.cpu().numpy()
        for chunk in slices(len(places), at_once(CELLS_AT_ONCE // cells, space.device)):
            some, owners = type(space)(space.cases.take(places[chunk])), waiting[chunk]
            candidates = self._proposed(some, owners, count)
            real = candidates[:, :, 0, TYPE] != NONE
            if self._budget is not None:
                left = count - sent(self._spent[places[chunk], None], space.device)
                real &= positions(real.shape[1], real) < left
            self._try(owners, candidates, real)

    def _proposed(self, some: Space, owners: Tensor, count: int) -> Tensor:
        def trial(rows: Tensor, changes: Tensor) -> Tensor:
            self._evaluations += owners[rows].bincount(minlength=len(self._evaluations))
            return self._space.margins(owners[rows], changes)

        if self._search_by == "random":
            return some.random(count)
        if self._policy is not None:
            return some.guided(count, self._policy)
        measures = self._budget is None and self._space.scorer.cost >= Scorer.cost
        return some.greedy(count, trial if measures else None)

    def _try(self, owners: Tensor, candidates: Tensor, real: Tensor) -> None:
        """Score candidates in growing steps, until each case has the flips that it wants."""
        cost, count = self._space.scorer.cost, len(self._evaluations)
        start, step = 0, _SEEDS_AT_ONCE if self._cheap else 1
        growth = 16 if self._cheap else 4 if cost < Scorer.cost else 1
        while len((cells := real[:, start : start + step].nonzero()).T[0]):
            rows, changes = cells[:, 0], candidates[cells[:, 0], start + cells[:, 1]]
            margins = self._space.margins(owners[rows], changes)
            scored = owners[rows].bincount(minlength=count)
            self._evaluations += (finding := scored * (self._smallest == _NEVER))
            self._proof_evaluations += scored - finding
            if len(flipped := where(margins < 0)):
                flipped = flipped[lexsort(rows[flipped], margins[flipped].round(decimals=8))]
                seeds = flipped[places_in_runs(rows[flipped]) < _SEEDS_AT_ONCE]
                self._prune(owners[rows[seeds]], changes[seeds], margins[seeds], rows[seeds])
                real[rows[seeds]] &= self._worst[owners[rows[seeds]], None].isinf()
            start, step = start + step, step * growth

    def _prune(self, owners: Tensor, seeds: Tensor, margins: Tensor, groups: Tensor) -> None:
        """Keep the smallest flipping subsets in each group of seeds.

        Ranking is not monotone, so all subsets are tried.
        """
        sizes, count = (seeds[..., TYPE] != NONE).sum(dim=1), len(self._evaluations)
        going = torch.ones_like(owners, dtype=torch.bool)
        for size in range(1, seeds.shape[1] + 1):
            known = (self._cleared[owners] >= size) & (self._smallest[owners] > size)
            subsets = few_subsets(seeds.shape[1], range(size, size + 1), self._space.device)
            fits = subsets[:, -1] < sizes[:, None]
            rows, picks = ((going & ~known)[:, None] & fits).nonzero().unbind(1)
            if not len(rows):
                continue
            changes = seeds[rows[:, None], subsets[picks]]
            found = margins[rows]
            proper = where(sizes[rows] > size)
            found[proper] = self._space.margins(owners[rows[proper]], changes[proper])
            self._proof_evaluations += owners[rows[proper]].bincount(minlength=count)
            if len(flipped := where(found < 0)):
                rows = rows[flipped]
                self._smallest[owners[rows]] = self._smallest[owners[rows]].clip(max=size)
                self._add(self._rated(owners[rows], changes[flipped], found[flipped]))
                going &= ~torch.isin(groups, groups[rows])
                if not going.any():
                    return

    def _keep_minimal(self, owners: Tensor, changes: Tensor, margins: Tensor) -> None:
        """Of flips of one size. Where a case has a smaller flip, some of them are not minimal."""
        if not len(owners):
            return
        flips = self._rated(owners, changes, margins)
        doubted = self._smallest[owners] < changes.shape[1]
        if not doubted.any():
            self._add(flips)
            return
        self._add(flips.take(~doubted))
        flips = flips.take(doubted & (flips.keys[:, 0] <= self._worst[owners]))
        while len(flips.owners):
            (flips, first), before = flips.best(4 * self._wanted), self._proof_evaluations.clone()
            some, flips = flips.take(first), flips.take(~first)
            alone = positions(len(some.owners), first)
            self._prune(some.owners, some.changes, some.keys[:, 3], alone)
            self._proved += self._proof_evaluations - before
            may_go_on = self._proved[flips.owners] < self._proof_budget
            flips = flips.take(may_go_on & (flips.keys[:, 0] < self._worst[flips.owners]))
        self._proved.clip_(max=self._proof_budget)

    def _rated(self, owners: Tensor, changes: Tensor, margins: Tensor) -> Flips:
        space, size = self._space, changes.shape[1]
        costs, support = space.costs(changes).sum(dim=1), space.support(owners, changes).sum(dim=1)
        keys = torch.stack([costs, torch.full_like(costs, size), -support, margins], dim=1)
        padded = pad(changes, (0, 0, 0, space.question.max_edits - size), value=NONE)
        return Flips(owners, padded, keys.round_(decimals=10))

    def _add(self, flips: Flips) -> None:
        if self._wanted == 1 and len(flips.owners) > _SORTED_AT_ONCE:
            flips = flips.leaders(len(self._worst))
        if self._flips is not None:
            flips = Flips(*map(torch.cat, zip(self._flips, flips, strict=True)))
        if self._wanted > 1:
            flips = flips.take(first_occurrences(keys_of(flips.changes) + mixed(flips.owners)))
        flips, first = flips.best(self._wanted)
        self._flips = flips = flips.take(first)
        if self._wanted > 1:
            flips = flips.take(places_in_runs(flips.owners) == self._wanted - 1)
        self._worst[flips.owners] = flips.keys[:, 0]

    def _solution(self) -> Solution:
        space = self._space
        none_exists = (self._cleared >= space.max_sizes) & (self._smallest == _NEVER)
        of_cases = torch.stack([*self._counters[:3], none_exists, space.max_sizes]).cpu().numpy()
        if self._flips is None or not len(self._flips.owners):
            return Solution._make([*of_cases, *np.zeros((7, 0), int)])
        owners, changes, keys = self._flips
        sizes = keys[:, 1].long()
        if (width := int(sizes.max())) > 1:  # the best supported edit leads the sentence
            padding = changes[..., TYPE] == NONE
            support = space.support(owners, changes).masked_fill(padding, -torch.inf)
            changes = changes[positions(len(owners), owners)[:, None], best_first(support)]
        is_minimum = (sizes == self._smallest[owners]) & (sizes <= self._cleared[owners] + 1)
        outcomes = space.scorer.outcomes(owners, changes := changes[:, :width]).unbind(1)
        of_flips = torch.stack([owners, sizes, is_minimum, *outcomes]).cpu().numpy()
        rest = changes.cpu().numpy(), keys[:, 0].cpu().numpy()
        return Solution._make([*of_cases, *of_flips, *rest])
