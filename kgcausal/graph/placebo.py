"""A placebo test: are items that share an attribute liked by the same people?

Their similarity, in vectors from the interactions alone, is compared with what it is after items
have been shuffled among those of like popularity, and after the table has been
shifted against its ids.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import svds

from kgcausal.base.arrays import Bools, Floats, Ints, column_sizes, row_sizes
from kgcausal.graph.edges import Edges
from kgcausal.graph.knowledge_graph import KnowledgeGraph
from kgcausal.graph.shifts import shifts_of
from kgcausal.runtime.threads import small_products

MIN_Z = 5.0
NO_FILE = "the attributes table"  # the source of rows that joined those of files as a DataFrame
_MIN_ITEMS = 50  # with fewer, even true attributes seldom reach MIN_Z
_SHUFFLES = 30
_RANK = 32
_STRATUM = 25  # items trade places only within runs of this many, by popularity
_ERRORS = 2.5  # standard errors, in judging single relations and attributes
_POPULARITY_ERRORS = 3.5
_CLEARLY_BETTER = (
    0.1  # an attribute that runs with the ids, as a year may, fits nearly as well shifted
)
_TOO_SMALL = {
    "informative": None,
    "z": None,
    "reason": f"too small to tell: it takes {_RANK} users and {_MIN_ITEMS} items with attributes",
}

_KEPT: WeakKeyDictionary[Edges, WeakKeyDictionary[Edges, _Placebo | None]] = WeakKeyDictionary()


def attribute_signal(graph: KnowledgeGraph) -> dict[str, Any]:
    """The test for each file that attributes came from. The weakest gives the verdict."""
    whole, edges = _Placebo.of(graph), graph.item_attributes
    files = edges.data["file"].astype("str").fillna(NO_FILE) if "file" in edges.data else None
    names = [""] if files is None else sorted(files.unique())
    sources = {}
    for name in names:
        own = edges if len(names) == 1 else edges.select(np.asarray(files == name))
        placebo = whole if own is edges else whole and whole.on(graph, own.matrix)
        sources[name] = _verdict(placebo, graph, own)
    tested = [verdict for verdict in sources.values() if verdict["z"] is not None]
    weakest = min(tested, key=lambda one: (one["informative"], one["z"]), default=_TOO_SMALL)
    return weakest | {"sources": {name: verdict for name, verdict in sources.items() if name}}


def _verdict(placebo: _Placebo | None, graph: KnowledgeGraph, edges: Edges) -> dict[str, Any]:
    """Neighbouring ids are often alike, so a table that is off by a row can beat the shuffles."""
    if placebo is None:
        return dict(_TOO_SMALL)
    excess, error = placebo.overall()
    verdict = {"informative": bool(excess >= MIN_Z * error), "z": round(excess / error, 1)}
    known = placebo.vectors * (column_sizes(graph.train.matrix) >= 2)[:, None]
    fits = ((_fit(one.held, known), one) for one in shifts_of(edges, graph.items))
    fit, shift = max(fits, key=lambda pair: pair[0])
    if fit > _fit(edges.matrix, known) and (moved := placebo.on(graph, shift.held)):
        better, its_error = moved.overall()
        if better - excess > max(MIN_Z * np.hypot(error, its_error), _CLEARLY_BETTER * excess):
            found = {"shift": shift.by, "shift_order": shift.order}
            return verdict | {
                "informative": False,
                **found,
                "shift_z": round(better / its_error, 1),
            }
    return verdict


def _fit(held: csr_array, vectors: Floats) -> float:
    """The mean similarity of items that share an attribute. Those without a vector are zeros."""
    sizes = vectors.any(axis=1) @ held
    return float(
        _cohesion(held.T @ vectors, sizes)[sizes >= 2].sum() / max(sizes[sizes >= 2].sum(), 1)
    )


def _cohesion(sums: Floats, sizes: Ints) -> Floats:
    """Each item's mean similarity to an attribute's others, summed, from their vectors' sum."""
    return (np.vecdot(sums, sums) - sizes) / (sizes - 1).clip(min=1)


