"""Settle on validation what the default form reads: order, trend, and which links."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, cached_property, partial
from itertools import product
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.base.arrays import Floats, Ints
from kgcausal.models.backbone.forward import Forward
from kgcausal.models.backbone.timelines import NOW, Recency
from kgcausal.models.lightgcn.blend import CLEARLY, Blend, Contenders, nearly_as_good
from kgcausal.models.lightgcn.terms import LINKS, Terms, Tuned
from kgcausal.models.ranking import rank_users
from kgcausal.models.tasks import has_times
from kgcausal.models.validation import CELLS, K, Validation, clearly_above
from kgcausal.models.walk import walk
from kgcausal.runtime.progress import progress_bar

_POWERS, _USUAL_POWER = (0.35, 0.7, 1.0, 1.5, 2.5), 0.7
_FADING, _SPAN_QUANTILES = 0.7, (0.5, 0.9)
# A walk's factor, for each hyperparameter that has one.
_STEPS = {"link_ridge": 3.0, "filter_target_power": 1.6, "filter_source_power": 1.3}
_STEPS |= {"transition_target_power": 1.6, "transition_source_power": 1.3}
_HOPEFUL = 0.85  # links that start further behind the best are not tuned
_MOST, _ALONE = 64.0, 1024.0  # weights: the highest in a blend, and one that leaves only ties
# Links cannot be explained by attributes, so they get no more say than this much NDCG is worth.
_TOLERANCE, _YIELDS = 0.01, (0.7, 0.5, 0.35, 0.25, 0.12, 0.0)


class Tuner:
    def __init__(self, terms: Terms, settings: Any, validation: Validation) -> None:
        self._terms, self._settings = terms, settings
        self._validation = validation.widened(8 * CELLS)
        self._timed = settings.task != "missing" and has_times(terms.graph)
        self._ordered = self._timed and settings.may_read_order
        self._kinds = ["regression", "filter"]
        self._kinds += ["transition"] * self._ordered + ["repeat"] * settings.repeats

    def _gains(self, links: csr_array, histories: csr_array) -> Floats:
        validation, score = self._validation, self._terms.scorer(links, histories)
        lists = rank_users(score, validation.holdout.seen, validation.users, K)
        return validation.gains(lists.items)

    @cached_property
    def recency(self) -> Recency:
        """By links that take no training, so that the vectors are validated with it."""
        if not self._ordered or self._settings.recency is not None:
            return Recency(self._settings.recency or 0.0)
        terms, first = self._terms, untuned(self._terms, self._settings)
        usual = terms.timelines.matrix(Recency(_USUAL_POWER))
        links = sum(terms.unit_links(k, first, usual) for k in self._kinds if k != "filter")
        gains = cache(lambda recency: self._gains(links, terms.timelines.matrix(recency)))

        def better(simpler: Recency, other: Recency) -> Recency:
            return other if clearly_above(gains(other), gains(simpler), CLEARLY) else simpler

        found = Recency()
        for steeper in map(Recency, _POWERS):
            if found and gains(steeper).mean() <= gains(found).mean():
                break
            found = steeper
        found = better(Recency(), found)
        lower = max((power for power in _POWERS if power < found.power), default=0.0)
        fading = [Recency(p, _FADING, span) for span in self._spans() for p in (found.power, lower)]
        return better(found, max(fading, key=lambda one: gains(one).mean(), default=found))

    def _spans(self) -> list[float]:
        """Pauses between a user's baskets: a usual one, and a long one."""
        timelines = self._terms.timelines
        pauses = np.diff(timelines.times)[np.diff(timelines.users) == 0]
        pauses = pauses[(pauses > 0) & (pauses < NOW / 2)]
        return np.unique(np.quantile(pauses, _SPAN_QUANTILES)).tolist() if len(pauses) else []

    @cached_property
    def histories(self) -> csr_array:
        return self._terms.timelines.matrix(self.recency)

    def choose(self, forward: Forward) -> dict[str, float]:
        terms, settings = self._terms, self._settings
        tuned = untuned(terms, settings)
        tuned["transition_lag_power"] = max(self.recency.power, _USUAL_POWER)
        tuned |= {f"recency_{name}": value for name, value in self.recency._asdict().items()}
        kinds = self._kinds * (settings.link_weight != 0)
        tuned = self._best_links(kinds, tuned)
        scorers: dict[str, Callable[[Ints], Tensor]] = {
            "vectors": lambda users: forward.queries(users, self.histories[users]) @ forward.keys.T,
            "popularity": _for_all(terms.log_counts, forward.bias),
        }
        if self._timed and settings.trend_weight != 0:
            tuned["trend_half_life"] = terms.trend.half_life(self._validation)
            scorers["trend_weight"] = _for_all(terms.log_trend(tuned), forward.bias)
        for kind in kinds:
            links = terms.unit_links(kind, tuned, self.histories)
            scorers[kind] = terms.scorer(links, self.histories)
        # In held-out time, the items without rows are just those that are about to appear.
        known = (terms.log_counts > 0) | (not self._timed)
        contenders = Contenders(scorers, self._validation, known)
        blend = self._best_blend(contenders, kinds, len(forward.network.attributes.read) > 0)
        return used(tuned | _in_shares(blend, kinds))

    def _best_links(self, kinds: list[str], tuned: dict[str, float]) -> dict[str, float]:
        tried: dict[tuple, float] = {}
        with progress_bar("Linking items", None, "fits") as bar:

            def shortfall(kind: str, name: str = "", value: float = 0.0) -> float:
                values = tuned | {name: value}
                if (key := (kind, *map(values.get, LINKS[kind]))) not in tried:
                    links = self._terms.links(kind, values)
                    tried[key] = float(self._gains(links, self.histories).mean())
                    bar.update()
                return 1 / (tried[key] + 1e-9)

            starts = {kind: shortfall(kind) for kind in kinds if LINKS[kind]}
            hopeful = [kind for kind in starts if _HOPEFUL * starts[kind] <= min(starts.values())]
            for kind, name in product(hopeful, _STEPS):
                if name in LINKS[kind]:
                    tuned[name] = walk(partial(shortfall, kind, name), tuned[name], _STEPS[name])
        return tuned

    def _best_blend(self, contenders: Contenders, kinds: list[str], explainable: bool) -> Blend:
        settings, blend = self._settings, contenders.likeliest(1 / _MOST)
        given = {"trend_weight": settings.trend_weight} if settings.trend_weight else {}
        if settings.link_weight:
            shares = _in_shares(blend, kinds)
            given |= {kind: settings.link_weight * shares[f"{kind}_share"] for kind in kinds}
        free = [name for name in blend if name != "vectors" and name not in given]
        blend = contenders.refined(blend | given, free)
        nothing = blend | dict.fromkeys(free, 0.0)
        alone = {name: contenders.gains(nothing | {name: _ALONE}) for name in free}
        leader = max(alone, key=lambda name: alone[name].mean())
        # It must not lose to any one term, such as a plain trending list.
        while blend[leader] < _ALONE and clearly_above(alone[leader], contenders.gains(blend), 0.5):
            blend = blend | {leader: max(2 * blend[leader], 1.0)}
        best, lean = contenders.gains(blend), blend
        for share in _YIELDS * explainable:
            less = blend | {kind: share * blend[kind] for kind in kinds if kind in free}
            gains = contenders.gains(less)
            if not nearly_as_good(gains, best, _TOLERANCE) or gains.mean() < alone[leader].mean():
                break
            lean = less
        return lean


