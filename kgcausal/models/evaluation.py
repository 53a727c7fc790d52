"""A model's lists on held-out rows, beside the two lists that need no model."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from scipy.sparse import csr_array

from kgcausal.base.arrays import Floats, Ints, cells_of, column_sizes
from kgcausal.base.errors import DataError
from kgcausal.base.options import Options
from kgcausal.graph import KnowledgeGraph
from kgcausal.graph.row_weights import RowWeight, row_weights
from kgcausal.metrics.ranking import hit_rate, position_weights, reciprocal_rank
from kgcausal.metrics.weighted_ranking import weighted_hits
from kgcausal.models.holdout import Holdout
from kgcausal.models.ranking import rank_users, same_for_all
from kgcausal.models.rules import Rules
from kgcausal.models.tasks import has_times, latest_held_out
from kgcausal.models.trends import Trend
from kgcausal.models.validation import Validation, is_enough

if TYPE_CHECKING:
    from kgcausal.models.recommender import Recommender


class _Grading(Options):
    weight: RowWeight


def evaluation(model: Recommender, k: int, split: str, weight: RowWeight | None) -> dict[str, Any]:
    graph, holdout = model.graph, model.holdout(split)
    if not (count := len(users := holdout.users) + holdout.unknown_users):
        has_rows = len(graph.test if split == "test" else graph.valid) > 0
        if has_rows and model.filter:
            raise DataError(f"every {split} row is of an item that the filter leaves out")
        if has_rows:
            raise DataError(
                f"every {split} row is of an item that lists leave out, since the user has had it: "
                "evaluate with repeats=True (--repeats)"
            )
        raise DataError(
            f"the model's data has no {split} rows to evaluate on: add a {split} table, "
            "or split before training (train --split random, or graph.split_random())"
        )
    graded = weight and _graded(
        graph, split, holdout, _Grading.checked({"weight": weight}).weight, k
    )

    def figures(lists: Ints) -> dict[str, float]:
        hits, each = holdout.hits(users, lists), holdout.quality(users, lists, k)
        each |= {"hit_rate": hit_rate(hits), "mrr": reciprocal_rank(hits)}
        each |= {"ndcg": graded(lists)} if graded else {}
        return {name: float(values.sum() / count) for name, values in each.items()}

    def for_all(counts: Floats) -> Ints:
        if not model.filter:
            return same_for_all(counts, holdout.seen[users], k)
        rules, row = Rules({}, model.filter, torch.device("cpu")), torch.from_numpy(counts)
        lists = rank_users(
            lambda some: rules(row.repeat(len(some), 1), some), holdout.seen, users, k
        )
        return lists.items

    own = figures(model.ranked(holdout.seen, users, k).items)
    result: dict[str, Any] = {
        "k": int(k),
        **own,
        "users": count,
        "unknown_users": holdout.unknown_users,
    }
    for name, counts in _counts(graph).items():
        theirs = figures(for_all(counts))
        result |= {f"{name}_{metric}": value for metric, value in theirs.items()}
        result[f"loses_to_{name}"] = theirs["ndcg"] > own["ndcg"]
    return result


def _counts(graph: KnowledgeGraph) -> dict[str, Floats]:
    """The trending list gets the half-life that best predicts the end of the training rows."""
    counts: dict[str, Floats] = {"popular": column_sizes(graph.train.matrix).astype(float)}
    if not has_times(graph):
        return counts
    trend = Trend(graph)
    if not is_enough(tuning := latest_held_out(graph, 0)):
        return counts | {"trending": trend.counts(trend.half_life(None))}
    validation = Validation(tuning, np.ones(len(graph.users)), 0, cells=1 << 28)
    return counts | {"trending": trend.counts(Trend(tuning).half_life(validation))}


def _graded(
    graph: KnowledgeGraph, split: str, holdout: Holdout, weight: RowWeight, k: int
) -> Callable[[Ints], Floats]:
    """NDCG in which a pair's gain is the weight of its held-out rows."""
    log = graph.test_log if split == "test" else graph.valid.log.table(graph.users, graph.items)
    users, items = graph.users.find(log["user"]), graph.items.find(log["item"])
    counted = (users >= 0) & graph.positives.passes(log)
    known = np.flatnonzero(counted & (items >= 0))
    counted[known] = cells_of(holdout.rows, users[known], items[known]) > 0
    # Unknown items get columns of their own, which no list reaches.
    items = np.where(items >= 0, items, len(graph.items) + log["item"].cat.codes.to_numpy(int))
    shape = len(graph.users), len(graph.items) + len(log["item"].cat.categories)
    cells = users[counted], items[counted]
    gains = csr_array((row_weights(log, weight)[counted], cells), shape)[holdout.users].tocoo()
    places = pd.Series(gains.data).groupby(gains.row).rank(method="first", ascending=False)
    discounts = np.append(position_weights(min(k, shape[1])), 0)
    best = gains.data * discounts[(places.to_numpy(int) - 1).clip(max=len(discounts) - 1)]
    ideal = np.bincount(gains.row, best, gains.shape[0]).clip(min=1e-300)
    return lambda lists: weighted_hits(lists, gains.tocsr())["dcg"] / ideal
