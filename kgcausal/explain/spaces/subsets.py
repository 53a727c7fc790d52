"""Spaces that are any few of a list of changes."""

from __future__ import annotations

from collections.abc import Iterator
from math import comb

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from kgcausal.base.arrays import Ints
from kgcausal.explain.draws import best_distinct
from kgcausal.explain.inquiry import InquiryCases
from kgcausal.explain.spaces.space import MOST_DRAWS, Sets, Space, Trial, by_case
from kgcausal.graph.changes import NONE, TYPE
from kgcausal.whatif.ragged import best_first, positions, sent
from kgcausal.whatif.subsets import all_subsets, count_subsets, few_subsets

SETS_AT_ONCE = 1 << 20
_SPARES = 5  # sets are picked among this many more changes than one of them may have
_MEASURED = 40


class SubsetSpace(Space):
    def __init__(self, cases: InquiryCases, owners: Ints, changes: Ints) -> None:
        """`changes` are the options of the cases `owners`, which are sorted."""
        super().__init__(cases)
        # One more than any case has, so that the place NONE holds no change.
        width = max(np.bincount(owners).max(initial=0), self.question.max_edits) + 1
        self.options = sent(by_case(owners, changes, len(cases), width), self.device)
        self.real = self.options[..., TYPE] != NONE
        self.counts = self.real.sum(dim=1)
        self.max_sizes = self.counts.clip(max=self.question.max_edits)

    def gains(self) -> Tensor:
        """How far each option is likely to move its item towards a flip."""
        return self.real.double()

    def sets(self, owners: Tensor, size: int, limits: Tensor) -> Iterator[Sets]:
        if size == 1:  # where most requests end, so it has a way of few steps
            owners = owners[self.counts[owners] <= limits]
            rows, places = self.real[owners].nonzero().unbind(1)
            yield Sets(owners, rows := owners[rows], self.options[rows, places, None])
            return
        owners = owners[count_subsets(self.counts[owners], size) <= limits]
        most = min(comb(self.options.shape[1] - 1, size), int(limits.max()))
        for some in owners.split(max(SETS_AT_ONCE // max(most, 1), 1)):
            rows, places = all_subsets(self.counts[some], size)
            yield Sets(some, some[rows], self.options[some[rows, None], places])

    def greedy(self, count: int, trial: Trial | None = None) -> Tensor:
        gains = self.gains().masked_fill(~self.real, -torch.inf)
        if trial is not None:
            pool = best_first(gains)[:, :_MEASURED]
            owners, places = self.real.gather(1, pool).nonzero().unbind(1)
            margins = torch.full_like(gains, torch.inf)
            cells = owners, pool[owners, places]
            margins[cells] = trial(owners, self.options[cells][:, None])
            # Where one change flips by itself, the best of those is the only candidate.
            least, best = margins.min(dim=1, keepdim=True)
            beaten = (least < 0) & (positions(gains.shape[1], best) != best)
            before = self.direction * self.cases.margins[:, None]
            gains = (before - margins).masked_fill(beaten, -torch.inf)
        return self.best_sets(gains, count)

    def best_sets(self, gains: Tensor, count: int) -> Tensor:
        """By their summed gains. An option with minus infinity is in none."""
        most = self.question.max_edits
        pool = best_first(gains)[:, : most + _SPARES]
        subsets = few_subsets(pool.shape[1], range(1, most + 1), self.device)
        sums = pad(gains.gather(1, pool), (0, 1))[:, subsets].sum(dim=2)
        sizes = (subsets < pool.shape[1]).sum(dim=1)
        sums.masked_fill_(sizes > self.max_sizes[:, None], -torch.inf)
        best = best_first(sums)[:, :count]
        places = pad(pool, (0, 1), value=NONE).gather(1, subsets[best].flatten(1))
        places = places.view(*best.shape, most)
        return self.at(places.masked_fill_(sums.gather(1, best).isneginf()[..., None], NONE))

    def random(self, count: int) -> Tensor:
        """The longest prefixes of random orders, then shorter ones: more edits may undo a flip."""
        most, steps = self.question.max_edits, positions(self.question.max_edits, self.counts)
        left = self.counts[:, None, None] - steps
        orders = (self.cases.noise(0, min(4 * count, MOST_DRAWS), most) * left).long()
        for step in reversed(range(most - 1)):  # from places among those left, to places among all
            orders[..., step + 1 :] += orders[..., step + 1 :] >= orders[..., step, None]
        sizes = self.max_sizes[:, None] - steps
        prefixes = orders[:, None].masked_fill(steps >= sizes[..., None, None], NONE)
        candidates = self.at(prefixes.flatten(1, 2))
        return best_distinct(candidates, torch.zeros_like(candidates[:, :, 0, 0]).double(), count)

    def at(self, places: Tensor) -> Tensor:
        """The candidates with the options at these places [case, candidate, change]."""
        return self.options[positions(len(places), places)[:, None, None], places]
