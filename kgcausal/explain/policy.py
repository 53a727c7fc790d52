"""The path sampler's policy: attention along user -> item -> attribute -> item, after CERec."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, pad

BANDS = (2, 8, 24, 64, 128, 256)  # item vectors are compared in bands of dimensions, up to these
USER_FEATURES, ITEM_FEATURES, ATTRIBUTE_FEATURES, ANSWER_FEATURES = 5, 10 + len(BANDS), 8, 3
WALK_FEATURES = 2 * ATTRIBUTE_FEATURES + 4
EFFECT_SCALE = 3.0  # the logit of an effect of typical size
MASKED = -1e9
_WIDTH, _ITEM_WIDTH = 32, 16
_GREEDY_START = 20.0


class HistoryView(NamedTuple):
    real: Tensor  # [case, place]: whether there is an item
    items: Tensor  # [item of any history, feature]
    sources: Tensor  # of each edge from such an item to an attribute: its place among the items
    cells: Tensor  # and the attribute's, in the flat table [case, attribute]


class View(NamedTuple):
    """A batch of cases: each user's history, and the attributes that lead on to the item."""

    user: Tensor  # [case, feature]
    attributes: Tensor  # [case, attribute, feature]
    relations: Tensor
    real: Tensor  # false for padding
    history: HistoryView | None = None  # the causes of a disparity have none


class Attention(NamedTuple):
    logits: Tensor  # [case, attribute]: for taking it from the item
    query: Tensor  # [case, width]
    of_items: Tensor  # [case, place]: for taking it from the history
    of_tastes: Tensor  # [case, attribute]: for taking its items from the history


class Policy(nn.Module):
    """One network for every kind. Before training, it is a soft form of greedy."""

    item_vectors: Tensor

    def __init__(
        self,
        relations: int,
        seed: int = 0,
        item_vectors: Tensor | None = None,
        reads_order: bool = False,
    ) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(seed)

        def matrix(rows: int, columns: int = _WIDTH, scale: float = 1.0) -> nn.Parameter:
            values = torch.randn(rows, columns, generator=generator, dtype=torch.float32)
            return nn.Parameter(values * scale / max(rows, 1) ** 0.5)

        self.register_buffer(
            "item_vectors", torch.zeros(0, 0) if item_vectors is None else item_vectors
        )
        self.relations = matrix(relations, scale=0.1)
        self.attribute_key = matrix(ATTRIBUTE_FEATURES)
        self.walk_key = matrix(WALK_FEATURES)
        self.user_query = matrix(USER_FEATURES + _WIDTH)
        self.first_query = matrix(_WIDTH, scale=0.1)
        self.second_query = matrix(_WIDTH, scale=0.1)
        self.item_key = matrix(ITEM_FEATURES, _ITEM_WIDTH)
        self.item_value = matrix(_ITEM_WIDTH, 1, scale=0.0)
        self.message = matrix(_ITEM_WIDTH, scale=0.0)
        self.attribute_values = matrix(_WIDTH, 2, scale=0.0)
        self.item_prior = matrix(ITEM_FEATURES, 1, scale=0.0)
        self.attribute_prior = matrix(ATTRIBUTE_FEATURES, 1, scale=0.0)
        self.walk_prior = matrix(WALK_FEATURES, 1, scale=0.0)
        self.answer_prior = matrix(ANSWER_FEATURES, 1, scale=0.0)
        with torch.no_grad():  # first-order effect out, minus effect in
            self.attribute_prior[0] = self.walk_prior[0] = _GREEDY_START
            self.walk_prior[ATTRIBUTE_FEATURES] = -_GREEDY_START
            self.item_prior[0], self.item_prior[1] = 1, float(reads_order)

    @classmethod
    def restored(cls, weights: Mapping[str, Tensor]) -> Policy:
        """Format 1 has no weights for histories and answers. Theirs start by adding nothing."""
        policy = cls(len(weights["relations"]), item_vectors=weights.get("item_vectors"))
        policy.load_state_dict(policy.state_dict() | dict(weights))
        return policy.requires_grad_(False)

    def attend(self, view: View) -> Attention:
        user, attributes, relations, real, _ = view
        history, items, sources, cells = view.history or _no_history(view)
        # From the user to the items of the history, and on to the attributes that they have.
        hidden = leaky_relu(items @ self.item_key)
        of_items = (EFFECT_SCALE * items @ self.item_prior + hidden @ self.item_value)[:, 0]
        counts = cells.bincount(minlength=real.numel()).clip(min=1).view(*real.shape, 1).to(items)
        sent = torch.cat([hidden, of_items[:, None]], dim=1).index_select(0, sources)
        sums = sent.new_zeros(real.numel(), sent.shape[1]).index_add(0, cells, sent)
        messages, summed = sums.view(*real.shape, -1).split(_ITEM_WIDTH, dim=2)
        # A query made from the user attends to those attributes, as the ways to the item.
        kinds = pad(self.relations, (0, 0, 0, 1)).index_select(0, relations.flatten())
        kinds = kinds.view(*relations.shape, -1)
        keys = attributes @ self.attribute_key + kinds + messages / counts @ self.message
        keys = leaky_relu(keys) * real[..., None]
        mean = keys.sum(dim=1) / real.sum(dim=1, keepdim=True).clip(min=1)
        query = torch.tanh(torch.cat([user, mean], dim=1) @ self.user_query)
        logits = keys @ (query @ self.first_query)[..., None] / _WIDTH**0.5
        logits = (logits + attributes @ self.attribute_prior)[..., 0]
        # An item of the history also gets the worth of the ways that start from it.
        ways, own = (keys @ self.attribute_values / _WIDTH**0.5).split(1, dim=2)
        worth = (ways * counts.rsqrt()).flatten().index_select(0, cells)
        of_items = of_items.index_add(0, sources, worth)
        of_items = of_items.new_zeros(history.shape).masked_scatter(history, of_items)
        lengths = history.sum(dim=1, keepdim=True).clip(min=1).to(items)
        of_tastes = 2 * summed[..., 0] * lengths.rsqrt() + own[..., 0]
        return Attention(logits.masked_fill(~real, MASKED), query, of_items, of_tastes)

    def revision(self, answers: Tensor) -> Tensor:
        """What the model's answers so far add to each option's logit."""
        return EFFECT_SCALE * (answers @ self.answer_prior)[..., 0]

    def walk_logits(self, query: Tensor, walks: Tensor) -> Tensor:
        """Of a swap's last hop, to another item: [case, order, hop, feature]."""
        keys, query = leaky_relu(walks @ self.walk_key), query @ self.second_query
        return (keys @ query[:, None, :, None] / _WIDTH**0.5 + walks @ self.walk_prior)[..., 0]


def _no_history(view: View) -> HistoryView:
    none = view.relations.new_zeros(0)
    return HistoryView(view.real[:, :0], view.user.new_zeros(0, ITEM_FEATURES), none, none)
