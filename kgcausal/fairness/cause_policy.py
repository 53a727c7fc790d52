"""The path sampler's attention policy, turned on the causes of a disparity, after CFairER.

Attention prunes the suspects to a few actions. A logging policy that explores among those picks
what is tried, and the policy learns from the whole log, corrected by clipped importance weights.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from kgcausal.arrays import Floats, Ints
from kgcausal.explain.features import ATTRIBUTE_FEATURES, USER_FEATURES, View
from kgcausal.explain.policy import Policy
from kgcausal.explain.searches import draw_orders
from kgcausal.fairness.cause_search import TRIES, Round, Suspects
from kgcausal.models.settings import Settings
from kgcausal.models.trainer import train

_ACTIONS = 24
_EXPLORATION = 0.15  # the uniform share of the logging policy
_MAX_WEIGHT = float(np.exp(3))
_UPDATES = 10
_SETTINGS = Settings(learning_rate=0.05, weight_decay=0.0)


class _Logged(NamedTuple):
    view: View  # of the actions that were left after pruning
    picks: Ints
    chances: Floats  # of each pick, under the logging policy
    rewards: Floats


class CausePolicy:
    def __init__(self, suspects: Suspects, seed: int) -> None:
        self._suspects, self._rng = suspects, np.random.default_rng(seed)
        self._policy = Policy(relations=int(suspects.layers.max()) + 1, seed=seed)
        self._log: list[_Logged] = []

    def _view(self, state: Round, actions: Ints) -> View:
        tried = ~np.isnan(state.measured)
        # Estimates are put on the scale of the exact gains, as far as the tries so far show it.
        estimates = state.estimates / max(np.abs(state.estimates[state.open]).max(), 1e-12)
        unit = max(np.abs(state.measured[tried]).max(initial=0), 1e-12)
        gains = np.where(tried, state.measured / unit, 0)
        columns = (
            np.where(tried, gains, estimates),
            estimates,
            gains,
            tried,
            np.log(self._suspects.holders) / 5,
            np.log1p(self._suspects.surprise) / 3,
        )
        features = np.zeros((len(actions), ATTRIBUTE_FEATURES), dtype=np.float32)
        features[:, : len(columns)] = np.column_stack(columns)[actions]
        context = np.zeros(USER_FEATURES, dtype=np.float32)
        context[:2] = 1, state.progress
        return View(context, features, self._suspects.layers[actions])

    def _odds(self, state: Round, actions: Ints) -> Tensor:
        return self._policy.attend([self._view(state, actions)]).odds[0].detach()

    def pick(self, state: Round) -> Ints:
        actions = state.open[
            self._odds(state, state.open).argsort(descending=True)[:_ACTIONS].numpy()
        ]
        chances = (1 - _EXPLORATION) * self._odds(state, actions).softmax(0).numpy()
        chances += _EXPLORATION / len(actions)
        picks = draw_orders(np.log(chances), 1, self._rng)[0, :TRIES]
        self._log.append(_Logged(self._view(state, actions), picks, chances[picks], np.empty(0)))
        return actions[picks]

    def learn(self, gains: Floats) -> None:
        advantages = (gains - gains.mean()) / max(gains.std(), 1e-9)
        self._log[-1] = self._log[-1]._replace(rewards=advantages)
        train(self._policy, self._loss, _SETTINGS, steps=_UPDATES)

    def _loss(self, policy: Policy) -> Tensor:
        log_chances = policy.attend([entry.view for entry in self._log]).odds.log_softmax(dim=1)
        terms = []
        for row, entry in zip(log_chances, self._log, strict=True):
            picked = row.index_select(0, torch.from_numpy(entry.picks))
            weights = (picked.detach().exp() / torch.from_numpy(entry.chances)).clip(
                max=_MAX_WEIGHT
            )
            terms.append(-(weights * torch.from_numpy(entry.rewards) * picked).mean())
        return torch.stack(terms).mean()
