"""The path sampler, rewarded for cutting a disparity, after CFairER (Wang et al. 2024).

It learns off a log of random removals. The lists after each are ranked once, and then say what that
removal would do to any number of made-up disparities. It sees no attribute's id, so what it learns
holds for other attributes and other groups.
"""

from __future__ import annotations

import copy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from kgcausal.base.arrays import Bools, Floats, Ints
from kgcausal.explain.draws import drawn_orders, log_probabilities
from kgcausal.explain.policy import USER_FEATURES, Policy, View
from kgcausal.explain.reinforce import policy_gradient
from kgcausal.fairness.cause_features import UNITS, ListFeatures
from kgcausal.fairness.cause_search import TRIES, Candidates, Removals, Trials
from kgcausal.fairness.disparities import ExposureDisparity
from kgcausal.fairness.item_groups import POPULARITY, ItemGroups
from kgcausal.graph import EdgeType
from kgcausal.metrics.exposure import exposure
from kgcausal.metrics.ranking import slots_changed
from kgcausal.models import Recommender
from kgcausal.models.settings import Settings
from kgcausal.models.trainer import train
from kgcausal.models.validation import clearly_above
from kgcausal.runtime.progress import progress_bar

LOGGED, USERS = 64, 256  # removals, and the users who are ranked after each
_DISPARITIES, _WATCHED = 192, 48  # of which the last so many only judge what was learnt
_BATCH, _WALKS, _STEPS = 32, 16, 150
_SETTINGS = Settings(learning_rate=0.15, weight_decay=0.0)
_PICKS = 3  # in a walk
_LEADERS = 8
_DISTURBANCE = 0.25  # of the logarithms of a made-up disparity's targets
_ESTIMATE = 0.2  # the scale of the feature on which the policy starts as greedy


def untrained_sampler(model: Recommender) -> Policy:
    return Policy(len(model.graph.attributes.relations), model.settings.seed).requires_grad_(False)


def _scaled(features: Floats) -> Floats:
    """Over the mean size of the largest few values, for each disparity."""
    largest = np.sort(np.abs(features).reshape(len(features), -1))[:, -_LEADERS:]
    return features / largest.mean(axis=1).clip(min=1e-300)[:, None, None]


def _view(estimates: Floats, features: Floats, relations: Ints, real: Bools) -> View:
    """For [disparity, candidate]."""
    parts = [(_ESTIMATE, estimates[..., None]), *((1, features[..., unit]) for unit in UNITS)]
    columns = np.concatenate(
        [size * _scaled(part * real[..., None]) for size, part in parts], axis=2
    )
    kinds = torch.tensor(relations).expand(real.shape)
    return View(
        torch.ones(len(real), USER_FEATURES),
        torch.from_numpy(columns).float(),
        kinds,
        torch.from_numpy(real),
    )


def logits_of(policy: Policy, trials: Trials, chosen: list[int]) -> Floats:
    """For each candidate: the higher, the sooner it is tried."""
    candidates, graph = trials.candidates, trials.removals.model.graph
    of_items = candidates.edge_types == EdgeType.ITEM_ATTRIBUTES
    relations = np.full(len(of_items), len(graph.attributes.relations))
    relations[of_items] = graph.attributes.relation_of[candidates.attributes[of_items]]
    real = np.ones((1, len(relations)), dtype=bool)
    view = _view(trials.estimates(chosen)[None], trials.seen(chosen)[1][None], relations, real)
    return policy.attend(view).logits[0].numpy()


def _reward(gains: Tensor) -> Tensor:
    """The best cut so far, after each try in turn."""
    return gains.cummax(dim=-1).values.mean(dim=-1)


