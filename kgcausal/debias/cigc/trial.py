"""Some users' latest new rows, held out to settle how far an update should go."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from kgcausal.arrays import Bools, Floats, Ints, row_sizes
from kgcausal.graph import Edges, KnowledgeGraph, splits
from kgcausal.models.ranking import leave_out
from kgcausal.models.validation import some_users

_SHARE = 0.25
_CELLS, _FEWEST_USERS = 1 << 20, 20
_ROWS_A_USER = 6
_ERRORS = 1.0  # standard errors by which a bolder choice has to win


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
        self._seen = graph.seen.matrix[self.users] - rows
        draws = rng.integers(row_sizes(rows)[:, None], size=(len(self.users), _ROWS_A_USER))
        self._targets = torch.from_numpy(rows.indices[rows.indptr[:-1, None] + draws]).long()

    def _gains(self, scores: Tensor) -> Floats:
        """Minus the log of the held-out items' ranks, which varies far less than NDCG@10."""
        scores = leave_out(scores, self._seen, np.arange(len(self.users)))
        own = scores.gather(1, self._targets.to(scores.device))
        ranks = torch.stack([(scores >= column[:, None]).count_nonzero(dim=1) for column in own.T])
        return -ranks.log().mean(dim=0).cpu().numpy()

    def best(self, choices: Sequence[float], score: Callable[[float], Tensor]) -> float:
        """From the most cautious choice on, for as long as the trial's users are served better."""
        if not len(self.users) or len(choices) == 1:
            return choices[0]
        chosen, best = choices[0], self._gains(score(choices[0]))
        for choice in choices[1:]:
            gains = (found := self._gains(score(choice))) - best
            if gains.mean() <= 0:
                break
            if gains.mean() > _ERRORS * gains.std() / len(gains) ** 0.5:
                chosen, best = choice, found
        return chosen


def _latest(everything: Edges, new: Edges, rng: np.random.Generator) -> Bools:
    """Of all new rows if they follow the old ones, else of each user's; without times, any."""
    if "timestamp" not in new.data or new.data["timestamp"].isna().any():
        return splits.at_random(new, _SHARE, 0, rng) == splits.VALID
    later = (everything.data["timestamp"] > new.data["timestamp"].min()).sum()
    return splits.by_time(new, _SHARE, 0, per_user=later > 2 * len(new)) == splits.VALID
