"""Find flipping sets, prune them to minimal ones, and prove what the budget allows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from kgcausal.arrays import Bools, Floats, Ints, slices
from kgcausal.explain.spaces import Space
from kgcausal.graph.changes import unpadded
from kgcausal.models.ranking import rounded
from kgcausal.whatif.subsets import few_subsets

# Default budgets, in candidates of the cheapest probe.
_SEARCH_WORK, _PROOF_WORK = 25_600, 100_000
_MAX_SEARCH = 128
_CHEAP = 20  # a probe of at most this cost can afford to enumerate before it searches
_SEEDS_AT_ONCE = 8


@dataclass(frozen=True, order=True)
class Flip:
    """A minimal flipping set. Better ones sort first."""

    cost: float
    size: int
    doubt: float  # minus the support
    lead: float = field(compare=False)
    changes: Ints = field(compare=False)


class Solver:
    def __init__(self, space: Space, spent: int = 0) -> None:
        """`spent` is what other kinds have already used of the question's budget."""
        question = space.case.question
        self.space = space
        self.flips: list[Flip] = []
        self.evaluations = 0  # candidates scored to find the first flip
        self.proof_evaluations = 0  # those scored to prune and to prove
        self.by_enumeration = False
        self.cheap = space.probe.cost <= _CHEAP
        self._wanted = 1 + question.alternatives
        self._budget = None if question.budget is None else question.budget - spent
        proof_budget = question.proof_budget
        self._proof_left = _PROOF_WORK // space.probe.cost if proof_budget is None else proof_budget
        self._cleared = 0  # all sets of up to this size have been scored or ruled out
        self._smallest = np.inf  # the size of the smallest flip seen
        self._blocked = proof_budget == 0  # the next size cannot be cleared

    def solve(self, propose: Callable[[int], Ints], enumerate_first: bool) -> None:
        if enumerate_first:
            self._prove()
        if not self._settled() and self._cleared < self.space.max_size:
            self._search(propose)
            self._prove()

    def trial(self, batch: Ints) -> Floats:
        """Leads for a search that learns as it goes."""
        self.evaluations += len(batch)
        return self.space.leads(batch)

    @property
    def none_exists(self) -> bool:
        return self._cleared >= self.space.max_size and self._smallest == np.inf

    def is_minimum(self, flip: Flip) -> bool:
        return flip.size == self._smallest and flip.size <= self._cleared + 1

    def _settled(self) -> bool:
        """Whether no set that is yet to be enumerated could be among the answers."""
        if len(self.flips) < self._wanted:
            return False
        floor = (self._cleared + 1) * self.space.least_cost
        # A tie in cost is worth settling, by support, only where candidates are cheap.
        return self.flips[-1].cost < floor or (self.flips[-1].cost == floor and not self.cheap)

    def _prove(self) -> None:
        """Go through the sizes in order, scoring every set that no bound rules out."""
        while self._cleared < self.space.max_size and not (self._blocked or self._settled()):
            size = self._cleared + 1
            batch = self.space.sets(size, self._proof_left)
            if batch is None:
                self._blocked = True
                return
            leads = self.space.leads(batch) if len(batch) else np.empty(0)
            self._proof_left -= len(batch)
            flipped = (leads < 0).nonzero()[0]
            if len(flipped) and not self.flips and self._budget is None:
                self.by_enumeration = True
                self.evaluations += len(batch)
            else:
                self.proof_evaluations += len(batch)
            if len(flipped):
                self._smallest = min(self._smallest, size)
                if not self.flips and self._budget is not None:
                    return  # a budget that the caller set also bounds what a proof may find
                self._keep(batch[flipped], leads[flipped], check=size > self._smallest)
            self._cleared = size

    def _search(self, propose: Callable[[int], Ints]) -> None:
        budget = self._budget
        if budget is None:
            budget = min(_SEARCH_WORK // self.space.probe.cost, _MAX_SEARCH)
        if not budget:
            return
        batch, start = propose(budget), 0
        step = _SEEDS_AT_ONCE if self.cheap else 1
        while start < len(batch):
            chunk = batch[start : start + step]
            leads = self.space.leads(chunk)
            if self.flips:
                self.proof_evaluations += len(chunk)
            else:
                self.evaluations += len(chunk)
            start += step
            if (leads < 0).any():
                seeds = np.argsort(leads, kind="stable")[: min((leads < 0).sum(), _SEEDS_AT_ONCE)]
                self._prune([unpadded(chunk[seed]) for seed in seeds], leads[seeds])
                if len(self.flips) >= self._wanted:
                    return
            elif not self.space.probe.is_dear:
                step *= 16 if self.cheap else 4

    def _prune(self, seeds: list[Ints], leads: Floats) -> None:
        """Keep the smallest flipping subsets. Ranking is not monotone, so all subsets are tried."""
        sizes = np.array([len(seed) for seed in seeds])
        for size in range(1, sizes.min() + 1):
            if size <= self._cleared and size < self._smallest:
                continue
            batch = np.concatenate([seed[few_subsets(len(seed), size)] for seed in seeds])
            if (sizes == size).all():
                found = leads
            else:
                found = self.space.leads(batch)
                self.proof_evaluations += len(batch)
            if (found < 0).any():
                self._smallest = min(self._smallest, size)
                self._keep(batch[found < 0], found[found < 0], check=False)
                return

    def _keep(self, batch: Ints, leads: Floats, check: bool) -> None:
        """Add the best of some flipping sets of one size. With `check`, not all are minimal."""
        costs, doubts = self.space.costs(batch), -self.space.support(batch)
        order = np.lexsort((rounded(leads), doubts, costs))
        known = {self._key(flip.changes) for flip in self.flips}
        added = 0
        for chunk in slices(len(order), 4 * self._wanted):
            rows = order[chunk]
            for row in (rows[self._minimal(batch[rows])] if check else rows).tolist():
                if added < self._wanted and (key := self._key(batch[row])) not in known:
                    known.add(key)
                    scores = (costs[row], batch.shape[1], doubts[row], leads[row])
                    self.flips.append(Flip(*scores, batch[row]))
                    added += 1
            if added == self._wanted or (check and not self._proof_left):
                break
        self.flips = sorted(self.flips)[: self._wanted]

    def _minimal(self, batch: Ints) -> Bools:
        minimal = np.ones(len(batch), dtype=bool)
        for size in range(int(self._smallest), batch.shape[1]):
            parts = batch[minimal][:, few_subsets(batch.shape[1], size)]
            if len(parts):
                leads = self.space.leads(parts.reshape(-1, size, 4))
                minimal[minimal] = (leads.reshape(parts.shape[:2]) > 0).all(axis=1)
                self.proof_evaluations += len(leads)
                self._proof_left = max(self._proof_left - len(leads), 0)
        return minimal

    @staticmethod
    def _key(changes: Ints) -> frozenset[tuple[int, ...]]:
        """Sets that remove and add the same edges are the same answer, however they pair them."""
        return frozenset(
            (layer, source, target) for layer, source, *pair in changes.tolist() for target in pair
        )
