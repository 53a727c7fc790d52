"""Spaces that are any few of a list of changes."""

from __future__ import annotations

from collections.abc import Iterator
from math import comb
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from kgcausal.base.arrays import Ints
from kgcausal.explain.draws import best_distinct, drawn_orders, log_probabilities, mixed
from kgcausal.explain.features import answer_features
from kgcausal.explain.inquiry import InquiryCases
from kgcausal.explain.policy import MASKED, Policy
from kgcausal.explain.spaces.space import (
    MOST_DRAWS,
    Episodes,
    Proposer,
    Sets,
    Space,
    Trial,
    by_case,
)
from kgcausal.graph.changes import NONE, TYPE
from kgcausal.whatif.ragged import best_first, positions, sent
from kgcausal.whatif.subsets import all_subsets, count_subsets, few_subsets

SETS_AT_ONCE = 1 << 20
_SPARES = 5  # sets are picked among this many more changes than one of them may have
_MEASURING = 40_000  # the work that may go into measuring single changes
_WALKS, _HEARD = 6, 3  # in training, for each case and round


class SubsetSpace(Space):
    refuses_some: ClassVar[bool] = False  # whether it has an `admits` of its own

    def __init__(self, cases: InquiryCases, owners: Ints, changes: Ints) -> None:
        """`changes` are the options of the cases `owners`, which are sorted."""
        super().__init__(cases)
        # One more than any case has, so that the place NONE holds no change.
        width = int(np.bincount(owners).max(initial=self.max_edits)) + 1
        self.options = sent(by_case(owners, changes, len(cases), width), self.device)
        self.real = self.options[..., TYPE] != NONE
        self.counts = self.real.sum(dim=1)
        self.max_sizes = self.counts.clip(max=self.max_edits)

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
            if self.refuses_some:
                admitted = self.admits(some[rows], places)
                rows, places = rows[admitted], places[admitted]
            yield Sets(some, some[rows], self.options[some[rows, None], places])

    def greedy(self, count: int, trial: Trial | None = None) -> Tensor:
        gains = self.gains().masked_fill(~self.real, -torch.inf)
        if trial is not None:
            pool = best_first(gains)[:, : _MEASURING // self.cost]
            owners, places = self.real.gather(1, pool).nonzero().unbind(1)
            margins = torch.full_like(gains, torch.inf)
            cells = owners, pool[owners, places]
            margins[cells] = trial(owners, self.options[cells][:, None])
            # Where one change flips by itself, the best of those is the only candidate.
            least, best = margins.min(dim=1, keepdim=True)
            beaten = (least < 0) & (positions(gains.shape[1], best) != best)
            before = self.direction * self.cases.margins[:, None]
            gains = (before - margins).masked_fill(beaten, -torch.inf)
        return self.at(self.best_sets(gains, count))

    def admits(self, owners: Tensor, places: Tensor) -> Tensor:
        """Whether each of these sets is in the space."""
        return torch.ones_like(owners, dtype=torch.bool)

    def best_sets(self, gains: Tensor, count: int) -> Tensor:
        """Their places, by their summed gains. An option with minus infinity is in none."""
        most = self.max_edits
        pool = best_first(gains)[:, : most + _SPARES]
        subsets = few_subsets(pool.shape[1], range(1, most + 1), self.device)
        sums = pad(gains.gather(1, pool), (0, 1))[:, subsets].sum(dim=2)
        sizes, pool = (subsets < pool.shape[1]).sum(dim=1), pad(pool, (0, 1), value=NONE)
        sums.masked_fill_(sizes > self.max_sizes[:, None], -torch.inf)
        if self.refuses_some:
            rows, picks = sums.isfinite().nonzero().unbind(1)
            refused = ~self.admits(rows, pool[rows[:, None], subsets[picks]])
            sums[rows[refused], picks[refused]] = -torch.inf
        best = best_first(sums)[:, :count]
        places = pool.gather(1, subsets[best].flatten(1)).view(*best.shape, most)
        return places.masked_fill_(sums.gather(1, best).isneginf()[..., None], NONE)

    def logits(self, policy: Policy) -> Tensor:
        """The policy's for each option, before the model has answered."""
        return self.real.double()

    def _revised(self, policy: Policy, logits: Tensor, tried: Tensor, margins: Tensor) -> Tensor:
        if tried.shape[1]:
            logits = logits + policy.revision(answer_features(tried, margins, logits.shape[1]))
        return logits

    def guided(self, count: int, policy: Policy) -> Proposer:
        first = self.logits(policy)
        tried = self.counts.new_empty(len(first), 0, self.max_edits)

        def propose(margins: Tensor, count: int) -> Tensor:
            nonlocal tried
            logits = self._revised(policy, first, tried, margins)
            places = self.best_sets(
                logits.masked_fill(~self.real, -torch.inf), tried.shape[1] + count
            )
            keys, old = (mixed(sets - NONE).sum(dim=2) for sets in (places, tried))
            spent = (keys[..., None] == old[:, None]).any(dim=2) | (places[..., 0] == NONE)
            places.masked_fill_(spent[..., None], NONE)
            order = spent.argsort(dim=1, stable=True)[:, :count]
            places = places[positions(len(order), order)[:, None], order]
            tried = torch.cat([tried, places], dim=1)
            return self.at(places)

        return propose

    def episodes(self, policy: Policy) -> Episodes:
        """A second round of walks hears some answers of the first, and is paid to beat them."""
        logits = self.logits(policy)
        log_probabilities, places, margins = self._walks(logits, 0)
        heard = places[:, :_HEARD], margins[:, :_HEARD]
        later, _, then = self._walks(self._revised(policy, logits.detach(), *heard), 1)
        best = heard[1].amin(dim=1, keepdim=True)
        return [(log_probabilities, margins), (later, torch.minimum(then, best))]

    def _walks(self, logits: Tensor, stream: int) -> tuple[Tensor, Tensor, Tensor]:
        """Each takes options until it draws the stop, whose logit is zero."""
        logits, steps = pad(logits.masked_fill(~self.real, MASKED), (0, 1)), self.max_edits
        orders = drawn_orders(logits, self.cases.noise(stream, _WALKS, logits.shape[1]))
        stops = orders.argmax(dim=2)
        beyond = positions(steps, stops) >= stops.minimum(self.max_sizes[:, None])[..., None]
        places = self._admitted(orders[..., :steps].masked_fill(beyond, NONE))
        draws = torch.minimum(stops + 1, self.max_sizes[:, None])
        found = log_probabilities(logits, orders, draws)
        return found, places, self.margins_of_all(self.at(places))

    def _admitted(self, places: Tensor) -> Tensor:
        """Sets [case, candidate, change], of which those outside the space become empty."""
        owners = positions(len(places), places).repeat_interleave(places.shape[1])
        admitted = self.admits(owners, places.flatten(0, 1)).view(*places.shape[:2], 1)
        return places.masked_fill(~admitted, NONE)

    def random(self, count: int) -> Tensor:
        """The longest prefixes of random orders, then shorter ones: more edits may undo a flip."""
        most, steps = self.max_edits, positions(self.max_edits, self.counts)
        left = self.counts[:, None, None] - steps
        orders = (self.cases.noise(0, min(4 * count, MOST_DRAWS), most) * left).long()
        for step in reversed(range(most - 1)):  # from places among those left, to places among all
            orders[..., step + 1 :] += orders[..., step + 1 :] >= orders[..., step, None]
        sizes = self.max_sizes[:, None] - steps
        prefixes = orders[:, None].masked_fill(steps >= sizes[..., None, None], NONE)
        candidates = self.at(self._admitted(prefixes.flatten(1, 2)))
        return best_distinct(candidates, torch.zeros_like(candidates[:, :, 0, 0]).double(), count)

    def at(self, places: Tensor) -> Tensor:
        """The candidates with the options at these places [case, candidate, change]."""
        return self.options[positions(len(places), places)[:, None, None], places]
