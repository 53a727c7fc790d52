"""Fit the default form's links, and settle on validation how they blend with its vectors."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.base.arrays import Floats, Ints
from kgcausal.graph import KnowledgeGraph
from kgcausal.models.backbone.forward import Forward
from kgcausal.models.backbone.links import LinkFitter, add_links
from kgcausal.models.ranking import largest, leave_out, top_k
from kgcausal.models.sparse import SparseOperator, sparse_weights
from kgcausal.models.validation import K, Validation, some_users
from kgcausal.runtime.progress import progress_bar

_TEMPERATURE_FACTORS = (0.7, 1.0, 1.4, 2.0)
_LINK_WEIGHTS = (0.0, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 64.0)
_RIDGE_STEP, _RIDGE_TRIES = 3.0, 4
_FAR_AHEAD = 1.1  # links that beat the vectors by so much are worth two more fits
# Links cannot be explained by attributes, so they get no more say than this much NDCG is worth.
_TOLERANCE = 0.01


class Blender:
    def __init__(
        self, graph: KnowledgeGraph, settings: Any, user_weights: Floats, device: torch.device
    ) -> None:
        self._graph, self._settings, self._device = graph, settings, device
        self._user_weights = user_weights
        self._fitted: dict[float, csr_array] = {}

    @cached_property
    def _fitter(self) -> LinkFitter:
        return LinkFitter(self._graph.train.matrix, self._user_weights, self._device)

    def _links(self, ridge: float) -> csr_array:
        if ridge not in self._fitted:
            self._fitted[ridge] = self._fitter.fit(ridge)
        return self._fitted[ridge]

    def choose(self, forward: Forward, validation: Validation | None) -> dict[str, float]:
        weight, factor = self._settings.link_weight, 1.0
        if validation is None:
            ridge = self._fitter.first_ridge if weight else 0.0
        else:
            of_vectors = validation.of_scores(lambda u: forward.scores(u, forward.histories[u]))
            alone, ridge = (0.0, 0.0) if weight == 0 else self._best_ridge(validation, of_vectors)
            factor, weight = self._best_blend(forward, validation, ridge, alone)
        temperature = factor * float(forward.weights["temperature"])
        return {"temperature": temperature, "link_weight": weight or 0.0, "link_ridge": ridge}

    def weights(self, chosen: Mapping[str, float]) -> dict[str, Tensor]:
        weights = {"temperature": torch.tensor(chosen["temperature"], dtype=torch.float32)}
        if weight := chosen["link_weight"]:
            weights |= sparse_weights("link", weight * self._unit_links(chosen["link_ridge"]))
        return weights

    def _link_scores(self, links: csr_array, users: Ints) -> Tensor:
        rows = self._graph.train.matrix
        scores = torch.zeros(len(users), rows.shape[1], dtype=torch.float32, device=self._device)
        return leave_out(add_links(scores, rows[users], SparseOperator(links, scores)), rows, users)

    def _best_ridge(self, validation: Validation, of_vectors: float) -> tuple[float, float]:
        """Walk from the first ridge, down or else up, for as long as validation improves."""
        with progress_bar("Linking items", None, "fits") as bar:

            def attempt(ridge: float) -> tuple[float, float]:
                scores = self._link_scores(self._links(ridge), validation.users)
                bar.update()
                return validation.of_lists(_top(scores)), ridge

            best = attempt(self._fitter.first_ridge)
            for step in (1 / _RIDGE_STEP, _RIDGE_STEP):
                for _ in range(_RIDGE_TRIES):
                    if (other := attempt(best[1] * step))[0] <= best[0]:
                        break
                    best = other
                if best[1] != self._fitter.first_ridge:
                    break
            if best[0] > _FAR_AHEAD * of_vectors:
                finer = (attempt(best[1] * _RIDGE_STEP**power) for power in (-0.5, 0.5))
                best = max(best, *finer, key=lambda tried: tried[0])
        return best

    def _unit_links(self, ridge: float) -> csr_array:
        """Scaled so that their own top ten score 1 on average, on any data."""
        graph, none = self._graph, csr_array((len(self._graph.items),) * 2)
        if not ridge or not (links := self._links(ridge)).nnz:
            return none
        users = some_users(np.unique(graph.train.sources), len(graph.items), self._settings.seed)
        top = top_k(self._link_scores(links, users), K).scores
        return links / top[top > 0].mean() if (top > 0).any() else none

    def _best_blend(
        self, forward: Forward, validation: Validation, ridge: float, alone: float
    ) -> tuple[float, float]:
        """The factor on the temperature and the link weight that serve best.

        It leans towards the vectors, but never so far as to do worse than the links `alone`.
        """
        settings, links, users = self._settings, self._unit_links(ridge), validation.users
        factors = (1.0,) if settings.temperature else _TEMPERATURE_FACTORS
        weights = _LINK_WEIGHTS if settings.link_weight is None else (settings.link_weight,)
        matches = leave_out(forward.queries(users) @ forward.keys.T, validation.holdout.seen, users)
        linked = self._link_scores(links, users).nan_to_num_(neginf=0.0)
        scores, results = torch.empty_like(linked), {}
        for factor, weight in product(factors, weights if links.nnz else (0.0,)):
            torch.add(forward.bias, matches, alpha=1 / factor, out=scores)
            results[factor, weight] = validation.of_lists(_top(scores.add_(linked, alpha=weight)))
        explainable = len(forward.network.attributes.read) > 0
        best = max(results.values())
        floor = min(max(best * (1 - _TOLERANCE * explainable), alone), best)
        return min(
            (choice for choice, ndcg in results.items() if ndcg >= floor),
            key=lambda choice: (choice[0] * choice[1], -results[choice]),
        )


def _top(scores: Tensor) -> Ints:
    """Lists for tuning, where the order of ties does not matter."""
    return largest(scores, min(K, scores.shape[1]))[1].cpu().numpy()
