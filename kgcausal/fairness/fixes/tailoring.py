"""Tune the lists to each worse served group, and leave the best served group's as they are."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax

from kgcausal.base.arrays import Floats, Ints, column_sizes, row_sizes
from kgcausal.fairness.user_groups import UserGroups
from kgcausal.graph import KnowledgeGraph
from kgcausal.models import Recommender
from kgcausal.models.holdout import Holdout
from kgcausal.models.ranking import EMPTY
from kgcausal.models.rules import GROUP_BONUSES, GROUP_OF_USER

Coefficients = Mapping[str, Sequence[float]]  # for each group, of its features

_PRIOR_ROWS = (3.0, 30.0)  # of the group's, by which an item's lift is drawn towards none
_CONTENDERS, _MOST_USERS = 100, 4000
_RIDGE = 1.0


def group_features(graph: KnowledgeGraph, members: Ints) -> Floats:
    """[item, feature]: how much more the group has of each item, and of its attributes, than all
    users have; and the item's popularity."""
    own, everyone = (column_sizes(graph.train.matrix[users]) for users in (members, slice(None)))
    share, held = own.sum() / everyone.sum(), graph.item_attributes.matrix

    def lift(own: np.ndarray, everyone: np.ndarray, prior: float) -> Floats:
        return np.log((own + prior) / (share * everyone + prior))

    of_attributes = (
        held
        @ lift(own @ held, everyone @ held, _PRIOR_ROWS[-1])
        / np.sqrt(row_sizes(held).clip(min=1))
    )
    lifts = [lift(own, everyone, prior) for prior in _PRIOR_ROWS]
    return np.column_stack([*lifts, of_attributes, np.log1p(everyone)])


def fitted_coefficients(
    model: Recommender, members: Ints, valid: Holdout, seed: int
) -> list[float]:
    """Those under which a softmax over each member's contenders best fits their valid rows."""
    users = np.random.default_rng(seed).permutation(np.intersect1d(members, valid.users))[
        :_MOST_USERS
    ]
    items, scores = model.ranked(valid.seen, users, _CONTENDERS)
    features, hits = group_features(model.graph, members), valid.hits(users, items)
    some = hits.any(axis=1)
    items, scores, hits = items[some], scores[some], hits[some]
    if not len(items) or not (spread := scores[real := items != EMPTY].std()):
        return [0.0] * features.shape[1]
    terms = np.dstack([np.where(real, scores, 0) / spread, features[items]])
    targets = hits / np.sqrt(hits.sum(axis=1, keepdims=True))

    def loss(values: Floats) -> tuple[float, Floats]:
        logarithms = log_softmax(np.where(real, terms @ values, -1e30), axis=1)
        errors = np.exp(logarithms) * targets.sum(axis=1, keepdims=True) - targets
        value = _RIDGE * values @ values / 2 - (targets * logarithms).sum()
        return value, np.tensordot(errors, terms, 2) + _RIDGE * values

    bounds = [(0.05, None)] + [(None, None)] * features.shape[1]
    values = minimize(loss, np.eye(len(bounds))[0], jac=True, bounds=bounds).x
    return (values[1:] * spread / values[0]).tolist()


def tailored(
    model: Recommender, groups: UserGroups, coefficients: Coefficients, strength: float
) -> Recommender:
    """Each of these groups gets a bonus for each item, beside any that it has from another fix."""
    graph, weights = model.graph, model.weights
    bonuses = torch.zeros(len(groups.labels) + 1, len(graph.items))
    for number, label in enumerate(groups.labels):
        if label in coefficients:
            features = group_features(graph, np.flatnonzero(groups.of_user == number))
            row = strength * features @ np.array(coefficients[label])
            bonuses[number] = torch.from_numpy(row - np.median(row))
    of_user = torch.from_numpy(np.append(groups.of_user, len(groups.labels)))
    if GROUP_OF_USER in weights:
        both, of_user = torch.stack([weights[GROUP_OF_USER], of_user]).unique(
            dim=1, return_inverse=True
        )
        bonuses = weights[GROUP_BONUSES][both[0]] + bonuses[both[1]]
    return model.with_bonuses({GROUP_BONUSES: bonuses, GROUP_OF_USER: of_user})
