"""Slots and exposure by group of items."""

from __future__ import annotations

from typing import Any

import numpy as np

from kgcausal.base.arrays import Ints, slices
from kgcausal.fairness.figures import ItemGroup, ItemSide, Shown
from kgcausal.fairness.item_groups import ItemGroups, merits
from kgcausal.graph import KnowledgeGraph
from kgcausal.metrics.exposure import disparity, exposure, ndkl
from kgcausal.metrics.significance import ALPHA, draws_for, p_value

_CELLS = 1 << 20
_NO_ROWS = "the group has no training rows"


def exposure_by_group(groups: ItemGroups, shown: Shown, p: float) -> ItemSide:
    """Without its causes. `p` is from `exposure_p_value`, after the allowance for other tests."""
    columns, rows = ItemGroup.measured(shown, groups), {}
    for group, label in enumerate(groups.labels):
        row = {name: values[group].item() for name, values in columns.items()}
        if row["training"]:
            rows[label] = ItemGroup(**row, amplification=row["share"] / row["training"])
        else:
            rows[label] = ItemGroup(**row, amplification=None, reason=_NO_ROWS)
    skew: dict[str, Any] = {"ndkl": ndkl(shown.lists, groups.membership, groups.target)}
    if np.isinf(skew["ndkl"]):
        skew = {"ndkl": None, "reason": "ndkl: a group with a target of zero has slots"}
    return ItemSide(
        groups=rows,
        against=groups.against,
        disparity=disparity(columns["share"], groups.target),
        training_disparity=disparity(columns["training"], groups.target),
        p_value=p,
        significant=p <= ALPHA,
        causes=None,
        **skew,
    )


def exposure_p_value(
    groups: ItemGroups, graph: KnowledgeGraph, lists: Ints, seed: int, tests: int
) -> float:
    """How often the lists are as far from the target if the groups play no part in an item's luck.

    Against merit, items keep their slots and merit, and trade groups. Against the catalogue or
    given shares, each is due an equal part of its groups' shares, and they trade how many times
    their due they get.
    """
    membership, rng = groups.membership, np.random.default_rng(seed)
    slots = exposure(lists, count := membership.shape[0])
    observed, draws = disparity(groups.shares(slots), groups.target), draws_for(count, tests)
    if groups.against == "merit":
        merit = merits(graph)
        values, dues, expected = slots / slots.sum() - merit / merit.sum(), None, 0
    else:
        dues = membership @ (groups.target / membership.sum(axis=0))
        if slots[dues == 0].any():
            return p_value(np.zeros(draws), observed)
        membership = membership[dues > 0]
        values = slots[dues > 0] / dues[dues > 0]
        dues = dues[dues > 0]
        expected = dues @ membership / dues.sum()
    null = []
    for chunk in slices(draws, _CELLS // count):
        drawn = rng.permuted(np.tile(values, (chunk.stop - chunk.start, 1)), axis=1)
        if dues is not None:
            drawn *= dues / (drawn @ dues)[:, None]
        null.append(np.abs(drawn @ membership - expected).sum(axis=1) / 2)
    return p_value(np.concatenate(null), observed)
