"""The chance that a pair is observed: given, or estimated in one of three ways."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, get_args

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, hstack
from scipy.special import expit

from kgcausal.base.arrays import Floats, Ints, column_sizes, row_sizes, slices
from kgcausal.base.errors import DataError, KgcausalError, check_choice
from kgcausal.debias.needs import column, given_propensities
from kgcausal.graph import Edges, KnowledgeGraph
from kgcausal.metrics.estimates import effective_rows

Method = Literal["auto", "given", "popularity", "naive-bayes", "logistic"]

_POPULARITY_POWER = 0.5
_MOST_ROWS = 100_000
_PAIRS_AT_ONCE = 1 << 13


class Propensities:
    """The chance that each train row was observed, and any other row with the same columns.

    Args:
        graph: The data.
        method: `auto` takes the propensity column if there is one, and else a logistic regression.
            docs/evaluation.md lists the others.
        clip: None is under the train rows' median over this.
        random_ratings: For `naive-bayes`: the ratings of items that were shown at random.
        seed: For the samples that methods draw.

    Examples:
        >>> len(kc.debias.Propensities(graph).of(graph.train)) == len(graph.train)
        True
    """

    def __init__(
        self,
        graph: KnowledgeGraph,
        method: Method = "auto",
        clip: float = 20.0,
        random_ratings: Floats | None = None,
        seed: int = 0,
    ) -> None:
        check_choice("propensity", method, get_args(Method))
        if not clip >= 1:
            raise KgcausalError(f"clip must be 1 or more, not {clip}")
        graph = graph.with_negatives()  # a row without a click was shown all the same
        if method == "auto":
            method = "given" if "propensity" in graph.train.data else "logistic"
        self.method, self._graph, self._rated = method, graph, graph.train.matrix
        self.density = len(graph.train) / np.prod(self._rated.shape, dtype=np.float64)
        makers: dict[str, Callable[[], Callable[[Edges], Floats]]] = {
            "given": lambda: lambda edges: given_propensities(edges.data, 'propensity="given"'),
            "popularity": self._by_popularity,
            "naive-bayes": lambda: self._by_rating(random_ratings),
            "logistic": lambda: self._by_regression(seed),
        }
        self._raw = makers[method]()
        self._of_train = self._raw(graph.train)
        self._floor = float(np.median(self._of_train)) / clip

    def of(self, edges: Edges) -> Floats:
        return self._raw(edges).clip(self._floor, 1)

    def summary(self) -> dict[str, float]:
        """`overlap` is the share of all pairs that the weighted rows stand for: under 1, some pairs
        have next to no chance of being seen, and no weighting can speak for them."""
        weights = 1 / self._of_train.clip(self._floor, 1)
        return {
            "rows": len(weights),
            "effective_rows": effective_rows(weights),
            "clipped_share": float((self._of_train < self._floor).mean()),
            "least_propensity": float(self._of_train.min()),
            "overlap": float(weights.mean() * self.density),
        }

    def _by_popularity(self) -> Callable[[Edges], Floats]:
        probabilities = column_sizes(self._rated).clip(min=1) ** _POPULARITY_POWER
        return lambda edges: probabilities[edges.targets] * self.density / probabilities.mean()

    def _by_rating(self, random_ratings: Floats | None) -> Callable[[Edges], Floats]:
        """P(seen | rating) = P(rating | seen) P(seen) / P(rating)"""
        if random_ratings is None or not len(random_ratings):
            raise DataError(
                "naive Bayes needs ratings of items shown at random: in a model, as its valid rows"
            )
        seen = pd.Series(column(self._graph.train.data, "rating", "naive Bayes")).value_counts(True)
        counts = pd.Series(random_ratings).value_counts().reindex(seen.index, fill_value=0) + 1
        probabilities = seen * self.density / (counts / counts.sum())
        return lambda edges: (
            edges.data["rating"].map(probabilities).fillna(probabilities.min()).to_numpy()
        )

    def _by_regression(self, seed: int) -> Callable[[Edges], Floats]:
        predict = seen_or_not(self._rated, self._terms, seed)
        return lambda edges: predict(edges.sources, edges.targets)

    def _terms(self, users: Ints, items: Ints) -> csr_array:
        """Activity, popularity, the history's share of the item's attributes, and those themselves.
        A pair is left out of its own evidence."""
        rated, held = self._rated, self._graph.item_attributes.matrix
        own, sizes = rated[users, items], row_sizes(rated)[users]
        shared = np.concatenate(
            [
                ((rated[users[c]] @ held) * held[items[c]]).sum(axis=1)
                for c in slices(len(users), _PAIRS_AT_ONCE)
            ]
        )
        shared = (shared - own * row_sizes(held)[items]) / (sizes - own + 1)
        counts = np.log1p([sizes - own, column_sizes(rated)[items] - own, shared])
        return hstack([csr_array(counts.T), 0.3 * held[items]], format="csr")


def seen_or_not(
    rated: csr_array, terms: Callable[[Ints, Ints], Floats | csr_array], seed: int
) -> Callable[[Ints, Ints], Floats]:
    """A logistic regression of being seen on the terms of users and items."""
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(seed)
    some = rng.permutation(rated.nnz)[:_MOST_ROWS]
    users, items = (
        np.concatenate([ends[some], rng.integers(size, size=len(some))])
        for ends, size in zip(rated.tocoo().coords, rated.shape, strict=True)
    )
    model = LogisticRegression(max_iter=1000).fit(terms(users, items), np.repeat([1, 0], len(some)))
    # Seen pairs were set against as many of all pairs, so the odds are a ratio to the density.
    density = np.log(rated.nnz / np.prod(rated.shape, dtype=np.float64))
    return lambda users, items: expit(model.decision_function(terms(users, items)) + density)
