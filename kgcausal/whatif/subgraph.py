"""For a wrapped model of so many hops: run it on just the part of its graph that edits can reach.

Vectors change within `hops` of an edited edge. They depend on nodes within `hops` of their own, and
on those nodes' degrees, so 2 * hops + 1 steps from the edit hold all that is needed.
"""

from __future__ import annotations

import copy
from collections.abc import Callable

import numpy as np
import torch
from scipy.sparse import coo_array
from torch import Tensor

from kgcausal.base.arrays import Bools, Ints, entries_of, row_sizes
from kgcausal.base.errors import KgcausalError
from kgcausal.graph import KnowledgeGraph
from kgcausal.io.interop.pyg import edited
from kgcausal.models import Recommender
from kgcausal.models.external.outputs import ROUND_OFF, Output, agree
from kgcausal.models.external.wrapped import Wrapped
from kgcausal.models.ranking import leave_out
from kgcausal.whatif.cases import Cases
from kgcausal.whatif.scorer import Scorer

_WORTHWHILE = 0.5  # of all edges, at most
_CHECKS = 5  # the first results are compared with a full pass


class Subgraphs:
    def __init__(self, model: Wrapped) -> None:
        assert model.hetero is not None and model.hetero.hops and model.output.vectors is not None
        self._model, self._run, self._hops = model, model.hetero, model.hetero.hops
        self._vectors, typed = model.output.vectors, model.hetero.link.typed
        ends = np.cumsum([0, *map(len, typed.ids.values())])
        self._spans = {kind: slice(*ends[n : n + 2]) for n, kind in enumerate(typed.ids)}
        pairs = np.hstack([self._nodes(key, pairs) for key, pairs in typed.edges.items()])
        pairs = np.hstack([pairs, pairs[::-1]])
        self._neighbours = coo_array((np.ones(pairs.shape[1]), pairs), (ends[-1], ends[-1])).tocsr()
        self._data = copy.copy(model.hetero.data)
        for store in self._data.stores:  # PyG cannot take a subgraph of lists
            for name in [name for name, values in store.items() if isinstance(values, list)]:
                del store[name]
        self.passes = 0  # on subgraphs

    @staticmethod
    def fit(model: object) -> bool:
        if not isinstance(model, Wrapped) or model.hetero is None or not model.hetero.hops:
            return False
        return model.output.vectors is not None and model.graph is model.hetero.link.graph

    def _nodes(self, key: tuple[str, str, str], pairs: Ints) -> Ints:
        return pairs + np.array([[self._spans[key[0]].start], [self._spans[key[2]].start]])

    def _grown(self, inside: Bools, steps: int) -> Bools:
        inside = inside.copy()
        for _ in range(steps):
            _, entries = entries_of(self._neighbours, np.flatnonzero(inside))
            inside[self._neighbours.indices[entries]] = True
        return inside

    def scores(self, users: Ints, changes: Ints) -> Tensor:
        graph = self._model.graph.changed(changes)
        return leave_out(self._output(graph, users).scores(users), graph.seen.matrix, users)

    def _output(self, graph: KnowledgeGraph, users: Ints) -> Output:
        run, link = self._run, self._run.link
        differences = link.differences(graph)
        touched = np.zeros(self._neighbours.shape[0], dtype=bool)
        for key, (stay, added) in differences.items():
            touched[self._nodes(key, np.hstack([link.typed.edges[key][:, ~stay], added]))] = True
        affected = self._grown(touched, self._hops)
        needed = self._grown(affected, self._hops + 1)
        if (
            not needed.any()
            or row_sizes(self._neighbours)[needed].sum() > _WORTHWHILE * self._neighbours.nnz
        ):
            return run(graph)
        spans = self._spans.items()
        subsets = {kind: torch.from_numpy(np.flatnonzero(needed[span])) for kind, span in spans}
        vectors = [side.clone() for side in self._vectors]
        try:
            fresh = run.raw(edited(self._data, differences).subgraph(subsets))
            for kind, whole, part in zip((link.user, link.item), vectors, fresh, strict=True):
                moved = torch.from_numpy(affected[self._spans[kind]])
                whole[moved] = part[moved[subsets[kind]]]
        except (RuntimeError, IndexError, ValueError) as error:
            raise self.inexact() from error
        output = Output(vectors, run.order, run.decoder)
        self.passes += 1
        if self.passes <= _CHECKS:
            full = run(graph).vectors
            assert full is not None
            if not all(map(agree, full, vectors)):
                raise self.inexact()
        return output

    def inexact(self) -> KgcausalError:
        return KgcausalError(
            f"on a subgraph for hops={self._hops}, the model does not give what it gives on the "
            "whole graph. Raise hops, or leave it out"
        )


class SubgraphScorer(Scorer):
    """Close calls, and every outcome that is reported, still take a full pass."""

    def __init__(self, cases: Cases) -> None:
        super().__init__(cases)
        self.close_call = 10 * ROUND_OFF * float(self.ranking.spreads.max())

    @staticmethod
    def _pass_of(model: Recommender) -> Callable[[Ints, Ints], Tensor]:
        assert isinstance(model, Wrapped)
        score = model.cached(Subgraphs).scores
        return lambda users, rows: model.rules(score(users, rows), users)

    def outcomes(self, owners: Tensor, changes: Tensor) -> Tensor:
        outcomes = Scorer(self.cases).outcomes(owners, changes)
        if ((outcomes[:, 0] <= self.ranking.k) == self.cases.listed).any():
            raise self.model.cached(Subgraphs).inexact()  # type: ignore[arg-type]
        return outcomes
