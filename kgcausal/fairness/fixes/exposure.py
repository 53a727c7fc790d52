"""Two ways to move slots between groups. Strength is the share of the disparity to close."""

from __future__ import annotations

import numpy as np
import pandas as pd
import torch
from scipy.sparse import csr_array

from kgcausal.base.arrays import Floats, Ints, slices
from kgcausal.fairness.item_groups import ItemGroups
from kgcausal.metrics.exposure import disparity
from kgcausal.metrics.ranking import position_weights
from kgcausal.models import Recommender
from kgcausal.models.ranking import CELLS_AT_ONCE, EMPTY, Lists, leave_out, top_k
from kgcausal.models.rules import BONUSES
from kgcausal.runtime.deadline import check_time

_SAMPLE_CELLS, _FEWEST_USERS = 1 << 22, 1000
_ROUNDS = 25
_CONTROL = 0.05  # FairCo's gain, in standard deviations of the scores for a slot owed


def _spread(scores: Floats) -> float:
    known = scores[np.isfinite(scores)]
    return float(known.std() if len(known) else 0) or 1.0


class Contenders:
    """Each user's k best of every set of items that are in the same groups. No bonus for groups
    brings another item into a list, so these alone are ranked again."""

    def __init__(
        self, model: Recommender, groups: ItemGroups, seen: csr_array, users: Ints, k: int
    ) -> None:
        self._k, parts, sets = k, [], alike_sets(groups)
        small = np.concatenate([users[:0], *(items for items in sets if len(items) <= k)])
        for chunk in slices(len(users), CELLS_AT_ONCE // seen.shape[1]):
            check_time()
            scores = leave_out(model.candidate_scores(users[chunk]), seen, users[chunk]).cpu()
            best = (
                np.append(one, EMPTY)[top_k(scores[:, one], k).items]
                for one in sets
                if len(one) > k
            )
            items = np.sort(np.hstack([np.tile(small, (len(scores), 1)), *best]), axis=1)
            values = scores.gather(1, torch.from_numpy(items.clip(min=0)))
            parts.append((items, values.masked_fill_(torch.from_numpy(items == EMPTY), -torch.inf)))
        self._items = np.concatenate([items for items, _ in parts])
        self._scores = torch.cat([values for _, values in parts])
        self.spread = _spread(self._scores.numpy())

    def lists(self, bonuses: Floats) -> Lists:
        """With these added to the items' scores."""
        places, scores = top_k(self._scores + torch.from_numpy(bonuses[self._items]), self._k)
        return Lists(
            np.where(places == EMPTY, EMPTY, np.take_along_axis(self._items, places, 1)), scores
        )


def alike_sets(groups: ItemGroups) -> list[Ints]:
    keys = groups.membership @ np.random.default_rng(0).random(len(groups.labels))
    return [*pd.Series(keys).groupby(keys).indices.values()]


def contenders_of(groups: ItemGroups, k: int) -> int:
    """For each user."""
    return sum(min(len(items), k) for items in alike_sets(groups))


class GroupBonuses:
    """Exposure-aware scoring: one number for each group, added to its items' scores."""

    def __init__(self, model: Recommender, groups: ItemGroups, k: int, seed: int) -> None:
        self._model, self._groups, graph = model, groups, model.graph
        count = max(_SAMPLE_CELLS // len(graph.items), _FEWEST_USERS)
        users = np.random.default_rng(seed).permutation(len(graph.users))[:count]
        self._sample = Contenders(model, groups, graph.excluded.matrix, users, k)

    def _shares(self, bonuses: Floats) -> Floats:
        return self._groups.slot_shares(self._sample.lists(self._groups.membership @ bonuses).items)

    def __call__(self, strength: float, most: float | None = None) -> Recommender:
        """Stronger still, if that is needed to leave a disparity of at `most` so much."""
        bonuses = np.zeros(len(self._groups.labels))
        start = self._shares(bonuses)
        if most is not None and (now := disparity(start, self._groups.target)) > most:
            strength = max(strength, 1 - most / now)
        if not strength:
            return self._model
        goal = start + strength * (self._groups.target - start)
        steps, last = np.full(len(goal), 0.1 * self._sample.spread), np.zeros(len(goal))
        for _ in range(_ROUNDS):
            # Each group's step grows while it pushes one way, and halves when it overshoots.
            signs = np.sign(goal - self._shares(bonuses))
            steps *= np.where(signs * last < 0, 0.5, 1.15)
            bonuses += signs * steps
            last[:] = signs
        offsets = self._groups.membership @ bonuses
        added = torch.from_numpy(offsets - np.median(offsets))
        return self._model.with_bonuses({BONUSES: self._model.weights.get(BONUSES, 0) + added})


def fairco(
    model: Recommender, groups: ItemGroups, strength: float, seen: csr_array, k: int, seed: int
) -> Lists:
    """FairCo (Morik et al. 2020): serve the users in turn, and lift each group by the exposure
    that it is still owed. A list then depends on the lists before it, so this gives no model."""
    graph = model.graph
    width = min(k, len(graph.items))
    weights = position_weights(width) / position_weights(width).sum()
    start = groups.slot_shares(model.lists(graph.users.select(None), k).items, weights)
    goal = start + strength * (groups.target - start)
    lists = Lists(np.full((len(graph.users), width), EMPTY), np.zeros((len(graph.users), width)))
    owed, order = np.zeros(len(goal)), np.random.default_rng(seed).permutation(len(graph.users))
    for chunk in slices(len(order), CELLS_AT_ONCE // len(graph.items)):
        scores = leave_out(model.candidate_scores(order[chunk]), seen, order[chunk]).cpu().numpy()
        gain = _CONTROL * _spread(scores)
        for user, row in zip(order[chunk], scores, strict=True):
            row += gain * (groups.membership @ (owed - owed.min()))
            best: Ints = np.sort(np.argpartition(-row, width - 1)[:width])
            best = best[np.argsort(-row[best], kind="stable")][: np.isfinite(row[best]).sum()]
            lists.items[user, : len(best)], lists.scores[user, : len(best)] = best, row[best]
            shown = np.bincount(best, weights[: len(best)], len(row))
            owed += goal * shown.sum() - shown @ groups.membership
    return lists
