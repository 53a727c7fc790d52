"""EASE and implicit's ALS, each tuned on the valid rows and judged by kgcausal's own evaluation."""

import numpy as np
import torch
from common import timed
from implicit.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from kgcausal.base.arrays import slices
from kgcausal.models.holdout import Holdout
from kgcausal.models.ranking import rank_users


def ndcg(graph, score, holdout):
    lists = rank_users(score, holdout.seen, graph.users.select(None), 10)
    return holdout.means(lists.items, 10)["ndcg"]


def gains(graph, score, holdout):
    """Each tested user's NDCG."""
    lists = rank_users(score, holdout.seen, holdout.users, 10)
    return holdout.quality(holdout.users, lists.items, 10)["ndcg"]


def tuned(graph, fit, start, step):
    """Walk the regularisation while valid NDCG rises. Gives that, the scorer and a fit's time."""
    valid, tried = Holdout.valid(graph), {}

    def quality(power):
        if power not in tried:
            score, seconds = timed(fit, start * step**power)
            tried[power] = ndcg(graph, score, valid), score, seconds
        return tried[power][0]

    best = 0
    while (better := max((best, best - 1, best + 1), key=quality)) != best:
        best = better
    return tried[best]


def ease(graph):
    """Steck 2019, on all items. With fewer users than items, by inverting the users' matrix."""
    clicks = graph.train.matrix
    dual = clicks.shape[0] < clicks.shape[1]

    def fit(ridge):
        inverse = torch.from_numpy((clicks @ clicks.T if dual else clicks.T @ clicks).toarray())
        inverse.diagonal().add_(ridge)
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(inverse)).contiguous().numpy()
        if not dual:
            return lambda users: torch.from_numpy(clicks[users] @ inverse / -inverse.diagonal())
        by_item = clicks.T.tocsr()
        parts = (by_item[chunk] for chunk in slices(clicks.shape[1], 4096))
        diagonal = 1 - np.concatenate([(part * (part @ inverse)).sum(axis=1) for part in parts])
        return lambda users: torch.from_numpy(-ridge * (by_item @ inverse[:, users]).T / diagonal)

    return tuned(graph, fit, clicks.nnz**0.5 / 2, 2)


def als(graph):
    clicks = csr_matrix(graph.train.matrix)

    def fit(ridge, alpha):
        with threadpool_limits(1, "blas"):
            model = AlternatingLeastSquares(64, ridge, alpha, random_state=0, use_gpu=False)
            model.fit(clicks, show_progress=False)
        return lambda users: torch.from_numpy(model.user_factors[users] @ model.item_factors.T)

    tries = (tuned(graph, lambda ridge, a=a: fit(ridge, a), 10 * a, 2) for a in (1, 3, 10, 30))
    return max(tries, key=lambda found: found[0])
