"""Train the path sampler by REINFORCE, on rewards from flips that the model confirms."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from kgcausal.arrays import Floats, Ints
from kgcausal.explain.case import Case, Inquiry
from kgcausal.explain.features import view_of, walk_features
from kgcausal.explain.policy import MASKED, Policy
from kgcausal.explain.question import Question
from kgcausal.explain.searches import changes_at, draw_orders, is_walk
from kgcausal.explain.spaces import AttributeSpace, Space, SubsetSpace
from kgcausal.explain.swaps import SwapSpace
from kgcausal.graph import Layer
from kgcausal.graph.changes import NONE
from kgcausal.models import Recommender
from kgcausal.models.settings import Settings
from kgcausal.models.sparse import take
from kgcausal.models.trainer import train
from kgcausal.whatif import Evaluator
from kgcausal.whatif.standing import Standing

_USERS = 200
_ITEMS_PER_USER = 3
_CASES_PER_STEP = 6  # of each kind
_ORDERS, _WALKS = 4, 12  # drawn for each case
_STEPS, _STEPS_WITHOUT_FAST_PATH = 120, 40
_FLIP = 0.1
_ENTROPY = 0.05
_SETTINGS = Settings(learning_rate=0.03, weight_decay=0.0)


def train_policy(model: Recommender, users: Ints, seed: int) -> Policy:
    rng = np.random.default_rng(seed)
    policy = Policy(len(model.graph.attributes.relations), seed)
    cases = _cases(model, rng.permutation(users)[:_USERS], rng)
    kinds = [
        _Episodes([space(case) for case in cases], rng) for space in (AttributeSpace, SwapSpace)
    ]
    kinds = [episodes for episodes in kinds if episodes.spaces]
    if not kinds:
        return policy.requires_grad_(False)

    def loss(policy: Policy) -> Tensor:
        return torch.stack([episodes.loss(policy) for episodes in kinds]).sum()

    steps = _STEPS if Evaluator(model).is_fast else _STEPS_WITHOUT_FAST_PATH
    policy.to(model.device)
    trained = train(policy, loss, _SETTINGS, steps=steps, description="Training the sampler")
    return trained.network.cpu()


def _cases(model: Recommender, users: Ints, rng: np.random.Generator) -> list[Case]:
    inquiry = Inquiry(model, Question())
    if Layer.ITEM_ATTRIBUTES not in inquiry.layers or not len(inquiry.graph.item_attributes):
        return []
    cases = []
    k = min(inquiry.question.k, max(len(inquiry.graph.items) // 4, 1))
    for standing in Standing.of(model, users, k):
        if len(standing.leaders) > k:
            taste = inquiry.taste(standing.user)
            # The top of a list is hardest to move, so it has the most to teach.
            for place in draw_orders(-np.log(np.arange(k) + 1), 1, rng)[0, :_ITEMS_PER_USER]:
                cases.append(
                    Case(inquiry, standing, taste, int(standing.leaders[place]), place + 1)
                )
    return cases


class _Episodes:
    """Walks from cases of one kind."""

    def __init__(self, spaces: list[Space], rng: np.random.Generator) -> None:
        self.spaces = [space for space in spaces if space.max_size]
        self._views = [view_of(space) for space in self.spaces]
        self._rng = rng

    def loss(self, policy: Policy) -> Tensor:
        chosen = self._rng.integers(len(self.spaces), size=_CASES_PER_STEP)
        attention = policy.attend([self._views[case] for case in chosen])
        losses = []
        for row, case in enumerate(chosen):
            space = self.spaces[case]
            odds = attention.odds[row, : len(self._views[case].relations)]
            if isinstance(space, SwapSpace):
                losses.append(self._swap_loss(policy, attention.query[row], odds, space))
            else:
                assert isinstance(space, SubsetSpace)
                losses.append(self._removal_loss(odds, space))
        return torch.stack(losses).mean()

    def _removal_loss(self, odds: Tensor, space: SubsetSpace) -> Tensor:
        """Each walk takes first hops until it draws the stop, whose log-odds are zero."""
        odds = torch.cat([odds, odds.new_zeros(1)])
        orders = draw_orders(_host(odds), _WALKS, self._rng)
        stops = (orders == len(space.changes)).argmax(axis=1)
        kept = np.arange(space.max_size) < stops[:, None]
        batch = changes_at(space, np.where(kept, orders[:, : space.max_size], NONE))
        draws = np.minimum(stops + 1, space.max_size)
        return _reinforce(_log_chances(odds, orders, draws), _rewards(space, batch))

    def _swap_loss(self, policy: Policy, query: Tensor, odds: Tensor, space: SwapSpace) -> Tensor:
        orders = draw_orders(_host(odds), _ORDERS, self._rng)
        walks = space.edits_of(orders)
        features = torch.from_numpy(walk_features(space, orders, walks)).to(odds)
        second = policy.walk_odds(query, features)
        second = second.masked_fill(torch.from_numpy(~is_walk(walks)).to(odds.device), MASKED)
        # An order is judged by its likeliest walk. Walks compete across orders, as they do in use.
        best = walks[np.arange(_ORDERS), _host(second.argmax(dim=1))]
        first = _log_chances(odds, orders, np.full(_ORDERS, space.max_size))
        second = second.flatten().log_softmax(dim=0)
        noise = self._rng.gumbel(size=(_WALKS, len(second)))
        drawn = (_host(second) + noise).argmax(axis=1)
        rewards = _rewards(space, np.concatenate([best, walks.reshape(-1, *best.shape[1:])[drawn]]))
        chances = take(second, drawn)
        return _reinforce(first, rewards[:_ORDERS]) + _reinforce(chances, rewards[_ORDERS:])


def _host(values: Tensor) -> np.ndarray:
    return values.detach().cpu().numpy()


def _log_chances(odds: Tensor, orders: Ints, draws: Ints) -> Tensor:
    """Of making the first `draws` choices of each order, one by one (Plackett-Luce)."""
    ordered = odds.expand(orders.shape).gather(1, torch.from_numpy(orders).to(odds.device))
    steps = ordered - ordered.flip(1).logcumsumexp(dim=1).flip(1)
    made = np.arange(orders.shape[1]) < draws[:, None]
    return (steps * torch.from_numpy(made).to(odds)).sum(dim=1)


def _rewards(space: Space, batch: Ints) -> Floats:
    """The flip, and how far the item moved, which tells walks apart where all or none flip."""
    leads = space.leads(batch)
    return _FLIP * (leads < 0) - np.arcsinh(leads / space.case.standing.spread)


def _reinforce(log_chances: Tensor, rewards: Floats) -> Tensor:
    """Each walk's baseline is the mean of the others. The entropy term keeps second-best walks
    in order, which a search with a budget above one relies on."""
    returns = torch.from_numpy(rewards).to(log_chances) - _ENTROPY * log_chances.detach()
    advantages = (returns - returns.mean()) * len(returns) / (len(returns) - 1)
    return -(advantages * log_chances).mean()
