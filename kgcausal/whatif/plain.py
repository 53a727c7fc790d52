"""The reference: one full forward pass for each candidate. It works for any model."""

import numpy as np

from kgcausal.arrays import Floats, Ints
from kgcausal.deadline import check_time
from kgcausal.models import Recommender
from kgcausal.models.ranking import leave_out


def user_scores(model: Recommender, users: Ints) -> Floats:
    """Scores for all items, with minus infinity for those that lists leave out."""
    return leave_out(model.score_users(users), model.graph.seen.matrix, users).cpu().numpy()


def plain_scores(model: Recommender, user: int, batch: Ints) -> Floats:
    scores = np.empty((len(batch), len(model.graph.items)))
    for row, changes in zip(scores, batch, strict=True):
        check_time()
        row[:] = user_scores(model.with_graph(model.graph.changed(changes)), np.array([user]))[0]
    return scores
