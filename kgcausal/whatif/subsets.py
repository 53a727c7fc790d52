"""Enumerate, for many cases at once, the subsets that a bound cannot rule out."""

from functools import cache
from itertools import combinations

import torch
from torch import Tensor
from torch.nn.functional import pad

from kgcausal.whatif.ragged import positions, ranges, where

NEVER = -1e30  # the gain of a place that no subset may have


def subsets_above(
    gains: Tensor, needs: Tensor, size: int, limits: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """In each row, every set of `size` places whose gains sum to over its need.

    Returns each set's row and rising places, and which rows have none for being over their limit.
    """
    gains, order = gains.sort(dim=1, descending=True, stable=True)
    totals, blocked = pad(gains.cumsum(dim=1), (1, 0)), torch.zeros_like(limits, dtype=torch.bool)
    rows = where(totals[:, size] > needs)
    chosen, starts, missing = rows.new_empty(len(rows), 0), torch.zeros_like(rows), needs[rows]
    for left in range(size, 0, -1) if len(rows) else ():
        # The most that `left` more gains can bring falls with the place of the first of them,
        # so each partial set has a run of ways to go on, and none is a dead end.
        stops = ((totals[:, left:] - totals[:, :-left])[rows] > missing[:, None]).sum(dim=1)
        counts = (stops - starts).clip(min=0)
        blocked |= torch.zeros_like(limits).index_add_(0, rows, counts) > limits
        parents, picks = ranges(starts, counts.masked_fill(blocked[rows], 0))
        rows, chosen = rows[parents], torch.cat([chosen[parents], picks[:, None]], dim=1)
        starts, missing = picks + 1, missing[parents] - gains[rows, picks]
    return rows, order[rows[:, None], chosen].view(len(rows), size).sort(dim=1).values, blocked


def all_subsets(counts: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Every set of `size` places under each count: its row, and its places, rising."""
    rows, picks = ranges(torch.zeros_like(counts), (counts - size + 1).clip(min=0))
    chosen = picks[:, None]
    for left in range(size - 1, 0, -1):
        parents, picks = ranges(picks + 1, counts[rows] - left - picks)
        rows, chosen = rows[parents], torch.cat([chosen[parents], picks[:, None]], dim=1)
    return rows, chosen


def count_subsets(counts: Tensor, size: int) -> Tensor:
    steps = positions(size, counts).double()
    return ((counts[..., None] - steps).clip(min=0) / (steps + 1)).prod(dim=-1).round()


@cache
def few_subsets(count: int, sizes: range, device: torch.device) -> Tensor:
    """All sets of these sizes among a handful of places, padded with `count`."""
    sets = [
        (*places, *[count] * (sizes[-1] - size))
        for size in sizes
        for places in combinations(range(count), size)
    ]
    return torch.tensor(sets, dtype=torch.int64, device=device).view(-1, sizes[-1])
