"""The path sampler's attention policy, turned on the causes of a disparity, after CFairER.

Attention prunes the candidates to a few actions. A logging policy that explores among those picks
what is tried, and the policy learns from the whole log, corrected by clipped importance weights.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from kgcausal.base.arrays import Floats, Ints
from kgcausal.explain.policy import ATTRIBUTE_FEATURES, USER_FEATURES, Policy, View
from kgcausal.fairness.cause_search import TRIES, Candidates, Round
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
    probabilities: Floats  # of each pick, under the logging policy
    rewards: Floats


class CausePolicy:
    def __init__(self, candidates: Candidates, seed: int) -> None:
        self._candidates, self._rng = candidates, np.random.default_rng(seed)
        self._policy = Policy(relations=int(candidates.edge_types.max()) + 1, seed=seed)
        self._log: list[_Logged] = []

    def _view(self, state: Round, actions: Ints) -> View:
        tried = ~np.isnan(state.measured)
        # Estimates are put on the scale of the exact gains, as far as the tries so far show it.
        estimates = state.estimates / np.abs(state.estimates[state.open]).max(initial=1e-12)
        unit = np.abs(state.measured[tried]).max(initial=1e-12)
        gains = np.where(tried, state.measured / unit, 0)
        columns = (
            np.where(tried, gains, estimates),
            estimates,
            gains,
            tried,
            np.log(self._candidates.holders) / 5,
            np.log1p(self._candidates.surprise) / 3,
        )
        features = np.zeros((len(actions), ATTRIBUTE_FEATURES), dtype=np.float32)
        features[:, : len(columns)] = np.column_stack(columns)[actions]
        context = np.zeros(USER_FEATURES, dtype=np.float32)
        context[:2] = 1, state.progress
        parts = context, features, self._candidates.edge_types[actions], actions >= 0
        user, attributes, relations, real = (torch.from_numpy(part)[None] for part in parts)
        return View(user, attributes, relations, real)

    def _logits(self, state: Round, actions: Ints) -> Tensor:
        return self._policy.attend(self._view(state, actions)).logits[0].detach()

    def pick(self, state: Round) -> Ints:
        actions = state.open[
            self._logits(state, state.open).argsort(descending=True)[:_ACTIONS].numpy()
        ]
        probabilities = (1 - _EXPLORATION) * self._logits(state, actions).softmax(0).numpy()
        probabilities += _EXPLORATION / len(actions)
        picks = np.argsort(-np.log(probabilities) - self._rng.gumbel(size=len(actions)))[:TRIES]
        self._log.append(
            _Logged(self._view(state, actions), picks, probabilities[picks], np.empty(0))
        )
        return actions[picks]

    def learn(self, gains: Floats) -> None:
        advantages = (gains - gains.mean()) / np.maximum(gains.std(), 1e-9)
        self._log[-1] = self._log[-1]._replace(rewards=advantages)
        train(self._policy, self._loss, _SETTINGS, steps=_UPDATES)

    def _loss(self, policy: Policy) -> Tensor:
        terms = []
        for entry in self._log:
            row = policy.attend(entry.view).logits[0].log_softmax(dim=0)
            picked = row.index_select(0, torch.from_numpy(entry.picks))
            weights = (picked.detach().exp() / torch.from_numpy(entry.probabilities)).clip(
                max=_MAX_WEIGHT
            )
            terms.append(-(weights * torch.from_numpy(entry.rewards) * picked).mean())
        return torch.stack(terms).mean()
