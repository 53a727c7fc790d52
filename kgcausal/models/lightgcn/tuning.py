"""Settle on validation what the default form reads: which links, order, and trend."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.base.arrays import Floats, Ints, column_sizes
from kgcausal.models.backbone.forward import Forward
from kgcausal.models.backbone.timelines import Recency
from kgcausal.models.lightgcn.blend import CLEARLY, Blend, Contenders, Scorers, nearly_as_good
from kgcausal.models.lightgcn.terms import LINKS, TRENDS, USUAL, Terms, Tuned, weights_of
from kgcausal.models.validation import CELLS, Validation, clearly_above
from kgcausal.models.walk import walk
from kgcausal.runtime.progress import progress_bar

# A walk's factor, for each hyperparameter of the links.
_STEPS = {"link_ridge": 3.0, "filter_target_power": 1.6, "filter_source_power": 1.3}
_STEPS |= {"transition_target_power": 1.6, "transition_source_power": 1.3}
_RIDGE_A_ROW = 4.0  # the first ridge, for each row that an item has on average
_HOPEFUL = 0.85  # links that start further behind the best are not tuned
_POWER_STEP, _STEEPEST = 1.5, 4.0
_FADING, _SPAN_QUANTILES = 0.7, (0.5, 0.9)
_ALONE = 1024.0  # a weight at which the other terms only break ties
# Links cannot be explained by attributes, so they get no more say than this much NDCG is worth.
_TOLERANCE, _YIELDS = 0.01, (0.7, 0.5, 0.35, 0.25, 0.12, 0.0)


def first_recency(settings: Any) -> Recency:
    """The one under which vectors and links are validated, before it is tuned itself."""
    if settings.recency is not None:
        return Recency(settings.recency)
    return USUAL if settings.may_read_order else Recency()


class Tuner:
    def __init__(self, terms: Terms, forward: Forward, validation: Validation) -> None:
        """`forward` has the histories of `first_recency`."""
        self._terms, self._forward = terms, forward
        self._settings = settings = forward.network.settings
        self._validation, self._timed = validation.widened(8 * CELLS), settings.task != "missing"
        links = ["regression", "filter", "low_pass"]
        links += ["transition"] * settings.may_read_order + ["repeat"] * settings.repeats
        self._links = links * (settings.link_weight != 0)
        self._trends = list(TRENDS) * (self._timed and settings.trend_weight != 0)
        self._tuned = untuned(terms, settings)

    def choose(self) -> dict[str, float]:
        tuned, settings = self._tuned, self._settings
        self._walk_links()
        if self._trends:
            tuned["trend_half_life"] = self._terms.trend.half_life(self._validation)
        contenders = self._contenders(self._forward.histories)
        if settings.may_read_order and settings.recency is None:
            recency = self._best_recency(contenders)
            tuned |= {f"recency_{name}": value for name, value in recency._asdict().items()}
            if recency != USUAL:
                contenders = self._contenders(self._terms.timelines.matrix(recency))
        return used(tuned | self._in_shares(self._best_blend(contenders)))

    def _walk_links(self) -> None:
        terms, tuned, tried = self._terms, self._tuned, {}
        with progress_bar("Linking items", None, "fits") as bar:

            def shortfall(kind: str, name: str = "", value: float = 0.0) -> float:
                values = tuned | {name: value}
                if (key := (kind, *map(values.get, LINKS[kind]))) not in tried:
                    score = terms.scorer(terms.links(kind, values), self._forward.histories)
                    tried[key] = self._validation.of_scores(score)
                    bar.update()
                return 1 / (tried[key] + 1e-9)

            starts = {kind: shortfall(kind) for kind in self._links if LINKS[kind]}
            hopeful = [kind for kind in starts if _HOPEFUL * starts[kind] <= min(starts.values())]
            for kind, name in product(hopeful, _STEPS):
                if name in LINKS[kind]:
                    tuned[name] = walk(partial(shortfall, kind, name), tuned[name], _STEPS[name])

    def _vectors(self, histories: csr_array) -> Callable[[Ints], Tensor]:
        forward = self._forward
        return lambda users: forward.queries(users, histories[users]) @ forward.keys.T

    def _for_all(self, scores: Floats) -> Callable[[Ints], Tensor]:
        row = torch.from_numpy(scores).to(self._forward.bias)
        return lambda users: row.expand(len(users), -1)

    def _contenders(self, histories: csr_array) -> Contenders:
        terms, tuned = self._terms, self._tuned
        scorers = {
            "vectors": self._vectors(histories),
            "popularity": self._for_all(terms.log_counts),
        }
        scorers |= {kind: self._for_all(terms.log_trend(kind, tuned)) for kind in self._trends}
        for kind in self._links:
            scorers[kind] = terms.scorer(terms.unit_links(kind, tuned, histories), histories)
        # In held-out time, the items without rows are just those that are about to appear.
        return Contenders(scorers, self._validation, (terms.log_counts > 0) | (not self._timed))

    def _best_recency(self, contenders: Contenders) -> Recency:
        """Each is judged with its own best weights for the vectors, the links and the bias."""
        terms, blend = self._terms, contenders.likeliest()
        tuned, width = self._tuned | self._in_shares(blend), len(terms.log_counts)
        bias = self._for_all(terms.bias_weights(tuned)["item_bias"].numpy())
        links = csr_array((width, width), dtype=np.float32)
        for kind, weight in weights_of(tuned, "link_weight", LINKS).items():
            links += weight * terms.unit_links(kind, tuned, self._forward.histories)

        @cache
        def fit(recency: Recency) -> Floats:
            histories = terms.timelines.matrix(recency)
            # At one scale, so that the search for the weights starts about right.
            histories *= self._forward.histories.sum() / histories.sum()
            scorers: Scorers = {
                "vectors": self._vectors(histories),
                "bias": bias,
                "links": terms.scorer(links, histories),
            }
            return contenders.rescored(scorers).likelihoods()

        def misfit(power: float) -> float:
            return -float(fit(Recency(min(power, _STEEPEST))).mean())

        def better(simpler: Recency, other: Recency) -> Recency:
            return other if clearly_above(fit(other), fit(simpler), CLEARLY) else simpler

        found = better(Recency(), Recency(min(walk(misfit, USUAL.power, _POWER_STEP), _STEEPEST)))
        powers, spans = (
            (found.power, found.power / _POWER_STEP),
            terms.timelines.pauses(_SPAN_QUANTILES),
        )
        fading = [Recency(power, _FADING, span) for power, span in product(powers, spans)]
        return better(found, max(fading, key=lambda one: fit(one).mean(), default=found))

    def _best_blend(self, contenders: Contenders) -> Blend:
        blend = contenders.likeliest()
        given: Blend = {}
        for total, kinds in (("link_weight", self._links), ("trend_weight", self._trends)):
            if weight := getattr(self._settings, total):
                given |= {kind: weight * share for kind, share in _shares(blend, kinds).items()}
        free = [name for name in blend if name != "vectors" and name not in given]
        blend = contenders.refined(blend | given, free)
        nothing = blend | dict.fromkeys(free, 0.0)
        alone = {name: contenders.gains(nothing | {name: _ALONE}) for name in free}
        leader = max(alone, key=lambda name: alone[name].mean())
        # It must not lose to any one term, such as a plain trending list.
        while blend[leader] < _ALONE and clearly_above(alone[leader], contenders.gains(blend), 0.5):
            blend = blend | {leader: max(2 * blend[leader], 1.0)}
        best, lean = contenders.gains(blend), blend
        for share in _YIELDS if len(self._forward.network.attributes.read) else ():
            less = blend | {kind: share * blend[kind] for kind in self._links if kind in free}
            gains = contenders.gains(less)
            if not nearly_as_good(gains, best, _TOLERANCE) or gains.mean() < alone[leader].mean():
                break
            lean = less
        return lean

    def _in_shares(self, blend: Blend) -> dict[str, float]:
        tuned = {"popularity": blend["popularity"]}
        for total, kinds in (("link_weight", self._links), ("trend_weight", self._trends)):
            tuned[total] = sum(blend[kind] for kind in kinds)
            tuned |= {f"{kind}_share": share for kind, share in _shares(blend, kinds).items()}
        return tuned


def _shares(blend: Blend, kinds: Collection[str]) -> dict[str, float]:
    total = sum(blend[kind] for kind in kinds)
    return {kind: blend[kind] / total if total else 1 / len(kinds) for kind in kinds}


def untuned(terms: Terms, settings: Any) -> dict[str, float]:
    """Where the walks start, and what serves if there are too few rows to tune on."""
    counts = column_sizes(terms.graph.train.matrix)
    return {
        "link_weight": settings.link_weight or 0.0,
        "regression_share": 1.0,
        "link_ridge": _RIDGE_A_ROW * float(counts[counts >= 2].mean() if counts.max() >= 2 else 1),
        **dict.fromkeys(("filter_source_power", "transition_source_power"), 0.7),
        **dict.fromkeys(("filter_target_power", "transition_target_power"), 0.25),
        "trend_weight": settings.trend_weight or 0.0,
        "trend_share": 1.0,
        "trend_half_life": terms.trend.half_life(None),
        "recency_power": settings.recency or 0.0,
    }


def used(tuned: Tuned) -> dict[str, float]:
    """Without the values of terms that do not count."""
    names = ["popularity", "link_weight"]
    for kind in weights_of(tuned, "link_weight", LINKS):
        names += [f"{kind}_share", *LINKS[kind]]
    if trends := weights_of(tuned, "trend_weight", TRENDS):
        names += ["trend_weight", "trend_half_life", *(f"{kind}_share" for kind in trends)]
    names += ["recency_power"] * bool(tuned["recency_power"])
    names += ["recency_fading", "recency_span"] * bool(tuned.get("recency_fading"))
    return {name: float(tuned[name]) for name in names}
