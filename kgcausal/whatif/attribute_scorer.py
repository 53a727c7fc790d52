"""Edits to an item's own attributes, under one layer: no score moves but that item's."""

from __future__ import annotations

from functools import cached_property

import torch
from torch import Tensor
from torch.linalg import vecdot

from kgcausal.models.backbone.encoders import pooled
from kgcausal.models.backbone.network import HalfSpace
from kgcausal.models.network import SOFTENING
from kgcausal.whatif.cases import Cases
from kgcausal.whatif.ragged import positions
from kgcausal.whatif.scorer import CLOSE_CALL, Scorer
from kgcausal.whatif.subsets import NEVER
from kgcausal.whatif.tables import Tables


class AttributeScorer(Scorer):
    cost = 1
    _at_once = 1024

    def __init__(self, cases: Cases) -> None:
        super().__init__(cases)
        self._tables = tables = self.model.cached(Tables)
        forward, self._queries = tables.forward, self.ranking.queries[cases.rows]
        before = vecdot(self._queries, forward.keys[cases.items]) + forward.bias[cases.items]
        self._offsets = cases.margins - before

    def _margins(self, owners: Tensor, changes: Tensor) -> Tensor:
        tables, items = self._tables, self.cases.items[owners]
        vectors = tables.item_vectors(tables.attributes.after(items, changes), items)
        return self._offsets[owners] + tables.matches(self._queries[owners], vectors, items)

    def scores(self, owners: Tensor, changes: Tensor) -> Tensor:
        cases = self.cases
        own = cases.bars[owners] + self._margins(owners, changes)
        before = self.ranking.scores[cases.rows[owners]]
        return before.scatter_(1, cases.items[owners, None], own[:, None])

    @cached_property
    def _half_spaces(self) -> list[HalfSpace] | None:
        tables, items = self._tables, self.cases.items
        vectors, falls = tables.forward.item_vectors[items], self.cases.margins - CLOSE_CALL
        return tables.network.half_spaces(tables.weights, self._queries, vectors, items, falls)

    @cached_property
    def _parts(self) -> tuple[Tensor, Tensor]:
        """Each item's vector without any attribute, and the sum of its attributes' features."""
        sums = self._tables.attributes.sums[self.cases.items]
        return self._tables.item_vectors(torch.zeros_like(sums), self.cases.items), sums

    def _share(self, counts: Tensor) -> Tensor:
        """Of an attribute's vector in its item's, where the item has so many."""
        return self._tables.forward.propagation.scale * pooled(torch.ones_like(counts), counts)

    def removal_bounds(
        self, owners: Tensor, attributes: Tensor, most: int
    ) -> tuple[Tensor, Tensor] | None:
        """Removing the set S leaves the vector h = b - a * (sum of z over S), with a and b fixed by
        the size of S. It lies in a half-space only if direction . h < bar * |h|, and for any r > 0,
        |h| <= (|h|^2 + r^2) / 2r. In |h|^2, each member's products with the other members are at
        most its largest products with any others. So the bound is a sum over the members.
        """
        if self._half_spaces is None:
            return None
        features = self._tables.attributes[attributes]
        bare, sums = (p[owners] for p in self._parts)
        unread, sizes = features[:, None, :, -1] == 0, positions(most, owners)[:, None] + 1
        a, gains, needs = self._share(sums[:, None, -1:] - sizes), [], []
        for columns, directions, bars, linear in self._half_spaces:
            z, directions = features[..., columns], directions[owners, None]
            b = torch.addcmul(bare[:, None, columns], a, sums[:, None, columns])
            gram = z @ z.mT
            own = gram.diagonal(0, 1, 2).clone()[..., None]
            gram.masked_fill_(unread, NEVER).diagonal(0, 1, 2).fill_(NEVER)
            products = torch.cat([own, gram.topk(most - 1).values], dim=2).cumsum(dim=2).mT
            dots = a * (directions @ z.mT).masked_fill_(unread, NEVER)
            growths = a * (a * products - 2 * b @ z.mT)
            squares = vecdot(b, b) + SOFTENING
            # The bound is tightest where r is the length that the likeliest set leaves.
            likeliest = growths.gather(2, dots[:, :1].topk(most).indices.expand(-1, most, -1))
            r = torch.maximum(squares + likeliest.tril().sum(dim=2), squares / 16).sqrt()
            weights = bars[owners, None].clip(min=0) / (2 * r)
            if linear is not None:  # it raises the bar, and so counts |h| times
                longest = (squares + growths.topk(most).values.tril().sum(dim=2)).clip(min=0).sqrt()
                dots += longest[..., None] * (linear[owners, None] @ features.mT).clip(min=0)
            gains.append(dots.addcmul(weights[..., None], growths).masked_fill_(unread, NEVER))
            needs.append(vecdot(b, directions) - weights * (squares + r * r) - CLOSE_CALL)
        return torch.stack(gains, dim=2), torch.stack(needs, dim=2)

    def may_swap(self, owners: Tensor, olds: Tensor, news: Tensor) -> Tensor:
        """All pairs from one matrix product, where scoring them would form a vector for each."""
        if self._half_spaces is None:
            return super().may_swap(owners, olds, news)
        features, (bare, sums) = self._tables.attributes, (part[owners] for part in self._parts)
        # All the attributes that the model does not read are alike.
        rows, places = features.rows[news].unique(return_inverse=True)
        kept, added = sums - features[olds], features.table[rows]
        a, inside = self._share(kept[:, -1:] + added[:, -1]), []
        for columns, directions, bars, linear in self._half_spaces:
            rest, one, other = bare[:, columns], kept[:, columns], added[:, columns]
            probes = torch.stack([directions[owners], rest, one])
            along = vecdot(probes, one)[..., None] + probes @ other.T
            crossed = 2 * along[2] - vecdot(one, one)[:, None] + vecdot(other, other)
            squares = vecdot(rest, rest)[:, None] + SOFTENING + a * (2 * along[1] + a * crossed)
            dots = vecdot(probes[0], rest)[:, None] + a * along[0]
            sides = dots * squares.rsqrt()
            if linear is not None:
                sides += linear[owners] @ added.T + vecdot(linear[owners], kept - sums)[:, None]
            inside.append(sides < bars[owners, None] + CLOSE_CALL)
        return torch.stack(inside).any(dim=0)[:, places]
