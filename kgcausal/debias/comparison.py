"""Fit several models to one graph, and set them side by side. See docs/evaluation.md."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from kgcausal.base.arrays import Floats, Ints
from kgcausal.base.errors import DataError, KgcausalError, check_count
from kgcausal.debias.needs import given_propensities
from kgcausal.fairness.item_groups import POPULARITY, ItemGroups
from kgcausal.graph import KnowledgeGraph
from kgcausal.graph.leaks import known_pairs
from kgcausal.metrics.estimates import Estimate, mean_of, ratio_of
from kgcausal.metrics.exposure import exposure, gini
from kgcausal.metrics.weighted_ranking import weighted_hits
from kgcausal.models import Recommender
from kgcausal.models.holdout import Holdout
from kgcausal.models.validation import uniform_weights
from kgcausal.runtime.progress import progress_bar

MEASURES = ("ndcg", "debiased_recall", "tail_share", "gini", "rmse")
_RESAMPLES = 100


def compare(
    graph: KnowledgeGraph, models: Mapping[str, Recommender] | Iterable[Recommender], k: int = 10
) -> pd.DataFrame:
    """Fit several models anew, and measure them on the same test rows.

    Args:
        graph: The data, with test rows.
        models: Unfitted models, or a name for each. The first is the baseline.
        k: The length of the lists.

    Returns:
        A row for each model, with each measure and its 95% interval over users. `verdict` sets its
        debiased recall against the baseline's, user by user. A model that lacks something in the
        data gets a `reason` instead of figures.

    Examples:
        >>> len(kc.compare(graph, [kc.debias.Backbone(steps=20), kc.debias.MACR(steps=20)]))
        2
    """
    check_count("k", k)
    named = (
        dict(models) if isinstance(models, Mapping) else {repr(model): model for model in models}
    )
    if not named or not all(isinstance(model, Recommender) for model in named.values()):
        raise KgcausalError("compare takes one or more models, such as [LightGCN(), debias.MACR()]")
    judge, rows = _Judge(graph, k), []
    with progress_bar("Comparing", len(named), "models") as bar:
        for name, model in named.items():
            start = time.perf_counter()
            try:
                model.fit(graph)
            except DataError as error:
                rows.append({"model": name, "reason": str(error)})
            else:
                seconds = time.perf_counter() - start
                rows.append({"model": name, **judge(model), "seconds": seconds})
            bar.update()
    if all("reason" in row for row in rows):
        raise DataError("; ".join(str(row["reason"]) for row in rows))
    return pd.DataFrame(rows).set_index("model")


class _Judge:
    def __init__(self, graph: KnowledgeGraph, k: int) -> None:
        self._graph, self._k, self._test = graph, k, Holdout.test(graph)
        if not self._test.rows.nnz:
            raise DataError("the data has no test rows to compare on: split it (--split skewed)")
        rows = known_pairs(graph.test, graph.users, graph.items)
        rows = rows.select(self._test.rows[rows.sources, rows.targets] > 0)
        logged = "propensity" in rows.data and rows.data["propensity"].notna().all()
        self._sample_weights: csr_array = (
            rows.with_values(1 / given_propensities(rows.data, "compare"))
            if logged
            else uniform_weights(rows, 0)
        )
        groups = ItemGroups.by(graph, POPULARITY)
        self._in_tail = groups.membership.toarray()[:, groups.labels.index("tail")]
        self._first: Floats | None = None

    def __call__(self, model: Recommender) -> dict[str, Any]:
        lists, users = model.lists(self._graph.users.select(None), self._k).items, self._test.users
        hits = {
            name: values[users]
            for name, values in weighted_hits(lists, self._sample_weights).items()
        }
        ndcg = self._test.quality(users, lists[users], self._k)["ndcg"]
        estimates = {
            "ndcg": mean_of(np.append(ndcg, np.zeros(self._test.unknown_users))),
            "debiased_recall": ratio_of(hits["recall"], hits["total"]),
            "tail_share": ratio_of(
                (self._in_tail[lists] * (lists >= 0)).sum(axis=1),
                (lists >= 0).sum(axis=1, dtype=float),
            ),
            "gini": self._gini(lists),
        }
        if model.predicts_ratings and "rating" in self._graph.test:
            estimates["rmse"] = self._rmse(model)
        if self._first is None:
            self._first, verdict = hits["recall"], "baseline"
        else:
            gain = ratio_of(hits["recall"] - self._first, hits["total"])
            verdict = "helps" if gain.low > 0 else "harms" if gain.high < 0 else "no clear change"
        ends = ("", "_low", "_high")
        return {
            f"{name}{end}": v
            for name, found in estimates.items()
            for end, v in zip(ends, found, strict=True)
        } | {"verdict": verdict}

    def _gini(self, lists: Ints) -> Estimate:
        """Resampling users makes counts less even, so only the resamples' spread is used."""
        rng, items = np.random.default_rng(0), len(self._graph.items)
        resamples = [
            gini(exposure(rng.choice(lists, len(lists)), items)) for _ in range(_RESAMPLES)
        ]
        value, margin = gini(exposure(lists, items)), 1.96 * float(np.std(resamples))
        return Estimate(value, value - margin, value + margin)

    def _rmse(self, model: Recommender) -> Estimate:
        rows = self._graph.with_negatives().test.dropna(subset="rating")
        found = model.score_pairs(
            self._graph.users.find(rows["user"]), self._graph.items.find(rows["item"])
        )
        squares = ((rows["rating"] - found.cpu().numpy()) ** 2).groupby(rows["user"])
        return Estimate(
            *np.sqrt(np.maximum(ratio_of(squares.sum().to_numpy(), squares.size().to_numpy()), 0))
        )
