"""First-order estimates of what single changes do to items' scores. They only order searches.

Each is a tensor [case, attribute] or [case, item], with a last column of zeros for NONE.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.linalg import vecdot
from torch.nn.functional import pad

from kgcausal.base.arrays import row_sizes
from kgcausal.models.backbone.encoders import pooled
from kgcausal.models.network import inverse_norm
from kgcausal.whatif.cases import Cases
from kgcausal.whatif.ragged import positions, sent
from kgcausal.whatif.tables import Tables

_BELOW, _ABOVE = 8, 2  # history edits are judged against the rivals this near the list's end


class Effects:
    """From the graph alone, for a model whose insides are unknown. Positive helps the item."""

    def __init__(self, cases: Cases) -> None:
        self._cases, self._ranking, self._graph = cases, cases.ranking, cases.ranking.model.graph

    def _sent(self, effects: np.ndarray) -> Tensor:
        return pad(sent(effects, self._ranking.scores.device), (0, 1))

    @cached_property
    def of_attributes(self) -> Tensor:
        """The share of the history that has the attribute, weighted by its rarity."""
        held = self._graph.item_attributes
        histories = self._graph.train.matrix[self._ranking.users[self._cases.table[0]]]
        shares = (histories @ held.matrix).toarray() / row_sizes(histories).clip(min=1)[:, None]
        rarity = np.log(len(self._graph.items) / row_sizes(held.reverse).clip(min=1))
        return self._ranking.spreads[self._cases.rows, None] * self._sent(shares * rarity)

    @cached_property
    def of_items(self) -> Tensor:
        """The cosine between the item's users and each other item's users."""
        rows, items = self._graph.train, self._cases.table[1]
        lengths = np.sqrt(row_sizes(rows.reverse).clip(min=1))
        common = (rows.reverse[items] @ rows.matrix).toarray()
        return self._sent(common / lengths / lengths[items, None])

    @cached_property
    def contrast(self) -> Tensor:
        """[case, item]: the weights that give the item's score less the mean of its rivals'."""
        cases, k = self._cases, self._ranking.k
        rivals = self._ranking.leading[cases.rows, max(k - _ABOVE, 0) : k + _BELOW]
        shares = ((rivals >= 0) & (rivals != cases.items[:, None])).double()
        contrast = torch.zeros_like(self._ranking.scores[cases.rows])
        shares /= shares.sum(dim=1, keepdim=True).clip(min=1)
        contrast.scatter_add_(1, rivals.clip(min=0), -shares)
        return contrast.scatter_(1, cases.items[:, None], 1.0)

    @cached_property
    def beside_rivals(self) -> Tensor:
        """The cosine of users with the item, less that with its rivals."""
        rows = self._graph.train
        lengths = np.sqrt(row_sizes(rows.reverse).clip(min=1))
        of_users = (csr_array(self.contrast.cpu().numpy() / lengths) @ rows.reverse).toarray()
        return self._sent((rows.reverse @ of_users.T).T / lengths)

    def geometry(self, owners: Tensor, attributes: Tensor) -> tuple[Tensor, Tensor]:
        """An attribute vector's length beside its item's, and how much lies along that."""
        return torch.zeros_like(attributes).double(), torch.zeros_like(attributes).double()


class Gradients(Effects):
    """Autograd's, of the backbone's own formula, through the item's and the user's vector."""

    @cached_property
    def _tables(self) -> Tables:
        return self._ranking.model.cached(Tables)

    @cached_property
    @torch.enable_grad()
    def of_attributes(self) -> Tensor:
        tables, cases, features = self._tables, self._cases, self._tables.attributes
        sums = features.sums[cases.items].requires_grad_()
        vectors = tables.item_vectors(sums, cases.items)
        scores = tables.matches(self._ranking.queries[cases.rows], vectors, cases.items)
        (gradients,) = torch.autograd.grad(scores.sum(), sums)
        return (gradients @ features.table.T)[:, features.rows]

    @cached_property
    @torch.enable_grad()
    def of_items(self) -> Tensor:
        tables, forward, cases = self._tables, self._tables.forward, self._cases
        contrast = self.contrast
        totals, degrees = (part[cases.rows] for part in self._ranking.totals)
        degrees = degrees.clip(min=1)  # an empty history has no gradient of its own
        queries = forward.queries_given(cases.users, totals.requires_grad_(), degrees)
        (gradients,) = torch.autograd.grad(vecdot(queries, contrast @ forward.keys).sum(), totals)
        effects = gradients @ tables.messages.T + pad((forward.links @ contrast.T).T, (0, 1))
        items = positions(effects.shape[1], effects)
        return effects * tables.strengths(cases.users[:, None], items)

    def geometry(self, owners: Tensor, attributes: Tensor) -> tuple[Tensor, Tensor]:
        features, items = self._tables.attributes, self._cases.items[owners]
        vectors, own = self._tables.forward.item_vectors[items], features[attributes][..., :-1]
        scales = inverse_norm(vecdot(vectors, vectors))
        shares = pooled(scales, features.sums[items, -1])
        return own.norm(dim=-1) * shares, vecdot(own, vectors) * scales * shares
