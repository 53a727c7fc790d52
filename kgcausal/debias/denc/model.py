"""DENC as a Recommender. See docs/denc.md.

Loss: squared error weighted by propensity ^ -strength, plus strength x balance x Wasserstein.
Intervention: the rating if the item were shown, with the confounder as a covariate.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from pydantic import Field
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.base.arrays import Floats
from kgcausal.debias.denc.balance import imbalance
from kgcausal.debias.denc.exposure import Exposure
from kgcausal.debias.denc.node2vec import node2vec
from kgcausal.debias.diagrams import Diagram
from kgcausal.debias.needs import friends_of
from kgcausal.graph import Edges, KnowledgeGraph
from kgcausal.models.network import Weights
from kgcausal.models.parameters import Parameters
from kgcausal.models.ratings.factors import FactorSettings, widened
from kgcausal.models.ratings.mf import MF
from kgcausal.models.ratings.problem import Problem, Ridges
from kgcausal.models.ratings.rows import Rows
from kgcausal.models.state import Tensors
from kgcausal.models.trainer import Trained

_STRENGTHS = (0.25, 0.5, 1.0)
# Propensities are estimates, so a correction may cost no more than this of the plain error.
_TOLERANCE = 0.002


class DENCSettings(FactorSettings):
    strength: float | None = Field(default=None, ge=0, le=1)
    confounder: bool = True
    item_exposure: bool = True
    balance: float = Field(default=0.01, ge=0)
    clip: float = Field(default=10.0, ge=1)
    social_dim: int = Field(default=16, ge=1, le=1024)


class _Problem(Problem):
    def __init__(
        self,
        model: DENC,
        graph: KnowledgeGraph,
        user_weights: Floats,
        friends: csr_array,
        confounder: Floats,
    ) -> None:
        super().__init__(model, graph, graph, user_weights)
        settings = model.settings
        self._confounder, self._strength = confounder * settings.confounder, 0.0
        self._exposure = Exposure(
            graph.train.matrix, friends, confounder, settings.item_exposure, settings.seed
        )
        self._plain: dict[str, tuple[Rows, Floats]] = {}

    def rows_of(self, edges: Edges) -> Rows:
        rows = super().rows_of(edges)
        affinity = self._exposure.affinity(rows.users, rows.items) * self.settings.confounder
        return replace(rows, covariates=np.column_stack([affinity, self._confounder[rows.users]]))

    def _weighted(self, part: str, strength: float) -> Rows:
        if part not in self._plain:
            rows = getattr(self, part)
            inverses: Floats = 1 / self._exposure.propensities(rows.users, rows.items)
            self._plain[part] = rows, inverses.clip(max=self.settings.clip * np.median(inverses))
        rows, inverses = self._plain[part]
        return rows.weighted(inverses**strength)

    def correct(self, strength: float) -> None:
        self._strength, self.rows = strength, self._weighted("rows", strength)
        if len(self.graph.valid):
            self.valid = self._weighted("valid", strength)

    def loss(self, weights: Weights, rows: Rows) -> Tensor:
        value, balance = super().loss(weights, rows), self._strength * self.settings.balance
        return value + balance * imbalance(weights, rows, self.rng) if balance else value

    def refine(
        self, folds: Sequence[Problem], ridges: Ridges, fits: list[Trained[Parameters]]
    ) -> list[Trained[Parameters]]:
        """Raise the strength while the weighted error falls, and the plain one hardly rises."""
        own = [fold for fold in folds if isinstance(fold, _Problem)]

        def errors(trained: list[Trained[Parameters]]) -> list[float]:
            ratings = [fold.predicted(fit.network) for fold, fit in zip(own, trained, strict=True)]
            pairs = list(zip(own, ratings, strict=True))
            return [
                sum(fold._weighted("valid", power).error(found) for fold, found in pairs)
                for power in (0, 1)
            ]

        given, chosen, (plain, weighted) = self.settings.strength, 0.0, errors(fits)
        for strength in _STRENGTHS if given is None else filter(None, [given]):
            for fold in own:
                fold.correct(strength)
            found = errors(trained := [fold.fit(ridges) for fold in own])
            if given is None and (found[0] > plain * (1 + _TOLERANCE) or found[1] >= weighted):
                break
            chosen, fits, weighted = strength, trained, found[1]
        self.correct(chosen)
        return fits

    def figures(self) -> dict[str, float]:
        return {"strength": self._strength}

    def settled(self, weights: Tensors) -> Tensors:
        """As MF's weights: the affinity is a product of two vectors, and the rest a user's bias."""
        effects, confounder = weights.pop("effects"), torch.from_numpy(self._confounder).float()
        weights["user_bias"] = weights["user_bias"] + confounder @ effects[1:]
        return widened(weights, effects[0] * confounder, torch.from_numpy(self._exposure.audiences))


class DENC(MF):
    """Ratings without the influence of friends on what is seen (Li et al. 2021; docs/denc.md).

    Args:
        strength: From 0 to 1: the power of the weights and the scale of balancing. Tuned by
            default.
        confounder: False leaves out the covariate that stands for the social network.
        item_exposure: False gives the paper's propensity, which does not depend on the item.
        balance: The weight of the Wasserstein distance between seen and unseen items.
        clip: The largest weight, as a multiple of the median row's.
        social_dim: The length of a user's vector in the network of friends.
        **settings: The others are `MF`'s.

    Examples:
        >>> log = kc.datasets.simulate_circles(users=200, items=120).confounded
        >>> kc.DENC(max_steps=20).fit(log).recommend("7", k=3).shape
        (3, 4)
    """

    name = "denc"
    settings_type = DENCSettings
    settings: DENCSettings
    diagram = Diagram(
        "friends -> exposure -> rating, friends -> rating", "exposure", "rating", ("friends",)
    )

    def _posing(
        self, graph: KnowledgeGraph, user_weights: Floats
    ) -> Callable[[KnowledgeGraph], Problem]:
        friends, settings = friends_of(graph, self.name), self.settings
        confounder = node2vec(friends, settings.social_dim, settings.seed, self.device)
        return lambda part: _Problem(self, part, user_weights, friends, confounder)