def trained_sampler(model: Recommender) -> Policy:
    policy, rng = untrained_sampler(model), np.random.default_rng(model.settings.seed)
    if (log := _log(model, rng)) is None:
        return policy
    view, gains = log

    def some(cases: Tensor | slice) -> View:
        return View(
            view.user[cases], view.attributes[cases], view.relations[cases], view.real[cases]
        )

    def loss(policy: Policy) -> Tensor:
        cases = torch.from_numpy(rng.choice(_DISPARITIES - _WATCHED, _BATCH, replace=False))
        logits = policy.attend(some(cases)).logits
        orders = drawn_orders(
            logits, torch.from_numpy(rng.random((_BATCH, _WALKS, gains.shape[1]))).clip(min=1e-12)
        )
        rewards = _reward(gains[cases, None].expand(orders.shape).gather(2, orders[..., :_PICKS]))
        # A disparity counts by how much of it can be cut.
        stakes = gains[cases].amax(dim=1, keepdim=True) / gains.amax(dim=1).mean().clip(min=1e-9)
        return policy_gradient(
            rewards, stakes * log_probabilities(logits, orders, torch.tensor(_PICKS))
        )

    def cuts(policy: Policy) -> Floats:
        picks = policy.attend(some(slice(-_WATCHED, None))).logits.topk(_PICKS).indices
        return _reward(gains[-_WATCHED:].gather(1, picks)).numpy()

    # The whole network would learn the few logged attributes by heart.
    learner = copy.deepcopy(policy)
    learner.attribute_prior.requires_grad_()
    trained = train(
        learner, loss, _SETTINGS, steps=_STEPS, description="Training the sampler"
    ).network
    return trained if clearly_above(cuts(trained), cuts(policy)) else policy


def _questions(
    removals: Removals, slots: Floats, rng: np.random.Generator
) -> tuple[Ints, list[tuple[ItemGroups, Bools]]]:
    """Attributes to log, and each grouping for which enough of them are candidates."""
    model, graph, groupings = removals.model, removals.model.graph, []
    weights = np.zeros(len(graph.attributes))
    for name in (POPULARITY, *graph.attributes.relations) if slots.any() else ():
        groups = ItemGroups.by(graph, name)
        found = Candidates.of(model, ExposureDisparity(groups, graph), removals.unedited)
        groupings.append((groups, found.attributes[found.edge_types == EdgeType.ITEM_ATTRIBUTES]))
        weights[groupings[-1][1]] += 1
    weights *= slots @ graph.item_attributes.matrix
    if not (count := min(LOGGED, int(np.count_nonzero(weights)))):
        return np.arange(0), []
    attributes = rng.choice(len(weights), count, replace=False, p=weights / weights.sum())
    offered = [(groups, np.isin(attributes, found)) for groups, found in groupings]
    return attributes, [one for one in offered if one[1].sum() > TRIES]


def _log(model: Recommender, rng: np.random.Generator) -> tuple[View, Tensor] | None:
    """What the policy sees of each made-up disparity, and each logged removal's gain there."""
    graph, width = model.graph, len(model.graph.items)
    k, users = min(10, max(width // 4, 1)), np.sort(rng.permutation(len(graph.users))[:USERS])
    removals = Removals(model, graph.excluded.matrix, users, k)
    attributes, offered = _questions(removals, slots := exposure(removals.unedited, width), rng)
    if not offered:
        return None
    count = len(attributes)
    after, churn = np.zeros((count, width)), np.zeros(count)
    with progress_bar("Logging removals", count, "attributes") as bar:
        for row, attribute in enumerate(attributes.tolist()):
            lists = removals.without([Candidates.edit(model, EdgeType.ITEM_ATTRIBUTES, attribute)])
            after[row] = exposure(lists, width)
            churn[row] = slots_changed(removals.unedited, lists).mean()
            bar.update()
    items, price = removals.without([], deep=True), ExposureDisparity.churn_price
    features, seen, gains, real = ListFeatures(graph, users, items, k, attributes), [], [], []
    counts = np.vstack([slots, after])
    for number in rng.integers(len(offered), size=_DISPARITIES):
        groups, candidates = offered[number]
        target = groups.target * rng.lognormal(0, _DISTURBANCE, len(groups.target))
        groups = replace(groups, target=target / target.sum())
        shares = counts @ groups.membership / counts.sum(axis=1, keepdims=True).clip(min=1)
        left = np.abs(shares - groups.target).sum(axis=1) / 2
        seen.append(features(ExposureDisparity(groups, graph)))
        gains.append((left[0] - left[1:] - price * churn) * candidates / max(left[0], 1e-9))
        real.append(candidates)
    estimates, described = map(np.array, zip(*seen, strict=True))
    view = _view(estimates, described, graph.attributes.relation_of[attributes], np.array(real))
    return view, torch.from_numpy(np.array(gains))
