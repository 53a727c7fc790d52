"""Lists after rows are removed from many users' histories at once, as `what_if` would give them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.base.arrays import Bools, Ints, cells_of, row_sizes, without
from kgcausal.models import Recommender
from kgcausal.models.backbone.forward import Forward
from kgcausal.models.backbone.strengths import excess_strengths
from kgcausal.models.external.histories import Histories
from kgcausal.models.external.history_model import HistoryModel
from kgcausal.models.network import Encoded
from kgcausal.models.ranking import rank_users


def is_personal(model: Recommender) -> bool:
    """Whether it is known that a user's history moves nobody else's list."""
    structure = model.structure
    return structure.items_stay if isinstance(structure, Forward) else structure is not None


def lists_without(
    model: Recommender, removed: Bools, seen: csr_array, users: Ints, before: Ints
) -> Ints:
    """`removed` has a value for each training pair. `before` are these users' lists with all."""
    graph, k = model.graph, before.shape[1]
    if not removed.any():
        return before
    if not is_personal(model):
        return model.with_graph(graph.without_rows(removed)).ranked(seen, users, k).items
    gone = graph.train.with_values(removed.astype(np.float32)).copy()
    gone.eliminate_zeros()
    score: Callable[[Ints], Tensor] = partial(_scores, model, gone)
    lists, moved = before.copy(), row_sizes(gone)[users] > 0
    lists[moved] = rank_users(score, seen, users[moved], k).items
    return lists


def _scores(model: Recommender, gone: csr_array, users: Ints) -> Tensor:
    structure, gone = model.structure, gone[users]
    if isinstance(model, HistoryModel):
        histories = Histories.of(model.graph, users)
        kept = cells_of(gone, histories.owners, histories.items) == 0
        return model.rules(model.score_histories(histories.select(kept)), users)
    assert isinstance(structure, Encoded)
    if isinstance(structure, Forward) and structure.recency:
        timelines = structure.network.timelines.take(users)
        kept = cells_of(gone, timelines.users, timelines.items) == 0
        rows = timelines.select(kept).matrix(structure.recency)
        rows += rows * excess_strengths(structure.weights, structure.histories.shape)[users]
    else:
        rows = without(model.histories[users], gone)
    return model.rules(structure.scores(users, rows), users)
