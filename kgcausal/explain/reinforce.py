"""Train the path sampler by REINFORCE, on rewards from flips that the model confirms."""

from __future__ import annotations

import copy
from dataclasses import replace
from itertools import cycle

import numpy as np
import torch
from torch import Tensor

from kgcausal.base.arrays import Floats, Ints
from kgcausal.explain.features import item_vectors
from kgcausal.explain.inquiry import Inquiry
from kgcausal.explain.policy import Policy
from kgcausal.explain.question import Question
from kgcausal.explain.spaces import SPACES, Space
from kgcausal.graph import EdgeType
from kgcausal.models import Recommender
from kgcausal.models.ranking import CELLS_AT_ONCE
from kgcausal.models.settings import Settings
from kgcausal.models.trainer import train
from kgcausal.models.validation import clearly_above
from kgcausal.whatif.evaluator import has_fast_path, scorer_for
from kgcausal.whatif.scorer import Scorer

_USERS = 200
# The steps, and the cases in each: with a fast path, for batches of histories, and by plain passes.
_FAST, _BATCHED, _PLAIN = (120, 12), (400, 12), (40, 4)
_MAX_EDITS = (1, 2, 3, 5, 5, 8)  # each step draws one
_ROUNDS = (1, 1, 2)  # of walks for each case, when weights are compared
_FLIP = 0.1
_ENTROPY = 0.02
_LEARNING_RATE, _VALIDATIONS = 0.03, 5


def untrained_policy(model: Recommender, vectors: Tensor | None = None) -> Policy:
    by_recency = model.reads_order and not has_fast_path(model)
    policy = Policy(len(model.graph.attributes.relations), model.settings.seed, vectors, by_recency)
    return policy.to(model.device, torch.float64).requires_grad_(False)


def train_policy(model: Recommender, users: Ints) -> Policy:
    graph, seed, is_fast = model.graph, model.settings.seed, has_fast_path(model)
    # Gradients say all that item vectors could.
    policy = untrained_policy(model, None if is_fast else item_vectors(graph, seed))
    k, rng = min(Question().k, max(len(graph.items) // 4, 1)), np.random.default_rng(seed)
    widest = max(len(graph.items), len(graph.attributes))
    users = rng.permutation(users)[: min(_USERS, max(8 * CELLS_AT_ONCE // widest, 1))]
    cases = Inquiry(model, Question(k=k)).lists_of(users)
    cases = cases.take(cases.with_rivals)
    kinds: dict[type[Space], Floats] = {}
    for kind in SPACES if len(cases) else ():
        if kind.edge_type in model.responds_to - {EdgeType.MODALITIES}:
            # The top of a list is hardest to move, so it has the most to teach.
            weights = (kind(cases).max_sizes > 0).cpu().numpy() / np.sqrt(cases.table[2])
            kinds |= {kind: weights / weights.sum()} if weights.any() else {}
    if not kinds:
        return policy
    is_batched = scorer_for(model, EdgeType.INTERACTIONS).cost < Scorer.cost
    (steps, count), turns = _FAST if is_fast else _BATCHED if is_batched else _PLAIN, cycle(kinds)

    def sample(count: int) -> Space:
        inquiry = Inquiry(model, Question(k=k, max_edits=int(rng.choice(_MAX_EDITS))))
        some = cases.take(rng.choice(len(cases), count, p=kinds[kind := next(turns)]))
        return kind(replace(some, inquiry=inquiry, seed=int(rng.integers(2**62))))

    def loss(policy: Policy) -> Tensor:
        space = sample(count)
        episodes = space.episodes(policy)
        return torch.stack(
            [policy_gradient(_rewards(space, m), logs) for logs, m in episodes]
        ).sum()

    def some_spaces(size: int) -> list[Space]:
        return [sample(size) for _ in range(max(len(kinds), steps // 25))]

    def quality(policy: Policy) -> float:
        """REINFORCE can drift to walks that change nothing, so the best weights seen are kept."""
        found = ((space, _best_margins(space, policy)) for space in watched)
        return sum(float(((best < 0) + _FLIP * _rewards(s, best)).mean()) for s, best in found)

    def flips(policy: Policy, spaces: list[Space]) -> Floats:
        return (
            torch.cat([_best_margins(one, policy)[:, 0] < 0 for one in spaces])
            .double()
            .cpu()
            .numpy()
        )

    watched = some_spaces(4 * count)
    settings = Settings(
        learning_rate=_LEARNING_RATE,
        weight_decay=0.0,
        validate_every=steps // _VALIDATIONS,
        patience=steps,
    )
    trained = train(
        copy.deepcopy(policy).requires_grad_(),
        loss,
        settings,
        validate=quality,
        steps=steps,
        description="Training the sampler",
    )
    # The best of several looks good by chance, so it has to show its gain on other cases.
    fresh = some_spaces(min((32 if is_fast else 4) * count, len(cases)))
    is_better = clearly_above(flips(trained.network, fresh), flips(policy, fresh), errors=2)
    return trained.network if is_better else policy


def _rewards(space: Space, margins: Tensor) -> Tensor:
    """The flip, and how far the item moved, which tells walks apart where all or none flip."""
    spreads = space.cases.ranking.spreads[space.cases.rows, None]
    return _FLIP * (margins < 0) - (margins / spreads).arcsinh()


def _best_margins(space: Space, policy: Policy) -> Tensor:
    """Of a short search, as a column. A space remembers its answers, so this takes a new one."""
    space = type(space)(space.cases)
    propose, heard = space.guided(sum(_ROUNDS), policy), space.cases.margins[:, None][:, :0]
    for count in _ROUNDS:
        if (walks := propose(heard, count)).shape[1]:
            heard = torch.cat([heard, space.margins_of_all(walks)], dim=1)
    return heard.amin(dim=1, keepdim=True)


def policy_gradient(rewards: Tensor, log_probabilities: Tensor) -> Tensor:
    """A walk's baseline is its case's mean, and its unit the spread there, since models differ
    in scale. The entropy term keeps second-best walks in order, which later tries rely on."""
    returns = rewards / (rewards.std(dim=1, keepdim=True) + 1e-3)
    returns = returns - _ENTROPY * log_probabilities.detach()
    return -((returns - returns.mean(dim=1, keepdim=True)) * log_probabilities).mean()
