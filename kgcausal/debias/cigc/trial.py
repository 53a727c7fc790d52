"""Some users' latest new rows, held out to settle how far an update should go."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from kgcausal.base.arrays import Bools, Floats, Ints, row_sizes, without
from kgcausal.graph import Edges, KnowledgeGraph, splits
from kgcausal.models.holdout import Holdout
from kgcausal.models.ranking import leave_out, top_k
from kgcausal.models.validation import K, some_users

_SHARE = 0.25
_CELLS, _FEWEST_USERS = 1 << 20, 20
_ROWS_A_USER = 6


class Trial:
    def __init__(self, graph: KnowledgeGraph, new: Edges, seed: int) -> None:
        rng = np.random.default_rng(seed)
        latest = _latest(graph.train, new, rng)
        has_others = row_sizes(graph.train.matrix) > np.bincount(
            new.sources[latest], minlength=len(graph.users)
        )
        users = np.unique(new.sources[latest & has_others[new.sources]])
        users = some_users(users, len(graph.items), seed, _CELLS, 10 * _FEWEST_USERS)
        self.users: Ints = users if len(users) >= _FEWEST_USERS else users[:0]
        self.held = new.select(latest & np.isin(new.sources, self.users)).matrix
        rows = self.held[self.users]
        self._seen = without(graph.excluded.matrix[self.users], rows)
        self._holdout = Holdout(self.held, graph.excluded.matrix, row_sizes(self.held))
        draws = rng.integers(row_sizes(rows)[:, None], size=(len(self.users), _ROWS_A_USER))
        self._targets = torch.from_numpy(rows.indices[rows.indptr[:-1, None] + draws]).long()

    def _gains(self, scores: Tensor) -> Floats:
        """For each user: minus the log of the held-out items' ranks, and NDCG@10."""
        scores = leave_out(scores, self._seen, np.arange(len(self.users)))
        own = scores.gather(1, self._targets.to(scores.device))
        ranks = torch.stack([(scores >= column[:, None]).count_nonzero(dim=1) for column in own.T])
        ndcg = self._holdout.quality(self.users, top_k(scores, K).items, K)["ndcg"]
        return np.stack([-ranks.log().mean(dim=0).cpu().numpy(), ndcg])

    def best(self, choices: Sequence[float], score: Callable[[float], Tensor]) -> float:
        """From the most cautious choice on, while ranks clearly improve and NDCG does not fall.

        Ranks vary far less than NDCG, but can improve at the cost of the top of the list.
        """
        if not len(self.users) or len(choices) == 1:
            return choices[0]
        chosen, best = choices[0], self._gains(score(choices[0]))
        for choice in choices[1:]:
            gains, on_top = (found := self._gains(score(choice))) - best
            if gains.mean() <= 0 or on_top.mean() < -_error(on_top) / 2:
                break
            if gains.mean() > _error(gains):
                chosen, best = choice, found
        return chosen


def _error(values: Floats) -> float:
    return float(values.std()) / len(values) ** 0.5


def _latest(everything: Edges, new: Edges, rng: np.random.Generator) -> Bools:
    """Of all new rows if they follow the old ones, else of each user's; without times, any."""
    if "timestamp" not in new.data or new.data["timestamp"].isna().any():
        return splits.at_random(new, _SHARE, 0, rng) == splits.VALID
    later = (everything.data["timestamp"] > new.data["timestamp"].min()).sum()
    return splits.by_time(new, _SHARE, 0, later > 2 * len(new), rng) == splits.VALID
