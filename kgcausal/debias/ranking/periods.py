"""Time as periods with equally many rows."""

from __future__ import annotations

import numpy as np

from kgcausal.base.arrays import Floats, Ints
from kgcausal.debias.needs import column
from kgcausal.graph import KnowledgeGraph


def periods_of(graph: KnowledgeGraph, count: int, model: str) -> tuple[Ints, Floats]:
    """Each training row's period, and the rows of each item in each period."""
    rows = graph.train.data
    times = column(rows, "timestamp", model) if count > 1 else np.zeros(len(rows))
    edges = np.unique(np.quantile(times, np.arange(1, count) / count))
    periods = np.unique(np.searchsorted(edges, times), return_inverse=True)[1]
    counts = np.zeros((periods.max() + 1, len(graph.items)))
    np.add.at(counts, (periods, graph.train.targets), 1)
    return periods, counts
