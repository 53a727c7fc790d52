"""DENC as a Recommender. See docs/denc.md.

Loss: squared error weighted by propensity ^ -strength, plus strength x balance x Wasserstein.
Intervention: the rating if the item were shown, with the confounder as a covariate.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from pydantic import Field
from scipy.sparse import csr_array, triu

from kgcausal.arrays import Floats
from kgcausal.debias.denc.balance import imbalance
from kgcausal.debias.denc.exposure import Exposure
from kgcausal.debias.denc.node2vec import node2vec
from kgcausal.errors import DataError
from kgcausal.graph import Edges, KnowledgeGraph
from kgcausal.models.parameters import Parameters
from kgcausal.models.ratings.factors import Factoriser, FactorSettings, Ridges, Rows, predicted
from kgcausal.models.ratings.mf import MF, choices
from kgcausal.models.ratings.tuning import tuned
from kgcausal.models.recommender import Tensors
from kgcausal.models.trainer import Trained
from kgcausal.models.validation import UNTUNED_STEPS, tuning_graph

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


class DENC(MF):
    name = "denc"
    settings_type = DENCSettings
    settings: DENCSettings

    def _train(
        self, graph: KnowledgeGraph, user_weights: Floats
    ) -> tuple[Tensors, dict[str, float]]:
        settings = self.settings
        Rows.of(graph.train, user_weights, self.name)
        upper = triu(graph.friends.matrix.maximum(graph.friends.reverse), k=1, format="csr")
        if not upper.nnz:
            raise DataError("denc needs a friends table; without one, use mf")
        friends = upper + upper.T
        confounder = node2vec(friends, settings.social_dim, settings.seed, self.device)

        def study(part: KnowledgeGraph) -> _Study:
            return _Study(self, part, user_weights, friends, confounder)

        ridges, steps = Ridges(vectors=settings.ridge or Ridges.vectors), UNTUNED_STEPS
        strength = settings.strength or 0.0
        if (tuning := tuning_graph(graph, settings.seed)) is not None:
            ridges, strength, trained = (final := study(tuning)).choose()
            steps = trained.steps
        if tuning is not graph:
            trained = (final := study(graph)).fit(ridges, strength, steps=steps)
        return final.folded(trained), choices(ridges, trained.steps) | {"strength": strength}


class _Study:
    def __init__(
        self,
        model: DENC,
        graph: KnowledgeGraph,
        user_weights: Floats,
        friends: csr_array,
        confounder: Floats,
    ) -> None:
        self._settings, self._graph, self._user_weights = model.settings, graph, user_weights
        self._confounder = confounder * model.settings.confounder
        self._exposure = Exposure(
            graph.train.matrix,
            friends,
            confounder,
            model.settings.item_exposure,
            model.settings.seed,
        )
        self._factoriser = Factoriser(graph.train.matrix.shape, model.settings, model.device)
        self._rows, self._inverses = self._rows_of(graph.train)

    def _rows_of(self, edges: Edges) -> tuple[Rows, Floats]:
        """With their inverse propensities, clipped at a multiple of the median."""
        rows = Rows.of(edges, self._user_weights, DENC.name)
        affinity = self._exposure.affinity(rows.users, rows.items) * self._settings.confounder
        inverses = 1 / self._exposure.propensities(rows.users, rows.items)
        covariates = np.column_stack([affinity, self._confounder[rows.users]])
        return replace(rows, covariates=covariates), inverses.clip(
            max=self._settings.clip * np.median(inverses)
        )

    def fit(self, ridges: Ridges, strength: float, **stopping: Any) -> Trained[Parameters]:
        weight, shape = strength * self._settings.balance, self._graph.train.matrix.shape
        penalty = imbalance(self._rows, shape, weight, self._settings.seed) if weight else None
        return self._factoriser.fit(
            self._rows.weighted(self._inverses**strength), ridges, penalty=penalty, **stopping
        )

    def choose(self) -> tuple[Ridges, float, Trained[Parameters]]:
        """Raise the strength while the weighted error falls, and the plain one hardly rises."""
        valid, inverses = self._rows_of(self._graph.valid)
        ridges, best = tuned(self._factoriser, self._rows, valid, self._settings.ridge)
        if (given := self._settings.strength) is not None:
            return (
                ridges,
                given,
                self.fit(ridges, given, valid=valid.weighted(inverses**given)) if given else best,
            )

        def errors(trained: Trained[Parameters]) -> tuple[float, float]:
            ratings = predicted(trained.network.weights(), valid)
            return valid.error(ratings), valid.weighted(inverses).error(ratings)

        chosen, (plain, weighted) = 0.0, errors(best)
        for strength in _STRENGTHS:
            trained = self.fit(ridges, strength, valid=valid.weighted(inverses**strength))
            if (found := errors(trained))[0] > plain * (1 + _TOLERANCE) or found[1] >= weighted:
                break
            chosen, best, weighted = strength, trained, found[1]
        return ridges, chosen, best

    def folded(self, trained: Trained[Parameters]) -> Tensors:
        """As MF's weights: the affinity is a product of two vectors, and the rest a user's bias."""
        weights = trained.network.settled()
        effects, confounder = weights.pop("effects"), torch.from_numpy(self._confounder).float()
        return weights | {
            "users": torch.cat([weights["users"], effects[0] * confounder], dim=1),
            "items": torch.cat(
                [weights["items"], torch.from_numpy(self._exposure.audiences).float()], dim=1
            ),
            "user_bias": weights["user_bias"] + confounder @ effects[1:],
        }
