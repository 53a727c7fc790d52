"""Two ways to move slots between groups. Strength is the share of the disparity to close."""

from __future__ import annotations

import numpy as np
import torch
from scipy.sparse import csr_array

from kgcausal.base.arrays import Floats, Ints, slices
from kgcausal.fairness.item_groups import ItemGroups
from kgcausal.metrics.exposure import disparity
from kgcausal.metrics.ranking import position_weights
from kgcausal.models import Recommender
from kgcausal.models.applied_fix import BONUSES
from kgcausal.models.ranking import CELLS_AT_ONCE, EMPTY, Lists, leave_out, top_k
from kgcausal.models.recommender import Tensors

_SAMPLE_CELLS, _FEWEST_USERS = 1 << 22, 1000
_ROUNDS = 25
_CONTROL = 0.05  # FairCo's gain, in standard deviations of the scores for a slot owed


def _spread(scores: Floats) -> float:
    return float(scores[np.isfinite(scores)].std())


class GroupBonuses:
    """Exposure-aware scoring: one number for each group, added to its items' scores."""

    def __init__(self, model: Recommender, groups: ItemGroups, k: int, seed: int) -> None:
        self._model, self._groups, self._k = model, groups, k
        count = max(_SAMPLE_CELLS // len(model.graph.items), _FEWEST_USERS)
        users = np.random.default_rng(seed).permutation(len(model.graph.users))[:count]
        self._scores = model.list_scores(users).float().cpu()

    def _shares(self, bonuses: Floats) -> Floats:
        offsets = torch.from_numpy(self._groups.membership @ bonuses).float()
        return self._groups.slot_shares(top_k(self._scores + offsets, self._k).items)

    def __call__(self, strength: float, most: float | None = None) -> Recommender:
        """Stronger still, if that is needed to leave a disparity of at `most` so much."""
        bonuses = np.zeros(len(self._groups.labels))
        start = self._shares(bonuses)
        if most is not None and (now := disparity(start, self._groups.target)) > most:
            strength = max(strength, 1 - most / now)
        if not strength:
            return self._model
        goal = start + strength * (self._groups.target - start)
        steps, last = np.full(len(goal), 0.1 * _spread(self._scores.numpy())), np.zeros(len(goal))
        for _ in range(_ROUNDS):
            # Each group's step grows while it pushes one way, and halves when it overshoots.
            signs = np.sign(goal - self._shares(bonuses))
            steps *= np.where(signs * last < 0, 0.5, 1.15)
            bonuses += signs * steps
            last[:] = signs
        offsets = self._groups.membership @ bonuses
        weights, added = self._model.weights, torch.from_numpy(offsets - np.median(offsets)).float()
        changed = {name: weights.get(name, 0) + added for name in ("item_bias", BONUSES)}
        return self._model.with_weights(weights | changed)


def without_bonuses(weights: Tensors) -> Tensors:
    if BONUSES not in weights:
        return weights
    rest = {name: values for name, values in weights.items() if name != BONUSES}
    return rest | {"item_bias": weights["item_bias"] - weights[BONUSES]}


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
        scores = leave_out(model.score_users(order[chunk]), seen, order[chunk]).cpu().numpy()
        gain = _CONTROL * _spread(scores)
        for user, row in zip(order[chunk], scores, strict=True):
            row += gain * (groups.membership @ (owed - owed.min()))
            best: Ints = np.sort(np.argpartition(-row, width - 1)[:width])
            best = best[np.argsort(-row[best], kind="stable")][: np.isfinite(row[best]).sum()]
            lists.items[user, : len(best)], lists.scores[user, : len(best)] = best, row[best]
            shown = np.bincount(best, weights[: len(best)], len(row))
            owed += goal * shown.sum() - shown @ groups.membership
    return lists
