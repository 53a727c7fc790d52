"""The path sampler, rewarded for cutting a disparity, after CFairER (Wang et al. 2024).

It learns off a log of random removals. The lists after each are ranked once, and then say what that
removal would do to any number of made-up disparities. It sees no attribute's id, so what it learns
holds for other attributes and other groups.
"""

from __future__ import annotations

import copy

import numpy as np
import torch
from torch import Tensor

from kgcausal.base.arrays import Bools, Floats, Ints, column_sizes
from kgcausal.explain.draws import drawn_orders, log_probabilities
from kgcausal.explain.policy import ATTRIBUTE_FEATURES, USER_FEATURES, Policy, View
from kgcausal.explain.reinforce import policy_gradient
from kgcausal.fairness.cause_features import DEPTH, ListFeatures
from kgcausal.fairness.cause_search import TRIES, Candidates, Removals, Trials
from kgcausal.fairness.disparities import ExposureDisparity
from kgcausal.graph import EdgeType, KnowledgeGraph
from kgcausal.metrics.exposure import exposure
from kgcausal.metrics.ranking import slots_changed
from kgcausal.models import Recommender
from kgcausal.models.ranking import EMPTY
from kgcausal.models.settings import Settings
from kgcausal.models.trainer import train
from kgcausal.models.validation import clearly_above
from kgcausal.runtime.progress import progress_bar

LOGGED, USERS = 64, 256  # removals, and the users who are ranked after each
_DISPARITIES, _WATCHED = 192, 48  # of which the last so many only judge what was learnt
_BATCH, _WALKS, _STEPS = 24, 16, 80
_SETTINGS = Settings(learning_rate=0.03, weight_decay=0.0)
_LEADERS = 8  # a feature's unit is the mean size of so many of its largest values
_ESTIMATE = (
    0.2  # the policy starts as greedy on the first feature, and this leaves it room to learn
)


def untrained_sampler(model: Recommender) -> Policy:
    return Policy(len(model.graph.attributes.relations), model.settings.seed).requires_grad_(False)


def _view(estimates: Floats, features: Floats, relations: Ints, real: Bools) -> View:
    """For [disparity, candidate]."""
    columns = np.concatenate([estimates[..., None], features], axis=-1) * real[..., None]
    units = np.sort(np.abs(columns), axis=1)[:, -_LEADERS:].mean(axis=1, keepdims=True)
    columns = columns / units.clip(min=1e-300) * np.r_[_ESTIMATE, np.ones(ATTRIBUTE_FEATURES - 1)]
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
    view = _view(trials.estimates(chosen)[None], trials.features[None], relations, real)
    return policy.attend(view).logits[0].numpy()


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
        rewards = gains[cases, None].expand(orders.shape).gather(2, orders[..., :TRIES]).mean(dim=2)
        return policy_gradient(rewards, log_probabilities(logits, orders, torch.tensor(TRIES)))

    def cuts(policy: Policy) -> Floats:
        picks = policy.attend(some(slice(-_WATCHED, None))).logits.topk(TRIES).indices
        return gains[-_WATCHED:].gather(1, picks).mean(dim=1).numpy()

    learner = copy.deepcopy(policy).requires_grad_()
    trained = train(
        learner, loss, _SETTINGS, steps=_STEPS, description="Training the sampler"
    ).network
    return trained if clearly_above(cuts(trained), cuts(policy)) else policy


def _log(model: Recommender, rng: np.random.Generator) -> tuple[View, Tensor] | None:
    """What the policy sees of each made-up disparity, and each logged removal's gain there."""
    graph, width = model.graph, len(model.graph.items)
    k, users = min(10, max(width // 4, 1)), np.sort(rng.permutation(len(graph.users))[:USERS])
    removals = Removals(model, graph.excluded.matrix, users, k)
    slots = exposure(removals.unedited, width)
    weights = (slots @ graph.item_attributes.matrix) * Candidates.removable(
        model, EdgeType.ITEM_ATTRIBUTES
    )
    if (count := min(LOGGED, int(np.count_nonzero(weights)))) < 2 * TRIES:
        return None
    attributes = rng.choice(len(weights), count, replace=False, p=weights / weights.sum())
    lost, churn = np.zeros((count, width)), np.zeros(count)
    with progress_bar("Logging removals", count, "attributes") as bar:
        for row, attribute in enumerate(attributes.tolist()):
            lists = removals.without([Candidates.edit(model, EdgeType.ITEM_ATTRIBUTES, attribute)])
            lost[row] = (slots - exposure(lists, width)) / (2 * slots.sum())
            churn[row] = slots_changed(removals.unedited, lists).mean()
            bar.update()
    items = removals.deep(DEPTH * k)
    features = ListFeatures(graph, users, items, k, attributes)
    favours, defining = zip(
        *(_made_up(graph, slots, attributes, rng) for _ in range(_DISPARITIES)), strict=True
    )
    seen = np.array([features(favour[items] * (items != EMPTY)) for favour in favours])
    real = ~np.array(defining)
    gains = (np.array(favours) @ lost.T - ExposureDisparity.churn_price * churn) * real
    gains /= np.abs(gains).max(axis=1, keepdims=True).clip(min=1e-300)
    return _view(
        seen[..., 0], seen, graph.attributes.relation_of[attributes], real
    ), torch.from_numpy(gains)


def _made_up(
    graph: KnowledgeGraph, slots: Floats, logged: Ints, rng: np.random.Generator
) -> tuple[Floats, Bools]:
    """For each item, from 1 if its side gets too many slots to -1; and the attributes that say so.

    The sides are by popularity, or by the values of a relation.
    """
    if rng.random() < 0.25:
        counts = column_sizes(graph.train.matrix)
        is_head = counts > np.quantile(counts, rng.uniform(0.5, 0.95))
        return 2.0 * is_head - 1, np.zeros(len(logged), dtype=bool)
    relations = graph.attributes.relation_of
    relation = relations[rng.choice(logged)]
    held = graph.item_attributes.matrix[:, relations == relation]
    excess = slots @ held / slots.sum() - held.mean(axis=0)
    signs = np.sign(excess * rng.normal(0.5, 1, len(excess)))
    defining = relations[logged] == relation
    return held @ signs / held.sum(axis=1).clip(min=1), defining & ((~defining).sum() >= TRIES)
