"""Find flipping sets, prune them to minimal ones, and prove what the budget allows.

All cases of a batch advance together, on the model's device, and none depends on the others.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from kgcausal.base.arrays import Bools, Floats, Ints, slices
from kgcausal.explain.chance import LEVEL
from kgcausal.explain.draws import first_occurrences, keys_of, mixed
from kgcausal.explain.policy import Policy
from kgcausal.explain.spaces.space import CHEAP, Proposer, Space, in_turn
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
from kgcausal.whatif.subsets import few_subsets

SEARCHES = ("exhaustive", "policy", "greedy", "random")
# Default budgets, in candidates of the cheapest scorer.
_SEARCH_WORK, _PROOF_WORK = 25_600, 100_000
_MAX_SEARCH = 128
_EXPENSIVE = 100
_TESTS = 6  # against chance, for each answer that is wanted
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

    evaluations: Ints  # candidates scored to find the first answer
    proof_evaluations: Ints  # those scored to prune and to prove
    found_by: Ints  # a place in SEARCHES
    none_exists: Bools
    has_flips: Bools  # even if none beats chance
    max_sizes: Ints
    owners: Ints
    sizes: Ints
    is_minimum: Bools
    new_ranks: Ints
    others: Ints  # the item that enters the list as this one leaves, or the reverse
    changes: Ints  # the best supported first
    costs: Floats
    p_values: Floats

    def flips(self) -> Iterator[tuple]:
        return zip(
            *(column.tolist() for column in self[self._fields.index("owners") :]), strict=True
        )


class Solver:
    def __init__(self, space: Space, policy: Policy | None, allowances: Ints | None) -> None:
        """Under a budget, `allowances` are how many candidates each case may score to find."""
        question = space.question
        self._space, self._policy, self._allowances = space, policy, allowances
        self._wanted, self._cheap = 1 + question.alternatives, space.cost <= CHEAP
        given = question.proof_budget
        self._proof_budget = _PROOF_WORK // space.cost if given is None else given
        counters = space.max_sizes.new_zeros(6, len(space.cases))
        # All sets of up to the size `cleared` have been scored or ruled out.
        (
            self._evaluations,
            self._proof_evaluations,
            self._found_by,
            self._cleared,
            self._proved,
            self._tested,
        ) = counters
        self._smallest = torch.full_like(space.max_sizes, _NEVER)  # of the flips seen
        self._counters, self._stage = counters, "exhaustive"
        self._flips: Flips | None = None
        self._unanswered = torch.ones_like(space.max_sizes, dtype=torch.bool)
        # The cost of the worst of the flips that a case wants, once it has them all.
        self._worst = torch.full_like(space.max_sizes, torch.inf, dtype=torch.float64)

    def solve(self) -> Solution:
        space, search, unlimited = (
            self._space,
            self._space.question.search,
            self._allowances is None,
        )
        first = space.enumerated_first if search == "auto" and unlimited else 0
        self._prove(range(1, first + 1))
        self._search("policy" if self._policy else "random" if search == "random" else "greedy")
        if search == "auto" and unlimited and self._policy and not first and self._measures:
            self._search("greedy")
        self._prove(range(first + 1, space.max_edits + 1))
        return self._solution()

    @property
    def _measures(self) -> bool:
        """Without gradients or a budget, greedy starts by scoring single changes."""
        return self._allowances is None and self._space.scorer.cost >= _EXPENSIVE

    def _open(self, size: Tensor | int, ties: bool = False) -> Tensor:
        """The cases in which a set of this size could yet be among the answers."""
        floor = size * self._space.least_costs
        # A tie in cost is worth settling, by support, only where candidates are cheap.
        unsettled = self._worst >= floor if ties else self._worst > floor
        return where(unsettled & self._may_test & (self._space.max_sizes >= size))

    def _prove(self, sizes: range) -> None:
        """Go through the sizes in order, scoring every set that no bound rules out."""
        space, count, self._stage = self._space, len(self._space.cases), "exhaustive"
        for size in sizes if self._proof_budget else ():
            waiting = self._open(size, ties=self._cheap and size <= space.enumerated_first)
            if not len(waiting := waiting[self._cleared[waiting] == size - 1]):
                return
            if size > 1 and self._wanted == 1:
                needed = space.max_sizes.minimum(self._smallest - 1)[waiting].clip(min=1)
                if not len(waiting := space.worth_enumerating(waiting, needed, self._proof_budget)):
                    return
            for cleared, owners, changes in space.sets(
                waiting, size, self._proof_budget - self._proved[waiting]
            ):
                if len(owners):
                    margins = space.margins(owners, changes)
                    scored = owners.bincount(minlength=count)
                    flipped, before = where(margins < 0), self._unanswered.clone()
                    hit = owners[flipped].bincount(minlength=count) > 0
                    self._proved += scored
                    self._smallest = self._smallest.where(~hit, self._smallest.clip(max=size))
                    if self._allowances is not None:  # it also bounds what a proof may find
                        cleared = cleared[~(hit & before)[cleared]]
                        flipped = flipped[~before[owners[flipped]]]
                    self._keep_minimal(owners[flipped], changes[flipped], margins[flipped])
                    self._evaluations += (finding := scored * (before & ~self._unanswered))
                    self._proof_evaluations += scored - finding
                self._cleared[cleared] = size

    def _search(self, stage: str) -> None:
        space, graph, self._stage = self._space, self._space.graph, stage
        usual = min(_SEARCH_WORK // space.cost, _MAX_SEARCH)
        count = usual if self._allowances is None else space.question.budget
        if not count or not len(waiting := self._open(self._cleared + 1)):
            return
        cells = max(len(graph.items), len(graph.attributes), 1 << (10 + space.max_edits))
        places = waiting.cpu().numpy()
        for chunk in slices(len(places), at_once(CELLS_AT_ONCE // cells, space.device)):
            owners = waiting[chunk]
            left = torch.full_like(owners, count)
            if self._allowances is not None:
                left = sent(self._allowances[places[chunk]], space.device)
            self._try(owners, self._proposer(space.take(places[chunk]), owners, count), left)

    def _proposer(self, some: Space, owners: Tensor, count: int) -> Proposer:
        def trial(rows: Tensor, changes: Tensor) -> Tensor:
            self._evaluations += owners[rows].bincount(minlength=len(self._evaluations))
            return self._space.margins(owners[rows], changes)

        if self._stage == "policy" and self._policy is not None:
            return some.guided(count, self._policy)
        if self._stage == "random":
            return in_turn(some.random(count))
        return in_turn(some.greedy(count, trial if self._measures else None))

    def _try(self, owners: Tensor, propose: Proposer, left: Tensor) -> None:
        """Score candidates in growing steps, until each case has the flips that it wants."""
        space, count = self._space, len(self._evaluations)
        is_quick = space.scorer.cost <= CHEAP and self._allowances is None
        heard, step = self._worst.new_empty(len(owners), 0), _SEEDS_AT_ONCE if is_quick else 1
        while (most := int(left.max())) > 0:
            candidates = propose(heard, min(step, most))
            real = candidates[:, :, 0, TYPE] != NONE
            real &= positions(real.shape[1], real) < left[:, None]
            if not len((cells := real.nonzero().unbind(1))[0]):
                return
            rows, changes = cells[0], candidates[cells]
            margins = space.margins(owners[rows], changes)
            answers = heard.new_full(real.shape, torch.nan).index_put_(cells, margins)
            heard, left = torch.cat([heard, answers], dim=1), left - real.shape[1]
            scored = owners[rows].bincount(minlength=count)
            self._evaluations += (finding := scored * self._unanswered)
            self._proof_evaluations += scored - finding
            if len(flipped := where(margins < 0)):
                flipped = flipped[lexsort(rows[flipped], margins[flipped].round(decimals=8))]
                seeds = flipped[places_in_runs(rows[flipped]) < _SEEDS_AT_ONCE]
                self._prune(owners[rows[seeds]], changes[seeds], margins[seeds], rows[seeds])
                left = left * (self._worst[owners].isinf() & self._may_test[owners])
            step = 16 * step if is_quick else heard.shape[1]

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
            may_go_on = ((self._proved < self._proof_budget) & self._may_test)[flips.owners]
            flips = flips.take(may_go_on & (flips.keys[:, 0] < self._worst[flips.owners]))
        self._proved.clip_(max=self._proof_budget)

    def _rated(self, owners: Tensor, changes: Tensor, margins: Tensor) -> Flips:
        space, size = self._space, changes.shape[1]
        costs, support = space.costs(changes).sum(dim=1), space.support(owners, changes).sum(dim=1)
        keys = torch.stack([costs, torch.full_like(costs, size), -support, margins], dim=1)
        padded = pad(changes, (0, 0, 0, space.max_edits - size), value=NONE)
        return Flips(owners, padded, keys.round_(decimals=10))

    @property
    def _may_test(self) -> Tensor:
        """With many tries, something would beat chance by chance."""
        return self._tested < _TESTS * self._wanted

    def _add(self, flips: Flips) -> None:
        """Minimal flips. Where they have to beat chance, the best are tested first."""
        if not self._space.tests_chance:
            self._keep(flips)
            return
        while True:
            owners = flips.owners
            flips = flips.take(self._may_test[owners] & (flips.keys[:, 0] < self._worst[owners]))
            if not len(flips.owners):
                return
            flips, first = flips.best(1)
            some, flips = flips.take(first), flips.take(~first)
            self._tested[some.owners] += 1
            passed = self._space.p_values(some.owners, some.changes) <= LEVEL
            self._keep(some.take(passed))

    def _keep(self, flips: Flips) -> None:
        stage = SEARCHES.index(self._stage)
        self._found_by[flips.owners] += stage * self._unanswered[flips.owners]
        self._unanswered[flips.owners] = False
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
        has_flips = self._smallest < _NEVER
        none_exists = (self._cleared >= space.max_sizes) & ~has_flips
        parts = *self._counters[:3], none_exists, has_flips, space.max_sizes
        of_cases = torch.stack(parts).cpu().numpy()
        if self._flips is None or not len(self._flips.owners):
            return Solution._make([*of_cases, *np.zeros((8, 0), int)])
        owners, changes, keys = self._flips
        sizes = keys[:, 1].long()
        if (width := int(sizes.max())) > 1:  # the best supported edit leads the sentence
            padding = changes[..., TYPE] == NONE
            support = space.support(owners, changes).masked_fill(padding, -torch.inf)
            changes = changes[positions(len(owners), owners)[:, None], best_first(support)]
        is_minimum = (sizes == self._smallest[owners]) & (sizes <= self._cleared[owners] + 1)
        outcomes = space.outcomes(owners, changes := changes[:, :width]).unbind(1)
        of_flips = torch.stack([owners, sizes, is_minimum, *outcomes]).cpu().numpy()
        figures = torch.stack([keys[:, 0], space.p_values(owners, changes)]).cpu().numpy()
        return Solution._make([*of_cases, *of_flips, changes.cpu().numpy(), *figures])
