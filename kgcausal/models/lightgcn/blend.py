"""Weigh the terms of a score against each other, on the valid rows.

Each user's contenders are scored once by every term, so that trying a blend costs next to nothing.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Mapping

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from kgcausal.base.arrays import Bools, Floats, Ints, slices
from kgcausal.models.ranking import CELLS_AT_ONCE, EMPTY, largest, leave_out
from kgcausal.models.validation import K, Validation, clearly_above

Blend = dict[str, float]
Scorers = Mapping[str, Callable[[Ints], Tensor]]  # each gives some users' scores for all items

_OF_EACH, _OF_ALL = 20, 80  # contenders: by each term alone, and by their sum
_FACTORS = (2.0, 1.4)
CLEARLY = 2.0  # standard errors: NDCG is far noisier than the likelihood, and many moves are tried
_IDLE = 0.002  # a term goes if it is worth no more than this share of NDCG
_RESCALINGS, _MOST_RESCALING, _TINY = 2, 10.0, 1e-6
_EFFORT = {"maxiter": 25, "ftol": 1e-5}
_LEAST = 1 / 64  # for the first term
_PRIOR = 1.0  # a ridge, in users, for the terms that the valid rows say nothing about


class Contenders:
    def __init__(self, terms: Scorers, validation: Validation, known: Bools) -> None:
        """The first term must always count. An item that is not `known` is never a hit."""
        self._names, self._validation, users = list(terms), validation, validation.users
        self._chunks = list(slices(len(users), CELLS_AT_ONCE // 2 // len(known)))
        parts = [self._of(terms, users[chunk]) for chunk in self._chunks]
        columns = (torch.cat(part) for part in zip(*parts, strict=True))
        self._places = next(columns)
        self._scores, self._offsets = (column.cpu() for column in columns)
        items = self._places.cpu().numpy()
        self._items = np.where(known[items] & self._offsets.isfinite().numpy(), items, EMPTY)
        hits = validation.holdout.hits(users, self._items)
        sizes = validation.holdout.relevant[users] * hits.sum(axis=1).clip(min=1)
        self._targets = torch.from_numpy(hits * (validation.weights / sizes**0.5)[:, None]).float()

    def _of(self, terms: Scorers, users: Ints) -> tuple[Tensor, Tensor, Tensor]:
        """The items, their scores [user, contender, term], and -inf for those not to be listed."""
        scores = [term(users) for term in terms.values()]
        barred = leave_out(torch.zeros_like(scores[0]), self._validation.holdout.seen, users)
        total, width, items = barred.clone(), barred.shape[1], []
        for one in scores:
            best, places = largest(one + barred, min(_OF_EACH, width))
            spread = best[:, 0].nan_to_num(neginf=0).mean() - one.mean()
            total.addcdiv_(one, spread.clip(min=1e-6))
            items.append(places)
        chosen = torch.cat([*items, largest(total, min(_OF_ALL, width))[1]], dim=1).sort().values
        offsets = barred.gather(1, chosen)
        offsets[:, 1:].masked_fill_(chosen[:, 1:] == chosen[:, :-1], -torch.inf)
        return chosen, _gathered(scores, chosen), offsets

    def rescored(self, terms: Scorers) -> Contenders:
        """The same items under other terms, so that likelihoods can be compared."""
        other, users = copy.copy(self), self._validation.users
        parts = (
            _gathered([term(users[chunk]) for term in terms.values()], self._places[chunk])
            for chunk in self._chunks
        )
        other._names, other._scores = list(terms), torch.cat(list(parts)).cpu()
        return other

    def _blended(self, values: Collection[float], scores: Tensor | None = None) -> Tensor:
        scores = self._scores if scores is None else scores
        return scores @ scores.new_tensor(list(values)) + self._offsets

    def gains(self, blend: Blend) -> Floats:
        """Each user's NDCG."""
        scores = self._blended([blend[name] for name in self._names])
        places = scores.topk(min(K, scores.shape[1])).indices.numpy()
        return self._validation.gains(np.take_along_axis(self._items, places, axis=1))

    def likeliest(self) -> Blend:
        """The blend whose softmax fits the valid rows best. The first term has a weight of 1.

        A list does not depend on the scale of a user's scores, so all users get the same spread.
        Otherwise the terms that grow with a history's length would be blamed for that.
        """
        values, listable = self._fitted(self._scores), self._offsets.isfinite()
        counts = listable.sum(dim=1, keepdim=True).clip(min=1)
        for _ in range(_RESCALINGS):
            scores = self._blended(values).where(listable, 0)
            deviations = (scores - scores.sum(dim=1, keepdim=True) / counts) * listable
            spreads = (deviations.square().sum(dim=1, keepdim=True) / counts).sqrt() + _TINY
            factors = (spreads.mean() / spreads).clip(max=_MOST_RESCALING)
            values = self._fitted(self._scores * factors[..., None], values)
        return dict(zip(self._names, (values / values[0]).tolist(), strict=True))

    def likelihoods(self) -> Floats:
        """Each user's logarithm, under the best softmax. It is far less noisy than NDCG."""
        logarithms = self._blended(self._fitted(self._scores)).log_softmax(dim=1)
        return (logarithms.nan_to_num_(neginf=0) * self._targets).sum(dim=1).double().numpy()

    def _fitted(self, terms: Tensor, start: Floats | None = None) -> Floats:
        counts = self._targets.sum(dim=1, keepdim=True)
        found = self._targets.flatten() @ terms.flatten(0, 1)
        total = float(counts.sum()) + _PRIOR

        def loss(values: Floats) -> tuple[float, Floats]:
            scores = self._blended(values, terms).nan_to_num_(neginf=-1e30)
            expected = (scores.softmax(dim=1) * counts).flatten() @ terms.flatten(0, 1)
            normalisers = (scores.logsumexp(dim=1).double() * counts[:, 0]).sum()
            value = float(normalisers) - found.numpy() @ values + _PRIOR * values @ values / 2
            return value / total, ((expected - found).numpy() + _PRIOR * values) / total

        bounds = [(_LEAST, None)] + [(0, None)] * (len(self._names) - 1)
        start = np.full(len(bounds), 0.3) if start is None else start
        return minimize(loss, start, jac=True, bounds=bounds, options=_EFFORT).x

    def refined(self, blend: Blend, free: Collection[str]) -> Blend:
        """Move the `free` weights for as long as NDCG clearly rises. Idle terms go."""
        best = self.gains(blend)
        groups = [[name] for name in free] + [list(free)]
        for factor, group in ((f**way, g) for f in _FACTORS for g in groups for way in (1, -1)):
            while any(blend[name] for name in group):
                other = blend | {name: factor * blend[name] for name in group}
                if not clearly_above(gains := self.gains(other), best, CLEARLY):
                    break
                blend, best = other, gains
        for name in sorted(free, key=blend.__getitem__):
            if blend[name] and nearly_as_good(self.gains(blend | {name: 0.0}), best, _IDLE):
                blend = blend | {name: 0.0}
        return blend


def _gathered(scores: list[Tensor], items: Tensor) -> Tensor:
    return torch.stack([one.gather(1, items) for one in scores], dim=2)


def nearly_as_good(gains: Floats, others: Floats, tolerance: float) -> bool:
    """Whether it is shown that no more than that share is lost."""
    return clearly_above(gains, (1 - tolerance) * others)
