"""Items that are listed whatever the history: for many users, or for one without any."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor

from kgcausal.base.arrays import Ints
from kgcausal.base.errors import ScoreError
from kgcausal.explain.inquiry import InquiryCases
from kgcausal.graph import EdgeType
from kgcausal.graph.changes import make_changes, stack_candidates
from kgcausal.models import Recommender
from kgcausal.models.lightgcn.terms import TREND
from kgcausal.models.ranking import CELLS_AT_ONCE, RESOLUTION, top_k
from kgcausal.whatif.cases import keys_of, ranks_in
from kgcausal.whatif.evaluator import has_fast_path, scorer_for
from kgcausal.whatif.ragged import sent
from kgcausal.whatif.scorer import in_chunks

POPULAR_SHARE = 1 / 3
_MOST_USERS, _MOST_USERS_WITHOUT_FAST_PATH = 10_000, 2_000  # past these, a sample is ranked


class Audience:
    """How many users have each item in their list."""

    def __init__(self, model: Recommender) -> None:
        most = _MOST_USERS if has_fast_path(model) else _MOST_USERS_WITHOUT_FAST_PATH
        self.users = np.sort(np.random.default_rng(0).permutation(len(model.graph.users))[:most])
        self._counts: dict[int, Ints] = {}

    def counts(self, model: Recommender, k: int) -> Ints:
        """It is kept on the model, so holding that would make a cycle."""
        if k not in self._counts:
            items = model.lists(self.users, k).items
            self._counts[k] = np.bincount(items[items >= 0], minlength=len(model.graph.items))
        return self._counts[k]


def popular(cases: InquiryCases) -> dict[int, dict[str, Any]]:
    """For the places of the cases whose item is popular, the figures that show it."""
    audience, (rows, items, _) = cases.inquiry.model.cached_for_lists(Audience), cases.table
    counted = np.isin(cases.ranking.users[rows], audience.users)
    others = len(audience.users) - counted
    shares = (audience.counts(cases.inquiry.model, cases.ranking.k)[items] - counted) / others.clip(
        min=1
    )
    distinct, firsts = np.unique(rows, return_index=True)
    lists = dict(zip(distinct.tolist(), _lists_without_history(cases.take(firsts)), strict=True))
    found = {}
    for place, row, item, _ in cases.each:
        share, anyway = float(shares[place]), item in lists[row]
        if anyway or share >= POPULAR_SHARE:
            found[place] = {"share": share, "users": int(others[place]), "without_history": anyway}
    return found


def trending(cases: InquiryCases) -> list[bool]:
    """Whether each item would leave its list if no item rose or fell with time."""
    trends = cases.inquiry.model.exact_weights.get(TREND)
    if trends is None or not (len(cases) and cases.listed):
        return [False] * len(cases)

    def leaves(rows: Tensor, items: Tensor) -> Tensor:
        ranks = ranks_in(keys_of(cases.ranking.scores[rows] - trends), items)
        return (ranks > cases.ranking.k) & (trends[items] > 0)

    return in_chunks(leaves, CELLS_AT_ONCE // len(trends), cases.rows, cases.items).tolist()


def _lists_without_history(cases: InquiryCases) -> Iterator[list[int]]:
    """Some models fail on an empty history, or give all items one score. They have no list."""
    model, users = cases.inquiry.model, cases.ranking.users[cases.table[0]]
    scorer = scorer_for(model, EdgeType.INTERACTIONS)(cases)
    histories = (make_changes(EdgeType.INTERACTIONS, u, model.graph.train.of(u)) for u in users)
    changes = sent(stack_candidates(list(histories)), model.device)
    try:
        scores = scorer.scores(cases.rows.new_tensor(range(len(cases))), changes)
    except ScoreError:
        yield from [[]] * len(cases)
        return
    for items, values in zip(*top_k(scores, cases.ranking.k + 1), strict=True):
        yield items[:-1][values[:-1] > values[-1] + RESOLUTION / 2].tolist()
