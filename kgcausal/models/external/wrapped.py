"""Any model that maps a graph to scores or vectors, as a Recommender."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from kgcausal.base.arrays import Floats, Ints
from kgcausal.base.errors import KgcausalError, ScoreError
from kgcausal.graph import EdgeType, Interactions, KnowledgeGraph
from kgcausal.models.external.hetero import HeteroRun
from kgcausal.models.external.outputs import UNSTEADY, Output, agree
from kgcausal.models.network import Encoded
from kgcausal.models.recommender import Recommender
from kgcausal.models.state import Tensors

_USERS_TRIED = 16


class Wrapped(Recommender):
    """Made by `kgcausal.wrap` and `kgcausal.from_arrays`."""

    name = "wrapped"

    def __init__(self, run: Callable[[KnowledgeGraph], Output], graph: KnowledgeGraph) -> None:
        super().__init__(device="cpu")
        self._run, self._graph = run, graph
        self._tried = np.unique(graph.train.sources)
        self._tried = np.random.default_rng(0).permutation(self._tried)[:_USERS_TRIED]
        # These stand in for the weights, by which an export that resumes knows its model.
        self.weights = {"scores": self.score_users(self._tried)}
        if self._differs(graph):
            raise KgcausalError(UNSTEADY)
        self._edge_types = frozenset(edge_type for edge_type in EdgeType if self._reads(edge_type))
        self.test_attributes()

    def _differs(self, graph: KnowledgeGraph) -> bool:
        return not agree(self.weights["scores"], self._run(graph).scores(self._tried))

    def _reads(self, edge_type: EdgeType) -> bool:
        """Whether the scores move without one half of these edges, or without the other."""
        edges = self.graph.edges(edge_type)
        halves = (edges.select(np.arange(len(edges)) % 2 == half) for half in (0, 1) if len(edges))
        graphs = (replace(self.graph, **{edge_type.field: half}) for half in halves)  # type: ignore[arg-type]
        try:
            return any(map(self._differs, graphs))
        except ScoreError:  # as from a mean over a history that is now empty
            return True

    @property
    def responds_to(self) -> frozenset[EdgeType]:
        return self._edge_types

    @property
    def reads_order(self) -> bool:
        return self.cached(Wrapped._differs_backwards)

    def _differs_backwards(self) -> bool:
        graph = self.graph
        if self.hetero is not None:
            return False
        train = Interactions.in_log(graph.train.log.reversed(), graph.positives)
        backwards = self._run(replace(graph, train=train)).scores(self._tried)
        return not agree(self.score_users(self._tried), backwards)

    @property
    def user_columns(self) -> tuple[str, ...]:
        reads_them = EdgeType.USER_ATTRIBUTES in self._edge_types
        return tuple(self.graph.user_vocabulary.relations) if reads_them else ()

    def _train(
        self, graph: KnowledgeGraph, user_weights: Floats
    ) -> tuple[Tensors, dict[str, float]]:
        raise KgcausalError("a wrapped model is trained by its own code, not by fit")

    def _output(self) -> Output:
        return self._run(self.graph)

    @property
    def output(self) -> Output:
        return self.cached(Wrapped._output)

    @property
    def hetero(self) -> HeteroRun | None:
        return self._run if isinstance(self._run, HeteroRun) else None

    def score_users(self, users: Ints) -> Tensor:
        return self.output.scores(users)

    @property
    def dot_product(self) -> Encoded | None:
        return self.output.dot_product()

    def user_vectors(self) -> Floats | None:
        return self.output.user_vectors()

    def save(self, path: Any) -> None:
        raise KgcausalError("a wrapped model is code, so it cannot be saved: wrap it again")

    def __repr__(self) -> str:
        return "the wrapped model"
