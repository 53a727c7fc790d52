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
from kgcausal.models.backbone.forward import Forward
from kgcausal.models.holdout import Holdout
from kgcausal.models.ranking import EMPTY
from kgcausal.models.rules import GROUP_BONUSES, GROUP_OF_USER, GROUP_SCALES

Coefficients = Mapping[str, Sequence[float]]  # for each group: of its matches, then of its features

_PRIOR_ROWS = (3.0, 30.0)  # of the group's, by which an item's lift is drawn towards none
_CONTENDERS, _MOST_USERS = 100, 4000
_RIDGE, _LEAST_SCALE = 1.0, 0.05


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
    users, items, scores, hits = users[some], items[some], scores[some], hits[some]
    if not len(items) or not (spread := scores[real := items != EMPTY].std()):
        return [0.0] * (1 + features.shape[1])
    matches = _matches(model, users, items)
    terms = np.dstack([np.where(real, scores, 0) / spread, matches / spread, features[items]])
    targets = hits / np.sqrt(hits.sum(axis=1, keepdims=True))

    def loss(values: Floats) -> tuple[float, Floats]:
        logarithms = log_softmax(np.where(real, terms @ values, -1e30), axis=1)
        errors = np.exp(logarithms) * targets.sum(axis=1, keepdims=True) - targets
        value = _RIDGE * values @ values / 2 - (targets * logarithms).sum()
        return value, np.tensordot(errors, terms, 2) + _RIDGE * values

    bounds = [(0.05, None)] + [(None, None)] * (terms.shape[2] - 1)
    values = minimize(loss, np.eye(len(bounds))[0], jac=True, bounds=bounds).x
    return [max(values[1] / values[0], _LEAST_SCALE - 1), *(values[2:] * spread / values[0])]


def _matches(model: Recommender, users: Ints, items: Ints) -> Floats:
    """The part of these scores that comes from the vectors, where that can be weighed apart."""
    if not isinstance(forward := model.structure, Forward):
        return np.zeros(items.shape)
    queries, keys = forward.queries(users).cpu().numpy(), forward.keys.cpu().numpy()
    return np.column_stack([(queries * keys[column]).sum(axis=1) for column in items.T])


def tailored(
    model: Recommender, groups: UserGroups, coefficients: Coefficients, strength: float
) -> Recommender:
    """Each of these groups gets a weight for its matches, and a bonus for each item."""
    graph, weights = model.graph, model.weights
    bonuses = torch.zeros(len(groups.labels) + 1, len(graph.items))
    scales = torch.ones(len(bonuses))
    for number, label in enumerate(groups.labels):
        if label in coefficients:
            more, *rest = strength * np.array(coefficients[label])
            row = group_features(graph, np.flatnonzero(groups.of_user == number)) @ rest
            bonuses[number], scales[number] = torch.from_numpy(row - np.median(row)), 1 + more
    of_user = torch.from_numpy(np.append(groups.of_user, len(groups.labels)))
    if GROUP_OF_USER in weights:
        (old, new), of_user = torch.stack([weights[GROUP_OF_USER], of_user]).unique(
            dim=1, return_inverse=True
        )
        bonuses, scales = (
            weights[GROUP_BONUSES][old] + bonuses[new],
            weights[GROUP_SCALES][old] * scales[new],
        )
    return model.with_weights(
        weights | {GROUP_BONUSES: bonuses, GROUP_SCALES: scales, GROUP_OF_USER: of_user}
    )
