"""A placebo test: are items that share an attribute liked by the same people?

Their similarity, in vectors from the interactions alone, is compared with what it is after items
have been shuffled among those of like popularity.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import svds

from kgcausal.arrays import Bools, Floats, Ints, column_sizes, kept_entries, row_sizes
from kgcausal.graph.edges import Edges
from kgcausal.graph.knowledge_graph import KnowledgeGraph
from kgcausal.threads import small_products

MIN_Z = 5.0
_MIN_ITEMS = 50  # with fewer, even true attributes seldom reach MIN_Z
_SHUFFLES = 30
_RANK = 32
_STRATUM = 25  # items trade places only within runs of this many, by popularity
_ERRORS = 2.5  # standard errors, in judging single relations and attributes
_POPULARITY_ERRORS = 3.5

_KEPT: WeakKeyDictionary[Edges, WeakKeyDictionary[Edges, _Placebo | None]] = WeakKeyDictionary()


def attribute_signal(graph: KnowledgeGraph) -> dict[str, Any]:
    """The test for each file that attributes came from. The weakest gives the verdict."""
    whole, edges = _Placebo.of(graph), graph.item_attributes
    placebos = {"": whole}
    if "file" in edges.data:
        files = edges.data["file"]
        placebos = {
            name: whole and whole.on(graph, kept_entries(edges.matrix, (files == name).to_numpy()))
            for name in sorted(files.dropna().unique())
        }
    sources = {name: _verdict(placebo) for name, placebo in placebos.items()}
    tested = [verdict for verdict in sources.values() if verdict["z"] is not None]
    weakest = min(tested, key=lambda verdict: verdict["z"], default=_verdict(None))
    return weakest | {"sources": {name: verdict for name, verdict in sources.items() if name}}


def _verdict(placebo: _Placebo | None) -> dict[str, Any]:
    if placebo is None:
        reason = f"too small to tell: it takes {_RANK} users and {_MIN_ITEMS} items with attributes"
        return {"informative": None, "z": None, "reason": reason}
    excess, error = placebo.overall()
    return {"informative": bool(excess >= MIN_Z * error), "z": round(excess / error, 1)}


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
    fame = np.log1p(column_sizes(graph.train.matrix))
    holders = graph.item_attributes.reverse
    sizes = row_sizes(holders)
    errors = fame.std() * np.sqrt(sizes * (1 - sizes / len(fame)))
    return np.abs(holders @ (fame - fame.mean())) > _POPULARITY_ERRORS * errors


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
        sums = [np.square(holders @ vectors[order]).sum(axis=1) for order in (items, *orders)]
        # Summed over an attribute's items: each one's mean similarity to the others.
        return cls(attributes, sizes, (np.array(sums) - sizes) / (sizes - 1), vectors)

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