def untuned(terms: Terms, settings: Any) -> dict[str, float]:
    """Where the walks start, and what serves if there are too few rows to tune on."""
    return {
        "link_weight": settings.link_weight or 0.0,
        "regression_share": 1.0,
        "link_ridge": max(len(terms.graph.train), 1) ** 0.5,
        **dict.fromkeys(("filter_source_power", "transition_source_power"), 0.7),
        **dict.fromkeys(("filter_target_power", "transition_target_power"), 0.25),
        "transition_lag_power": _USUAL_POWER,
        "recency_power": settings.recency or 0.0,
        "trend_weight": settings.trend_weight or 0.0,
        "trend_half_life": terms.trend.half_life(None),
    }


def used(tuned: Tuned) -> dict[str, float]:
    """Without the values of terms that do not count."""
    kinds = [kind for kind in LINKS if tuned["link_weight"] and tuned.get(f"{kind}_share")]
    names = ["popularity", "link_weight"]
    names += [name for kind in kinds for name in (f"{kind}_share", *LINKS[kind])]
    names += ["trend_weight", "trend_half_life"] * bool(tuned["trend_weight"])
    names += ["recency_power"] * bool(tuned["recency_power"])
    names += ["recency_fading", "recency_span"] * bool(tuned.get("recency_fading"))
    return {name: float(tuned[name]) for name in names}


def _in_shares(blend: Blend, kinds: list[str]) -> dict[str, float]:
    total = sum(blend[kind] for kind in kinds)
    shares = {f"{kind}_share": blend[kind] / total if total else 1 / len(kinds) for kind in kinds}
    return {"trend_weight": 0.0} | blend | shares | {"link_weight": total}


def _for_all(scores: Floats, like: Tensor) -> Callable[[Ints], Tensor]:
    row = torch.from_numpy(scores).to(like)
    return lambda users: row.expand(len(users), -1)
