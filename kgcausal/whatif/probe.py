"""One question, asked of many candidates: is this item in this user's top k?"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from kgcausal.arrays import Bools, Floats, Ints, slices
from kgcausal.deadline import check_time
from kgcausal.errors import ScoreError
from kgcausal.models import Recommender
from kgcausal.models.ranking import CELLS_AT_ONCE, RESOLUTION, rounded
from kgcausal.whatif.plain import plain_scores
from kgcausal.whatif.standing import Standing, rank_among
from kgcausal.whatif.subsets import all_subsets

CLOSE_CALL = 2 * RESOLUTION  # round-off could decide a smaller margin, so a plain pass does


class Outcome(NamedTuple):
    rank: int
    other: int | None  # the item that enters the list as this one leaves, or the reverse


class Probe:
    """Answers by plain forward passes. Subclasses give the same answers sooner."""

    cost: ClassVar[int] = 1000  # of one candidate, in those of the cheapest probe

    def __init__(self, model: Recommender, standing: Standing, item: int) -> None:
        self.model, self.standing, self.item = model, standing, item

    @property
    def is_dear(self) -> bool:
        return self.cost >= Probe.cost

    def margins(self, batch: Ints) -> Floats:
        """The item's lead over its kth best rival: positive exactly when it is in the top k."""
        check_time()
        at_once = self._at_once
        if len(batch) > at_once:
            return np.concatenate([self.margins(batch[c]) for c in slices(len(batch), at_once)])
        margins = self._margins(batch)
        if type(self) is not Probe and (close := np.abs(margins) < self._close_call).any():
            margins[close] = Probe(self.model, self.standing, self.item).margins(batch[close])
        return margins

    def outcome(self, changes: Ints, margin: float) -> Outcome:
        """Where the item ends up under changes, of this margin, that take it out or bring it in."""
        keys = rounded(self._scores(changes[None])[0])
        rank, before = rank_among(keys, self.item, keys[self.item]), self.standing.listed
        k = min(self.standing.k, len(keys))
        contenders = np.flatnonzero((keys >= np.partition(keys, -k)[-k]) & np.isfinite(keys))
        after = contenders[np.argsort(-keys[contenders], kind="stable")[:k]]
        moved = (
            after[~np.isin(after, before)] if rank > k else before[~np.isin(before, after)][::-1]
        )
        return Outcome(rank, int(moved[0]) if len(moved) else None)

    def ranks_under(self, changes: Ints) -> bool:
        """Whether the model still ranks. Without any history, some give NaN or one score to all."""
        try:
            scores = self._scores(changes[None])[0]
        except ScoreError:
            return False
        rivals = rounded(scores[np.isfinite(self.standing.scores)])
        return bool(np.isfinite(rivals).all() and np.ptp(rivals) > 0)

    def suspects(self, removals: Ints, size: int, limit: int) -> Ints | None:
        """Subsets of the removals, by place, among which is every minimal one of this size that
        takes the item out. None if there are more than `limit`."""
        return all_subsets(len(removals), size, limit)

    def suspect_swaps(self, olds: Ints, news: Ints) -> Bools:
        """False at [o, n] only if replacing the item's olds[o] by news[n] keeps it in the list."""
        return np.ones((len(olds), len(news)), dtype=bool)

    @property
    def _close_call(self) -> float:
        return CLOSE_CALL

    @property
    def _at_once(self) -> int:
        return max(CELLS_AT_ONCE // len(self.standing.scores), 1)

    def _scores(self, batch: Ints) -> Floats:
        return plain_scores(self.model, self.standing.user, batch)

    def _margins(self, batch: Ints) -> Floats:
        scores = self._scores(batch)
        rivals = np.delete(np.arange(scores.shape[1]), self.item)
        return rounded(scores[:, self.item]) - self._bar(scores[:, rivals], rivals)

    def _bar(self, scores: Floats, rivals: Ints) -> Floats:
        """The kth best rival's score, shifted by half a step towards whoever would win a tie."""
        k = self.standing.k
        if len(rivals) < k:
            return np.full(scores.shape[:-1], -np.inf)
        return np.partition(rounded(scores) + self._nudge(rivals), -k, axis=-1)[..., -k]

    def _nudge(self, rivals: Any) -> Any:
        return ((rivals < self.item) - 0.5) * RESOLUTION


class BatchProbe(Probe):
    """Answers from a function that scores all items under a whole batch of candidates."""

    cost = 50

    def __init__(
        self,
        model: Recommender,
        standing: Standing,
        item: int,
        scores: Callable[[int, Ints], Floats],
    ) -> None:
        super().__init__(model, standing, item)
        self._batch_scores = scores

    def _scores(self, batch: Ints) -> Floats:
        return self._batch_scores(self.standing.user, batch)
