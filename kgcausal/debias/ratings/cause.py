"""Causal embeddings, CausE (Bonner and Vasile 2018). It needs a `random` column of 0 and 1.

Loss: squared error with two item tables, one for the rows shown at random and one for the others,
which share the users and are tied by an L1 penalty. Only random rows validate.
Intervention: items are shown at random, so the first table serves.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import torch
from pydantic import Field
from torch import Tensor

from kgcausal.base.errors import DataError
from kgcausal.debias.diagrams import Diagram
from kgcausal.debias.needs import flags
from kgcausal.graph import Edges, KnowledgeGraph
from kgcausal.models.network import Weights
from kgcausal.models.ratings.factors import FactorSettings, standardised
from kgcausal.models.ratings.mf import MF
from kgcausal.models.ratings.problem import Problem
from kgcausal.models.ratings.rows import Rows
from kgcausal.models.sparse import take
from kgcausal.models.state import Tensors


class CausESettings(FactorSettings):
    tie: float = Field(default=3.0, ge=0)


class _Problem(Problem):
    def rows_of(self, edges: Edges) -> Rows:
        """The covariate marks the logged rows, and its effect is their shift in the mean."""
        logged = 1 - flags(edges.data, "random", CausE.name)
        return replace(super().rows_of(edges), covariates=logged[:, None])

    @cached_property
    def valid(self) -> Rows:
        rows = super().valid
        at_random = rows.covariates[:, 0] == 0
        return rows[at_random] if at_random.any() else rows

    def extras(self, learned: Tensors) -> Tensors:
        return {"logged": torch.zeros(self.shape[1], 1 + self.settings.dim)}

    def loss(self, weights: Weights, rows: Rows) -> Tensor:
        differences = take(weights["logged"], rows.items)
        shifts = differences[:, 0] + (differences[:, 1:] * take(weights["users"], rows.users)).sum(
            dim=1
        )
        predicted = (
            standardised(weights, rows) + torch.tensor(rows.covariates[:, 0]).to(shifts) * shifts
        )
        tie = self.settings.tie * weights["logged"].abs().sum() / len(self.rows)
        return self.mean(rows, self.errors(predicted, rows)) + tie

    def settled(self, weights: Tensors) -> Tensors:
        return {name: values for name, values in weights.items() if name != "logged"}


class CausE(MF):
    """Ratings, learnt with a few rows that were shown at random (Bonner and Vasile 2018).

    The interactions need a `random` column of 0 and 1.

    Args:
        tie: The penalty that ties the item vectors of the random rows to those of the others.
        **settings: The others are `MF`'s.

    Examples:
        >>> log = kc.datasets.simulate_circles(users=200, items=120, random_rows=2).confounded
        >>> kc.debias.CausE(max_steps=20).fit(log).recommend("7", k=3).shape
        (3, 4)
    """

    name = "cause"
    settings_type = CausESettings
    problem_type = _Problem
    diagram = Diagram(
        "chance -> shown -> seen rating, taste -> seen rating",
        "shown",
        "seen rating",
        hidden=("taste",),
    )

    def _prepared(self, graph: KnowledgeGraph) -> KnowledgeGraph:
        if not flags(graph.train.log.data, "random", self.name).any():
            raise DataError("cause needs some rows that were shown at random, with random = 1")
        return graph
