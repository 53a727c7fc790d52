"""Train the path sampler by REINFORCE, on rewards from flips that the model confirms."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from kgcausal.base.arrays import Ints
from kgcausal.explain.inquiry import Inquiry
from kgcausal.explain.policy import Policy
from kgcausal.explain.question import Question
from kgcausal.explain.spaces import SPACES, Space
from kgcausal.models import Recommender
from kgcausal.models.ranking import CELLS_AT_ONCE
from kgcausal.models.settings import Settings
from kgcausal.models.trainer import train
from kgcausal.whatif import Evaluator
from kgcausal.whatif.ragged import positions

_USERS = 200
_CASES_PER_STEP = 6  # of each kind
_STEPS, _STEPS_WITHOUT_FAST_PATH = 120, 40
_TRIED = 4  # walks for each case, when weights are compared
_FLIP = 0.1
_ENTROPY = 0.05
_SETTINGS = Settings(learning_rate=0.03, weight_decay=0.0, validate_every=15, patience=_STEPS)


def train_policy(model: Recommender, users: Ints, seed: int) -> Policy:
    graph, rng = model.graph, np.random.default_rng(seed)
    policy = Policy(len(graph.attributes.relations), seed).to(model.device, torch.float64)
    k = min(Question().k, max(len(graph.items) // 4, 1))
    widest = max(len(graph.items), len(graph.attributes))
    users = rng.permutation(users)[: min(_USERS, max(8 * CELLS_AT_ONCE // widest, 1))]
    cases = Inquiry(model, Question(k=k)).lists_of(users)
    cases = cases.take(cases.with_rivals)
    kinds = []
    for kind in SPACES if len(cases) else ():
        if kind.names_relations and kind.edge_type in model.responds_to:
            # The top of a list is hardest to move, so it has the most to teach.
            weights = (kind(cases).max_sizes > 0).cpu().numpy() / cases.table[2]
            kinds += [(kind, weights / weights.sum())] if weights.any() else []

    def sample(count: int) -> list[Space]:
        seed = int(rng.integers(2**62))
        drawn = ((kind, cases.take(rng.choice(len(cases), count, p=p))) for kind, p in kinds)
        return [kind(replace(some, seed=seed)) for kind, some in drawn]

    def loss(policy: Policy) -> Tensor:
        spaces = sample(_CASES_PER_STEP)
        losses = [_reinforce(space, *one) for space in spaces for one in space.episodes(policy)]
        return torch.stack(losses).sum()

    def quality(policy: Policy) -> float:
        """REINFORCE can drift to walks that change nothing, so the best weights seen are kept."""
        found = (_rewards(space, space.guided(_TRIED, policy)) for space in watched)
        return sum(float(rewards.amax(dim=1).mean()) for rewards in found)

    if not kinds:
        return policy
    steps = _STEPS if Evaluator(model).is_fast else _STEPS_WITHOUT_FAST_PATH
    watched = [space for _ in range(steps // 12) for space in sample(_CASES_PER_STEP)]
    return train(
        policy, loss, _SETTINGS, validate=quality, steps=steps, description="Training the sampler"
    ).network


def _rewards(space: Space, candidates: Tensor) -> Tensor:
    """The flip, and how far the item moved, which tells walks apart where all or none flip."""
    cases, count = space.cases, candidates.shape[1]
    owners = positions(len(cases), candidates).repeat_interleave(count)
    margins = space.margins(owners, candidates.flatten(0, 1)).view(-1, count)
    return _FLIP * (margins < 0) - (margins / cases.ranking.spreads[cases.rows, None]).arcsinh()


def _reinforce(space: Space, log_probabilities: Tensor, candidates: Tensor) -> Tensor:
    """Each walk's baseline is the mean of the others. The entropy term keeps second-best walks in
    order, which a search with a budget above one relies on."""
    returns = _rewards(space, candidates) - _ENTROPY * log_probabilities.detach()
    count = candidates.shape[1]
    advantages = (returns - returns.mean(dim=1, keepdim=True)) * count / (count - 1)
    return -(advantages * log_probabilities).mean()
