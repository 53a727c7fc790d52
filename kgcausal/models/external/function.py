"""A function of histories in the user's own ids, which gives scores or ranked lists."""

from __future__ import annotations

from collections.abc import Callable, Sized
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.sparse import issparse
from torch import Tensor

from kgcausal.base.arrays import ranges
from kgcausal.base.errors import KgcausalError, ScoreError
from kgcausal.graph import KnowledgeGraph
from kgcausal.graph.ids import as_id
from kgcausal.models.external.histories import Histories, HistoryFunction
from kgcausal.models.external.history_model import HistoryModel
from kgcausal.models.external.outputs import check_graph, check_scores, evaluating

BATCH_SIZE = 256
Score = Callable[[list[list[str]]], Any]


def from_function(
    score: Score,
    graph: KnowledgeGraph,
    *,
    batch_size: int = BATCH_SIZE,
    max_calls: int | None = None,
    reads_order: bool | None = None,
) -> HistoryModel:
    """Explain, audit and fix any recommender that works from a history. See docs/own-models.md.

    Args:
        score: Gets a list of histories, each a list of item ids as text, oldest first. It returns
            an array with a row for each and a column for each of `graph.items`, or each history's
            ranked item ids.
        graph: The histories, and the attributes, which the model need not read.
        batch_size: The most histories in one call.
        max_calls: After so many calls, any further one is an error.
        reads_order: Whether the order of a history matters. By default, that is tried out.

    Returns:
        A fitted model.

    Examples:
        >>> together = (graph.to_scipy().T @ graph.to_scipy()).toarray()
        >>> def score(histories):
        ...     return [together[graph.items.positions(items)].sum(axis=0) for items in histories]
        >>> kc.from_function(score, graph).recommend("7", k=3).shape
        (3, 4)
    """
    if not callable(score):
        raise KgcausalError(f"give a function of histories, not a {type(score).__name__}")
    check_graph(graph)
    function = HistoryFunction(_InIds(score, graph), len(graph.items), batch_size, max_calls)
    return HistoryModel(function, graph, reads_order)


class _Positions(dict[Any, int]):
    def __missing__(self, item: Any) -> int:
        if (name := as_id(item)) not in self:
            raise ScoreError(
                f"the model ranks the item {name!r}, which the graph lacks: return ids as the "
                "graph has them, and list every item in its items table"
            )
        return self.setdefault(item, self[name])


class _InIds:
    def __init__(self, score: Score, graph: KnowledgeGraph) -> None:
        self._score, self._ids = score, graph.items.index.to_numpy(dtype=object)
        self._positions = _Positions(zip(self._ids, range(len(self._ids)), strict=True))
        self._gives_lists: bool | None = None  # the first answer shows it

    def __call__(self, histories: Histories) -> Tensor:
        ids, count = self._ids[histories.items].tolist(), len(histories.users)
        with evaluating(self._score):
            answer = self._score([ids[start:end] for start, end in pairwise(histories.starts)])
        rows = self._rows_of(answer)
        if len(rows) != count:
            raise ScoreError(f"the model gives {len(rows):,} answers for {count:,} histories")
        if self._gives_lists is None:
            self._gives_lists = self._are_lists(rows)
        return self._of_lists(rows) if self._gives_lists else self._of_scores(rows)

    def _rows_of(self, answer: Any) -> Any:
        if isinstance(answer, pd.DataFrame):
            named = answer.rename(columns=as_id).astype(float)
            return named.reindex(columns=self._ids, fill_value=-np.inf).to_numpy()
        if isinstance(answer, Tensor):
            return answer.detach().cpu().numpy()
        rows = answer.toarray() if issparse(answer) else answer
        if isinstance(rows, list | tuple | np.ndarray) and all(map(_is_row, rows)):
            return rows
        raise ScoreError(
            "the model must give a row of scores, or a list of item ids, for each history, "
            f"not {answer!r:.80}"
        )

    def _are_lists(self, rows: Any) -> bool:
        """Whole numbers are ids, unless there is one for each item and they cannot be."""
        kinds = {np.asarray(row).dtype.kind for row in rows if len(row)}
        if kinds & {"f", "b"}:
            return False
        if kinds - {"i", "u"} or any(len(row) != len(self._ids) for row in rows):
            return True
        return all(set(map(str, np.asarray(row).tolist())) == set(self._ids) for row in rows)

    def _of_scores(self, rows: Any) -> Tensor:
        for row in (row for row in rows if len(row) != len(self._ids)):
            raise ScoreError(
                f"the model gives {len(row):,} scores for a history, and the graph has "
                f"{len(self._ids):,} items: give one for each of graph.items, in that order"
            )
        return check_scores(torch.from_numpy(np.array(rows, dtype=np.float64)))

    def _of_lists(self, rows: Any) -> Tensor:
        """An item scores minus the logarithm of its place."""
        sizes = np.fromiter(map(len, rows), np.int64)
        owners, places = ranges(np.zeros_like(sizes), sizes)
        names = chain.from_iterable(row.tolist() if hasattr(row, "tolist") else row for row in rows)
        items = np.fromiter(map(self._positions.__getitem__, names), np.int64)
        scores = np.full((len(rows), len(self._ids)), -np.inf)
        np.maximum.at(scores.reshape(-1), owners * len(self._ids) + items, -np.log1p(places))
        return torch.from_numpy(scores)


def _is_row(row: Any) -> bool:
    return isinstance(row, Sized) and not isinstance(row, str | bytes | dict | set)
