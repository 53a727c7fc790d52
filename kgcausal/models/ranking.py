"""From scores to lists, by one rule: higher rounded score first, then lower id.

Models score in float64, and scores are rounded to RESOLUTION before they are compared. Round-off
is far smaller, so a list does not depend on the batch, the device or the evaluator.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.base.arrays import Floats, Ints, entries_of, ranges, row_sizes, slices
from kgcausal.runtime.deadline import check_time
from kgcausal.runtime.shards import in_shards

RESOLUTION = 1e-8
EMPTY = -1
CELLS_AT_ONCE = 1 << 22  # users x items scored in one chunk
SHARD = 1024
_GROUP, _WORTH_GROUPING = 16, 1 << 16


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


def largest(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """As `topk` along rows, but quicker: the largest lie in the groups with the largest maxima."""
    rows, columns = scores.shape
    if (groups := columns // _GROUP) < 4 * count or rows * columns < _WORTH_GROUPING:
        return scores.topk(count, dim=1)
    maxima = scores[:, : groups * _GROUP].unflatten(1, (_GROUP, groups)).amax(dim=1)
    everything = torch.arange(columns, device=scores.device)
    members = maxima.topk(count, sorted=False).indices[:, :, None] + groups * everything[:_GROUP]
    members = torch.cat([members.flatten(1), everything[groups * _GROUP :].expand(rows, -1)], dim=1)
    values, places = scores.gather(1, members).topk(count, dim=1)
    return values, members.gather(1, places)


def top_k(scores: Tensor, k: int) -> Lists:
    """The k best of each row, or all of them where there are fewer."""
    best, places = largest(scores, min(k + 1, scores.shape[1]))
    items, values = places.cpu().numpy(), rounded(best.double().cpu().numpy())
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
    for chunk in slices(len(users), CELLS_AT_ONCE // seen.shape[1]):
        check_time()
        scores = leave_out(score(users[chunk]), seen, users[chunk])
        lists.items[chunk], lists.scores[chunk] = top_k(scores, k)
    return lists


def same_for_all(scores: Floats, seen: csr_array, k: int) -> Ints:
    """A list for each row of `seen`, from one score for each item, without users x items."""
    order, k = np.argsort(-scores, kind="stable"), min(k, len(scores))
    ranks = seen[:, order].sorted_indices()
    users, places = ranges(np.zeros(seen.shape[0], int), row_sizes(ranks))
    # So many unseen items come before each seen one, which moves all later slots down by one.
    slots = (ranks.indices - places).clip(max=k)
    moves = np.bincount(users * (k + 1) + slots, minlength=seen.shape[0] * (k + 1))
    taken = np.arange(k) + moves.reshape(-1, k + 1)[:, :k].cumsum(axis=1)
    return np.append(order, EMPTY)[taken.clip(max=len(order))]


def ranked_in_shards(work: Callable[..., Lists], users: Ints, *more: Any, shown: bool) -> Lists:
    """Lists from a function of a shard of the users, which on a cluster runs there."""
    if len(users) <= SHARD:
        return work(users, *more)
    parts = in_shards(work, users, SHARD, "Ranking" if shown else None, *more)
    return Lists(*map(np.concatenate, zip(*parts, strict=True)))
