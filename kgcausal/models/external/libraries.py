"""Ready-made functions of histories, for the models of implicit and LensKit."""

from __future__ import annotations

import copy
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array, csr_matrix
from threadpoolctl import ThreadpoolController
from torch import Tensor

from kgcausal.base.arrays import Ints, cells_of, row_sizes
from kgcausal.base.errors import KgcausalError
from kgcausal.graph import KnowledgeGraph
from kgcausal.graph.ids import as_id
from kgcausal.io.interop.scipy import Axis, axis_ids
from kgcausal.models.external.function import BATCH_SIZE
from kgcausal.models.external.histories import Histories, HistoryFunction
from kgcausal.models.external.history_model import HistoryModel
from kgcausal.models.external.outputs import check_graph, check_scores, order_of


def from_implicit(
    model: Any, graph: KnowledgeGraph, *, item_ids: Axis = None, confidence: str | None = None
) -> HistoryModel:
    """Explain, audit and fix a model of the `implicit` library: ALS, or item neighbours.

    A user is worked out from their history, as by `recommend(..., recalculate_user=True)`.

    Args:
        model: It is fitted already.
        graph: The data that it was trained on.
        item_ids: Whose each of its columns is. By default `graph.items`, as in `graph.to_scipy()`.
        confidence: The column of the interactions that it was trained on, if not on ones.

    Returns:
        A fitted model.

    Examples:
        >>> from implicit.nearest_neighbours import ItemItemRecommender
        >>> from scipy.sparse import csr_matrix
        >>> neighbours = ItemItemRecommender()
        >>> neighbours.fit(csr_matrix(graph.to_scipy(), dtype=float), show_progress=False)
        >>> kc.from_implicit(neighbours, graph).recommend("7", k=3).shape
        (3, 4)
    """
    check_graph(graph)
    score = _Implicit(model, graph, item_ids, confidence)
    return HistoryModel(HistoryFunction(score, len(graph.items), BATCH_SIZE), graph, False)


def from_lenskit(model: Any, graph: KnowledgeGraph) -> HistoryModel:
    """Explain, audit and fix a model of LensKit's that scores from a history, such as its ALS.

    Args:
        model: A trained scorer, or a pipeline, of which the node `scorer` is used.
        graph: The data that it was trained on, with the same item ids.

    Returns:
        A fitted model.

    Examples:
        >>> kc.from_lenskit("als", graph)
        Traceback (most recent call last):
        kgcausal.base.errors.KgcausalError: give LensKit's trained scorer or pipeline, not a str
    """
    check_graph(graph)
    function = HistoryFunction(_LensKit(model, graph), len(graph.items), BATCH_SIZE)
    return HistoryModel(function, graph, None)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _values(graph: KnowledgeGraph, column: str) -> csr_array:
    if column not in graph.train.data or graph.train.data[column].dtype.kind not in "fiu":
        raise KgcausalError(f"the interactions have no column of numbers named {column!r}")
    return graph.train.with_values(graph.train.data[column].to_numpy(np.float32, na_value=1))


def _rows(
    histories: Histories, columns: Ints, values: csr_array | None, otherwise: float
) -> csr_array:
    """The items that a model knows, each with its row's value; `otherwise` without such a row."""
    rows = histories.select(columns[histories.items] >= 0).matrix(len(columns))
    if values is not None:
        users = histories.users.repeat(row_sizes(rows))
        found = cells_of(values, users.clip(min=0), rows.indices) * (users >= 0)
        rows.data = np.where(found != 0, found, otherwise)
    return rows


class _Implicit:
    def __init__(
        self, model: Any, graph: KnowledgeGraph, item_ids: Axis, confidence: str | None
    ) -> None:
        self._model = model = model.to_cpu() if hasattr(model, "to_cpu") else copy.copy(model)
        self._folds_in = hasattr(model, "regularization") and hasattr(model, "partial_fit_users")
        if not (self._folds_in or hasattr(model, "similarity")):
            raise KgcausalError(
                f"a {type(model).__name__} cannot score a changed history: give implicit's ALS or "
                "one of its item neighbours, or audit its vectors with from_arrays"
            )
        if (weights := model.item_factors if self._folds_in else model.similarity) is None:
            raise KgcausalError("the model is not fitted: call its fit first")
        model.num_threads = 0  # as many as the process allows, which in a forked worker is one
        if item_ids is None and weights.shape[0] != len(graph.items):
            raise KgcausalError(
                f"the model has {weights.shape[0]:,} items and the graph {len(graph.items):,}: "
                "fit it on graph.to_scipy(), or give item_ids"
            )
        ids = axis_ids("item", graph.items if item_ids is None else item_ids, weights.shape[0])
        self._columns, self._width = order_of(graph, graph.users.index, ids).items, len(ids)
        keys = weights[self._columns] if self._folds_in else weights[:, self._columns]
        self._keys = torch.from_numpy(keys).double() if self._folds_in else csr_array(keys)
        self._unknown = torch.from_numpy(np.flatnonzero(self._columns < 0))
        self._confidence = None if confidence is None else _values(graph, confidence)

    def __call__(self, histories: Histories) -> Tensor:
        rows = _rows(histories, self._columns, self._confidence, otherwise=1).tocoo()
        shape = rows.shape[0], self._width
        theirs = csr_matrix((rows.data, (rows.row, self._columns[rows.col])), shape)
        if self._folds_in:
            with _thread_pools().limit(limits=1, user_api="blas"):  # as implicit asks
                users = self._model.recalculate_user(np.arange(shape[0]), theirs)
            scores = torch.from_numpy(users).double() @ self._keys.T
        else:
            scores = torch.from_numpy((theirs @ self._keys).toarray()).double()
        return check_scores(scores).index_fill_(1, self._unknown, -torch.inf)


class _LensKit:
    def __init__(self, model: Any, graph: KnowledgeGraph) -> None:
        scorer = model.component("scorer") if hasattr(model, "component") else model
        if not callable(scorer) or not hasattr(getattr(scorer, "items", None), "ids"):
            raise KgcausalError(
                f"give LensKit's trained scorer or pipeline, not a {type(model).__name__}"
            )
        from lenskit.data import ItemList

        self._scorer, self._ids = scorer, scorer.items.ids()
        ids = axis_ids("item", list(map(as_id, self._ids)), len(self._ids))
        self._columns = order_of(graph, graph.users.index, ids).items
        self._everything = ItemList(item_nums=np.arange(len(ids)), vocabulary=scorer.items)
        rated = "rating" in graph.train.data
        self._ratings = _values(graph, "rating") if rated else graph.train.matrix
        self._best_rating = self._ratings.data.max()

    def __call__(self, histories: Histories) -> Tensor:
        from lenskit.data import ItemList, RecQuery

        # A row that the graph lacks is a like, and so has the best rating.
        rows = _rows(histories, self._columns, self._ratings, otherwise=self._best_rating)
        scores = np.empty(rows.shape)
        for place, (start, end) in enumerate(pairwise(rows.indptr)):
            ids = self._ids[self._columns[rows.indices[start:end]]]
            history = ItemList(item_ids=ids, rating=rows.data[start:end])
            scored = self._scorer(query=RecQuery(user_items=history), items=self._everything)
            scores[place] = scored.scores()[self._columns]
        unscored = np.isnan(scores) | (self._columns < 0)
        if unscored.all() and rows.nnz > len(scores):
            raise KgcausalError(
                f"a {type(self._scorer).__name__} cannot score a history without its user's id: "
                "audit its vectors with from_arrays"
            )
        return torch.from_numpy(np.where(unscored, -np.inf, scores))
