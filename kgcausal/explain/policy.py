"""The path sampler's policy: attention over the two hops of a walk, after CERec (Wang et al.)."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from kgcausal.arrays import Floats, Ints
from kgcausal.explain.features import (
    ATTRIBUTE_FEATURES,
    USER_FEATURES,
    WALK_FEATURES,
    View,
    view_of,
    walk_features,
)
from kgcausal.explain.spaces import Space
from kgcausal.explain.swaps import SwapSpace

_WIDTH = 32
_GREEDY_START = 20.0
MASKED = -1e9


class Attention(NamedTuple):
    """A batch of cases after the first hop."""

    odds: Tensor  # [case, attribute]
    query: Tensor  # [case, width]


class Policy(nn.Module):
    """A query made from the user attends to the item's attributes, then to the items beyond."""

    def __init__(self, relations: int, seed: int = 0) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(seed)

        def matrix(rows: int, columns: int = _WIDTH, scale: float = 1.0) -> nn.Parameter:
            values = torch.randn(rows, columns, generator=generator, dtype=torch.float32)
            return nn.Parameter(values * scale / max(rows, 1) ** 0.5)

        self.relations = matrix(relations, scale=0.1)
        self.attribute_key = matrix(ATTRIBUTE_FEATURES)
        self.walk_key = matrix(WALK_FEATURES)
        self.user_query = matrix(USER_FEATURES + _WIDTH)
        self.first_query = matrix(_WIDTH, scale=0.1)
        self.second_query = matrix(_WIDTH, scale=0.1)
        self.attribute_prior = matrix(ATTRIBUTE_FEATURES, 1, scale=0.0)
        self.walk_prior = matrix(WALK_FEATURES, 1, scale=0.0)
        # Training starts from a soft form of greedy: first-order effect out, minus effect in.
        with torch.no_grad():
            self.attribute_prior[0] = self.walk_prior[0] = _GREEDY_START
            self.walk_prior[ATTRIBUTE_FEATURES] = -_GREEDY_START

    @classmethod
    def restored(cls, weights: Mapping[str, Tensor]) -> Policy:
        policy = cls(len(weights["relations"]))
        policy.load_state_dict(weights)
        return policy.requires_grad_(False)

    def attend(self, views: Sequence[View]) -> Attention:
        device = self.relations.device
        user, attributes, relations = (
            pad_sequence([torch.from_numpy(part) for part in parts], batch_first=True).to(device)
            for parts in zip(*views, strict=True)
        )
        sizes = torch.tensor([len(view.relations) for view in views], device=device)[:, None]
        real = torch.arange(attributes.shape[1], device=device) < sizes
        kinds = self.relations.index_select(0, relations.flatten()).view(*relations.shape, -1)
        keys = nn.functional.leaky_relu(attributes @ self.attribute_key + kinds) * real[..., None]
        query = torch.tanh(torch.cat([user, keys.sum(dim=1) / sizes], dim=1) @ self.user_query)
        odds = keys @ (query @ self.first_query)[..., None] / _WIDTH**0.5
        odds = odds + attributes @ self.attribute_prior
        return Attention(odds[..., 0].masked_fill(~real, MASKED), query)

    def walk_odds(self, query: Tensor, walks: Tensor) -> Tensor:
        """For one case: the log-odds of walks, whose features are on the last axis."""
        keys = nn.functional.leaky_relu(walks @ self.walk_key)
        return keys @ (query @ self.second_query) / _WIDTH**0.5 + (walks @ self.walk_prior)[..., 0]


class PolicyGuide:
    """A trained policy, as the guide of one search. It is on the host, as the search is."""

    def __init__(self, policy: Policy, space: Space) -> None:
        self._policy = policy
        self._attention = policy.attend([view_of(space)])

    def first_hop(self) -> Floats:
        return self._attention.odds[0].numpy().astype(np.float64)

    def second_hop(self, space: SwapSpace, orders: Ints, walks: Ints) -> Floats:
        features = torch.from_numpy(walk_features(space, orders, walks))
        return self._policy.walk_odds(self._attention.query[0], features).numpy()
