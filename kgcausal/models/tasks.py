"""What a model is tuned to predict, and held-out rows that mirror it."""

from __future__ import annotations

from typing import Literal

import numpy as np

from kgcausal.base.errors import DataError
from kgcausal.graph import KnowledgeGraph, splits

Task = Literal["future", "next", "missing"]

_NEARLY_ALL = 0.95  # real splits have a few rows out of place
_END = 0.999  # the quantile of times at which a log ends, whatever a stray date says
_FUTURE_SHARES, _FUTURE_ROWS = (0.05, 0.2), 2000


def has_times(graph: KnowledgeGraph) -> bool:
    times = graph.train.log.times
    return bool(len(times) and times.min() < times.max())  # false too, if any is missing


def task_of_valid(graph: KnowledgeGraph) -> Task | None:
    """`future` if the valid rows follow all others, and `next` if they follow their users' own."""
    train, valid = graph.train.log, graph.valid.log
    if not len(valid):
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
    if task_of_valid(graph) == task:
        return graph
    graph = graph.without_valid()
    if task == "next":
        return graph.split_last(1, 0, seed)
    if task == "future":
        share = np.clip(_FUTURE_ROWS / len(graph.train), *_FUTURE_SHARES)
        return graph.split_by_time(float(share), 0.0, seed=seed)
    if graph.repeats:  # a pair that was held out whole would never be a repeat
        return graph.with_parts(
            splits.at_random(graph.train.log, 0.1, 0, np.random.default_rng(seed))
        )
    return graph.split_random(0.1, 0.0, seed)


def up_to_test(graph: KnowledgeGraph) -> KnowledgeGraph:
    """The graph as it stood when the test rows began: later valid rows are history by then."""
    return graph.with_valid_in_train() if task_of_valid(graph) in ("future", "next") else graph
