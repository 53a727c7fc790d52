"""From scores to lists, by one rule: higher rounded score first, then lower id.

Models score in float64, and scores are rounded to RESOLUTION before they are compared. Round-off
is far smaller, so a list does not depend on the batch, the device or the evaluator.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.arrays import Floats, Ints, entries_of, slices
from kgcausal.progress import progress_bar

RESOLUTION = 1e-8
EMPTY = -1
CELLS_AT_ONCE = 1 << 22  # users x items scored in one chunk


class Lists(NamedTuple):
    """A row for each user, best first. A list that runs out of items ends in EMPTY."""

    items: Ints
    scores: Floats


def rounded(scores: Floats) -> Floats:
    return np.rint(scores * (1 / RESOLUTION)) / (1 / RESOLUTION)


def order_of(scores: Floats) -> Ints:
    """Positions from best to worst, along the last axis."""
    return np.argsort(-rounded(scores), axis=-1, kind="stable")


def leave_out(scores: Tensor, seen: csr_array, users: Ints) -> Tensor:
    """Set the scores of these users' seen items to minus infinity, in place."""
    rows, entries = entries_of(seen, users)
    scores[rows, seen.indices[entries].astype(np.int64)] = -torch.inf
    return scores


def top_k(scores: Tensor, k: int) -> Lists:
    """The k best of each row, or all of them where there are fewer."""
    best = scores.topk(min(k + 1, scores.shape[1]), dim=1)
    items, values = best.indices.cpu().numpy(), rounded(best.values.double().cpu().numpy())
    if items.shape[1] > k:
        # Where a tie spans the end of the list, topk's choice among the tied is arbitrary.
        for row in np.flatnonzero((values[:, k - 1] == values[:, k]) & np.isfinite(values[:, k])):
            everything = rounded(scores[row].double().cpu().numpy())
            tied = np.flatnonzero(everything == values[row, k])
            places = values[row] == values[row, k]
            items[row, places] = tied[: places.sum()]
    order = np.lexsort((items, -values), axis=1)[:, :k]
    items, values = np.take_along_axis(items, order, 1), np.take_along_axis(values, order, 1)
    return Lists(np.where(np.isneginf(values), EMPTY, items), values)


def rank_users(score: Callable[[Ints], Tensor], seen: csr_array, users: Ints, k: int) -> Lists:
    """Lists for many users, in chunks, so that memory does not grow with users x items."""
    shape = (len(users), min(k, seen.shape[1]))
    lists = Lists(np.empty(shape, dtype=np.int64), np.empty(shape))
    with progress_bar("Ranking", len(users), "users") as bar:
        for chunk in slices(len(users), CELLS_AT_ONCE // seen.shape[1]):
            scores = leave_out(score(users[chunk]), seen, users[chunk])
            lists.items[chunk], lists.scores[chunk] = top_k(scores, k)
            bar.update(chunk.stop - chunk.start)
    return lists
