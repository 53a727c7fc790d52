"""The path sampler's policy: attention over the two hops of a walk, after CERec (Wang et al.)."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

USER_FEATURES, ATTRIBUTE_FEATURES = 5, 8
WALK_FEATURES = 2 * ATTRIBUTE_FEATURES + 4
_WIDTH = 32
_GREEDY_START = 20.0
MASKED = -1e9


class View(NamedTuple):
    """A batch of cases at the first hop."""

    user: Tensor  # [case, feature]
    attributes: Tensor  # [case, attribute, feature]
    relations: Tensor
    real: Tensor  # false for padding


class Attention(NamedTuple):
    """A batch of cases after the first hop."""

    logits: Tensor  # [case, attribute]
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

    def attend(self, view: View) -> Attention:
        user, attributes, relations, real = view
        kinds = self.relations.index_select(0, relations.flatten()).view(*relations.shape, -1)
        keys = nn.functional.leaky_relu(attributes @ self.attribute_key + kinds) * real[..., None]
        mean = keys.sum(dim=1) / real.sum(dim=1, keepdim=True).clip(min=1)
        query = torch.tanh(torch.cat([user, mean], dim=1) @ self.user_query)
        logits = keys @ (query @ self.first_query)[..., None] / _WIDTH**0.5
        logits = (logits + attributes @ self.attribute_prior)[..., 0]
        return Attention(logits.masked_fill(~real, MASKED), query)

    def walk_logits(self, query: Tensor, walks: Tensor) -> Tensor:
        """Of walks [case, order, second hop, feature]."""
        keys, query = nn.functional.leaky_relu(walks @ self.walk_key), query @ self.second_query
        return (keys @ query[:, None, :, None] / _WIDTH**0.5 + walks @ self.walk_prior)[..., 0]
