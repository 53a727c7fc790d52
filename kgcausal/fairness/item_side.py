"""Slots and exposure by group of items."""

from __future__ import annotations

from typing import Any

import numpy as np

from kgcausal.arrays import Ints, column_sizes
from kgcausal.fairness.item_groups import ItemGroups, merits
from kgcausal.graph import KnowledgeGraph
from kgcausal.metrics.exposure import disparity, exposure, ndkl
from kgcausal.metrics.ranking import position_weights

_DRAWS = 199


def exposure_by_group(
    groups: ItemGroups, graph: KnowledgeGraph, lists: Ints, seed: int
) -> dict[str, Any]:
    shares = groups.slot_shares(lists)
    training = groups.shares(column_sizes(graph.train.matrix))
    columns = {
        "n": column_sizes(groups.membership),
        "share": shares,
        "exposure": groups.slot_shares(lists, position_weights(lists.shape[1])),
        "target": groups.target,
        "catalogue": groups.membership.mean(axis=0),
        "merit": groups.shares(merits(graph)),
        "training": training,
    }
    rows: dict[str, dict[str, Any]] = {}
    for group, label in enumerate(groups.labels):
        rows[label] = row = {name: values[group].item() for name, values in columns.items()}
        if row["training"]:
            row["amplification"] = row["share"] / row["training"]
        else:
            row |= {"amplification": None, "reason": "the group has no training rows"}
    figures: dict[str, Any] = {
        "groups": rows,
        "against": groups.against,
        "disparity": disparity(shares, groups.target),
        "training_disparity": disparity(training, groups.target),
        "p_value": None,
        "ndkl": ndkl(lists, groups.membership, groups.target),
    }
    reasons = []
    if groups.against == "catalogue":
        figures["p_value"] = _chance(groups, lists, figures["disparity"], seed)
    else:
        reasons.append("p_value: shuffling the groups tests only catalogue shares")
    figures["significant"] = bool(figures["disparity"] > 0 and (figures["p_value"] or 0) <= 0.05)
    if np.isinf(figures["ndkl"]):
        figures["ndkl"] = None
        reasons.append("ndkl: a group with a target of zero has slots")
    return figures | ({"reason": "; ".join(reasons)} if reasons else {})


def _chance(groups: ItemGroups, lists: Ints, observed: float, seed: int) -> float:
    """How often groups of the same sizes, drawn at random, are at least as far from the target."""
    slots, rng = exposure(lists, groups.membership.shape[0]), np.random.default_rng(seed)
    null = [disparity(groups.shares(rng.permutation(slots)), groups.target) for _ in range(_DRAWS)]
    return float((1 + np.sum(np.array(null) >= observed - 1e-12)) / (_DRAWS + 1))
