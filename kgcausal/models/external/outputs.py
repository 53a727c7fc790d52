"""What an outside model returns, as scores by position."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from kgcausal.base.arrays import Floats, Ints
from kgcausal.base.errors import KgcausalError, ScoreError
from kgcausal.graph import KnowledgeGraph
from kgcausal.models.network import Encoded

ROUND_OFF = 1e-4  # of the scores' spread: what float32 and the order of sums may account for
UNSTEADY = "the model gives other scores each time: call its eval() first"

Decoder = Callable[[Tensor, Tensor], Tensor]  # users' and items' vectors, row by row, to scores


@dataclass(frozen=True)
class Order:
    """The model's row for each of the graph's users and items: -1 where it has none."""

    users: Ints
    items: Ints
    shape: tuple[int, int]  # how many the model has


class Output:
    """`raw` is a matrix of scores, the users' and the items' vectors, or a function from a 2 x n
    tensor of pairs to n scores."""

    def __init__(self, raw: Any, order: Order, decoder: Decoder | None = None) -> None:
        self._order, self._decoder, self._raw = order, decoder, raw
        self.vectors: tuple[Tensor, Tensor] | None = None
        if isinstance(raw, tuple | list) and len(raw) == 2:
            users, items = self.vectors = _tensor(raw[0]), _tensor(raw[1])
            fits = (len(users), len(items)) == order.shape
            fits &= decoder is not None or users.shape[1] == items.shape[1]
            self._check(fits, f"vectors of the shapes {tuple(users.shape)}, {tuple(items.shape)}")
        elif not callable(raw):
            self._raw = _tensor(raw)
            self._check(self._raw.shape == order.shape, f"the shape {tuple(self._raw.shape)}")

    def _check(self, fits: bool, found: str) -> None:
        if not fits:
            users, items = self._order.shape
            raise KgcausalError(f"the model gives {found}, for {users:,} users and {items:,} items")

    @torch.no_grad()
    def scores(self, users: Ints) -> Tensor:
        """Minus infinity for what the model does not know, which no list then holds."""
        rows, columns = self._order.users[users], self._order.items
        scores = self._rows(rows.clip(min=0)).double().cpu()[:, columns.clip(min=0)]
        unknown = torch.from_numpy((rows < 0)[:, None] | (columns < 0))
        return check_scores(scores).masked_fill_(unknown, -torch.inf)

    def user_vectors(self) -> Floats | None:
        if self.vectors is None:
            return None
        rows = self._order.users
        return self.vectors[0].double().cpu().numpy()[rows] * (rows >= 0)[:, None]

    def dot_product(self) -> Encoded | None:
        """What the model does not know gets a vector of zeros."""
        if self.vectors is None or self._decoder is not None:
            return None
        sides = zip(self.vectors, (self._order.users, self._order.items), strict=True)
        users, items = (pad(vectors.double().cpu(), (0, 0, 0, 1))[rows] for vectors, rows in sides)
        return Encoded(lambda some, _: users[some], items, torch.zeros_like(items[:, 0]))

    def _rows(self, rows: Ints) -> Tensor:
        if self.vectors is not None and self._decoder is None:
            return self.vectors[0][rows].double() @ self.vectors[1].double().T
        if not callable(self._raw) and self.vectors is None:
            return self._raw[rows]
        # One user a call, so that round-off does not depend on who else is in the batch.
        scores = torch.empty(len(rows), self._order.shape[1], dtype=torch.float64)
        for place, row in enumerate(rows.tolist()):
            found = self._decoded(row)
            self._check(found.numel() == scores.shape[1], f"{found.numel():,} scores for one user")
            scores[place] = found.flatten()
        return scores

    def _decoded(self, user: int) -> Tensor:
        if self.vectors is not None and self._decoder is not None:
            users, items = self.vectors
            return self._decoder(users[user].expand(len(items), -1), items)
        items = torch.arange(self._order.shape[1])
        return self._raw(torch.stack([torch.full_like(items, user), items]))


def check_scores(scores: Tensor) -> Tensor:
    if scores.numel() and not scores.max() < torch.inf:
        raise ScoreError("the model gives scores that are NaN or infinite")
    return scores


def check_graph(graph: object) -> None:
    if not isinstance(graph, KnowledgeGraph):
        raise KgcausalError(f"give the model's KnowledgeGraph, not a {type(graph).__name__}")


def _tensor(values: Any) -> Tensor:
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiub":
        values = torch.from_numpy(np.require(values, requirements=["C", "W"]))
    if not isinstance(values, Tensor) or values.ndim != 2:
        found = f"{type(values).__name__} {tuple(getattr(values, 'shape', ())) or ''}".strip()
        raise KgcausalError(
            f"a model must give a matrix of scores, or two of vectors, not a {found}"
        )
    return values.detach()


def agree(expected: Tensor, found: Tensor) -> bool:
    known = torch.isfinite(expected)
    spread = float(expected[known].std(correction=0)) if known.any() else 0.0
    return torch.allclose(expected, found, rtol=1e-6, atol=ROUND_OFF * spread)


@contextmanager
def evaluating(*callables: object) -> Iterator[None]:
    """No gradients, and no dropout in those that are modules. Their modes are put back."""
    modules = [m for one in callables if isinstance(one, nn.Module) for m in one.modules()]
    training = [module for module in modules if module.training]
    try:
        for module in training:
            module.training = False
        with torch.no_grad():
            yield
    finally:
        for module in training:
            module.training = True


def order_of(graph: KnowledgeGraph, users: pd.Index, items: pd.Index) -> Order:
    rows = users.get_indexer(graph.users.index), items.get_indexer(graph.items.index)
    for kind, places, ids in (("user", rows[0], users), ("item", rows[1], items)):
        if (places < 0).all():
            raise KgcausalError(f"none of the {kind} ids, such as {ids[0]!r}, is in the graph")
    return Order(*rows, (len(users), len(items)))