def idle_attributes(graph: KnowledgeGraph) -> Bools:
    """The attributes that are shown to say little of taste, where others say much.

    An attribute with too few items to judge is idle only if its whole relation is.
    """
    idle = np.zeros(len(graph.attributes), dtype=bool)
    placebo = _Placebo.of(graph)
    if placebo is None or (overall := placebo.overall())[0] < MIN_Z * overall[1]:
        return idle

    def shown_idle(excess: Floats, errors: Floats) -> Bools:
        return (excess < _ERRORS * errors) & (excess + _ERRORS * errors < overall[0])

    relation_of = graph.attributes.relation_of
    relations, groups = np.unique(relation_of[placebo.attributes], return_inverse=True)
    idle = np.isin(relation_of, relations[shown_idle(*placebo.by(groups))])
    excess, errors = placebo.by(np.arange(len(placebo.attributes)))
    tested = placebo.attributes
    idle[tested] = (idle[tested] & (excess < MIN_Z * errors)) | shown_idle(excess, errors)
    return idle & ~_goes_with_popularity(graph)


def _goes_with_popularity(graph: KnowledgeGraph) -> Bools:
    """What everyone likes tells no users apart, so the shuffles cannot see it."""
    log_popularity = np.log1p(column_sizes(graph.train.matrix))
    holders = graph.item_attributes.reverse
    sizes = row_sizes(holders)
    errors = log_popularity.std() * np.sqrt(sizes * (1 - sizes / len(log_popularity)))
    return np.abs(holders @ (log_popularity - log_popularity.mean())) > _POPULARITY_ERRORS * errors


@dataclass(frozen=True)
class _Placebo:
    attributes: Ints  # those that can be tested
    sizes: Ints
    cohesion: Floats  # [0] is the real data and the other rows are shuffles
    vectors: Floats

    @classmethod
    def of(cls, graph: KnowledgeGraph) -> _Placebo | None:
        """Kept for as long as the edges are, since training and its reports both ask."""
        kept = _KEPT.setdefault(graph.train, WeakKeyDictionary())
        if graph.item_attributes not in kept:
            kept[graph.item_attributes] = cls._shuffled(graph, graph.item_attributes.matrix, None)
        return kept[graph.item_attributes]

    def on(self, graph: KnowledgeGraph, some_attributes: csr_array) -> _Placebo | None:
        return self._shuffled(graph, some_attributes, self.vectors)

    @classmethod
    def _shuffled(
        cls, graph: KnowledgeGraph, held: csr_array, vectors: Floats | None
    ) -> _Placebo | None:
        rng = np.random.default_rng(0)
        popularity = column_sizes(graph.train.matrix)
        items = rng.permutation(np.flatnonzero((popularity >= 2) & (row_sizes(held) > 0)))
        items = items[np.argsort(popularity[items], kind="stable")]
        holders = held[items].T.tocsr()
        attributes = np.flatnonzero((row_sizes(holders) >= 2) & (row_sizes(holders) < len(items)))
        telling = np.count_nonzero(row_sizes(graph.train.matrix) >= 2)  # one item links to no other
        if len(items) < _MIN_ITEMS or telling < _RANK or not len(attributes):
            return None
        vectors = _taste_vectors(graph.train.matrix, rng) if vectors is None else vectors
        holders = holders[attributes]
        sizes, strata = row_sizes(holders), np.arange(len(items)) // _STRATUM
        orders = [items[np.lexsort((rng.random(len(items)), strata))] for _ in range(_SHUFFLES)]
        cohesion = [_cohesion(holders @ vectors[order], sizes) for order in (items, *orders)]
        return cls(attributes, sizes, np.array(cohesion), vectors)

    def by(self, groups: Ints) -> tuple[Floats, Floats]:
        """For each group of attributes: its mean similarity beyond the shuffles', and the error."""
        rows = np.bincount(groups, self.sizes)
        means = np.array([np.bincount(groups, cohesion) / rows for cohesion in self.cohesion])
        return means[0] - means[1:].mean(axis=0), means[1:].std(axis=0, ddof=1).clip(min=1e-6)

    def overall(self) -> tuple[float, float]:
        excess, errors = self.by(np.zeros(len(self.attributes), dtype=np.int64))
        return float(excess[0]), float(errors[0])


def _taste_vectors(interactions: csr_array, rng: np.random.Generator) -> Floats:
    """Unit vectors for items, from an SVD of the normalised interactions."""
    # Without the added mean, sparse data spends every factor on some tiny isolated clique.
    user_scale, item_scale = (
        diags_array((sizes + sizes.mean()) ** -0.5)
        for sizes in (row_sizes(interactions), column_sizes(interactions))
    )
    rank = min(_RANK, min(interactions.shape) // 4)
    with small_products():
        _, _, factors = svds(user_scale @ interactions @ item_scale, k=rank, tol=1e-3, rng=rng)
    return factors.T / np.maximum(np.linalg.norm(factors, axis=0), 1e-12)[:, None]
