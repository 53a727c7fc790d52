"""What a model is tuned to predict, and held-out rows that mirror it."""

from __future__ import annotations

from typing import Literal

import numpy as np

from kgcausal.base.arrays import row_sizes
from kgcausal.base.errors import DataError
from kgcausal.graph import KnowledgeGraph, splits

Task = Literal["future", "next", "missing"]

_NEARLY_ALL = 0.95  # real splits have a few rows out of place
_RETURNING = 20  # users with rows on both sides of a cut in time
_END = 0.999  # the quantile of times at which a log ends, whatever a stray date says
_FUTURE_SHARES, _FUTURE_ROWS = (0.05, 0.2), 2000


def has_times(graph: KnowledgeGraph) -> bool:
    times = graph.train.log.times
    return bool(len(times) and times.min() < times.max())  # false too, if any is missing


def task_of_valid(graph: KnowledgeGraph) -> Task | None:
    """`future` if the valid rows follow all others, and `next` if they follow their users' own."""
    train, valid = graph.train.log, graph.valid.log
    if not len(graph.valid):
        return None
    timed = ~np.isnan(train.times)
    if not timed.any():
        return "missing"
    ends = np.full(len(graph.users), -np.inf)
    np.maximum.at(ends, train.sources[timed], train.times[timed])
    if _mostly_later(valid.times - np.quantile(train.times[timed], _END, method="lower")):
        return "future"
    return "next" if _mostly_later(valid.times - ends[valid.sources]) else "missing"


def _mostly_later(leads: np.ndarray) -> bool:
    return bool((leads > 0).sum() > _NEARLY_ALL * (leads != 0).sum())


def resolved(task: Task | Literal["auto"], graph: KnowledgeGraph) -> Task:
    if task == "auto":
        return task_of_valid(graph) or ("future" if has_times(graph) else "missing")
    if task != "missing" and not has_times(graph):
        raise DataError(f"task={task!r} needs a timestamp in every interaction, and not all alike")
    return task


def held_out(graph: KnowledgeGraph, task: Task, seed: int) -> KnowledgeGraph:
    """The graph if its valid rows mirror the task, or a copy with train rows in their place."""
    mirrors, rng = task_of_valid(graph) == task, np.random.default_rng(seed)
    if task == "future":
        tuning = graph if mirrors else latest_held_out(graph, seed)
        returning = row_sizes(tuning.train.matrix) * row_sizes(tuning.valid.matrix)
        if np.count_nonzero(returning) >= _RETURNING or not has_times(graph):
            return tuning
        # Newcomers say nothing of what a history is worth, so the latest users keep half of theirs.
        log = graph.train.log
        latest = splits.by_time(log, _FUTURE_SHARES[1], 0, False, rng) == splits.VALID
        return graph.without_valid().with_parts(splits.by_time(log, 0.5, 0, True, rng, latest))
    if mirrors:
        return graph
    graph = graph.without_valid()
    if task == "next":
        return graph.split_last(1, 0, seed)
    if graph.repeats:  # a pair that was held out whole would never be a repeat
        return graph.with_parts(splits.at_random(graph.train.log, 0.1, 0, rng))
    return graph.split_random(0.1, 0.0, seed)


def latest_held_out(graph: KnowledgeGraph, seed: int) -> KnowledgeGraph:
    """With the end of the training rows as the valid rows."""
    share = float(np.clip(_FUTURE_ROWS / len(graph.train), *_FUTURE_SHARES))
    return graph.without_valid().split_by_time(share, 0.0, seed=seed)


def up_to_test(graph: KnowledgeGraph) -> KnowledgeGraph:
    """The graph as it stood when the test rows began: later valid rows are history by then."""
    return graph.with_valid_in_train() if task_of_valid(graph) in ("future", "next") else graph
