"""Compare an audit with an earlier one. Only what is shown to be worse counts as worse."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

import numpy as np
from scipy import stats

from kgcausal.base.errors import KgcausalError
from kgcausal.fairness.figures import Baseline, Change
from kgcausal.fairness.measures import BUCKETS, Measure, measures_of

# The chance of a false alarm that each kind of measure gets. Together they stay under 5%.
_ALPHAS = {"overall": 0.005, "groups": 0.03, "others": 0.005}
# Training again moves a figure too. These are its standard deviations from that, as shares of it.
_RETRAINING = {"ndcg": 0.015, "calibration": 0.025, "coverage": 0.05}
_RETRAINING_OF_SLOTS = 0.055  # for a disparity or the Gini: of what it lacks of 1, up to a half
_LOWER_IS_BETTER = ("gap", "disparity", "gini")

# A measure's family, its figure before and after, and what training again adds.
Pair = tuple[str, Measure, Measure, float]


def check_comparable(earlier: Mapping[str, Any], k: int) -> None:
    if earlier["k"] != k:
        raise KgcausalError(
            f"the baseline is of top-{earlier['k']} lists, and this audit of top-{k}: give the "
            "same k"
        )


def compared(earlier: Mapping[str, Any], figures: Mapping[str, Any]) -> Baseline:
    old, new = measures_of(earlier), measures_of(figures)
    pairs: list[Pair] = [
        (one.family, old[name], one, _retraining(old[name]))
        for name, one in new.items()
        if name in old
    ]
    pairs += _gaps(pairs)
    sizes, changes = Counter(map(_kind, pairs)), []
    for pair in pairs:
        family, before, after, retraining = pair
        error = float(np.linalg.norm([*(after.noise - before.noise), retraining]))
        margin = error * stats.t.isf(_ALPHAS[kind := _kind(pair)] / sizes[kind], BUCKETS - 1)
        gain = (after.value - before.value) * (-1 if family in _LOWER_IS_BETTER else 1)
        is_shown = abs(gain) > max(margin, 1e-9)
        changes.append(
            Change(
                measure=after.name,
                before=before.value,
                after=after.value,
                margin=margin,
                verdict=("better" if gain > 0 else "worse") if is_shown else "unchanged",
            )
        )
    return Baseline(
        about=earlier["about"],
        changes=[
            c
            for c, pair in zip(changes, pairs, strict=True)
            if pair[0] != "gap" or c.verdict != "unchanged"
        ],
        not_compared=[name for name in old | new if name not in old or name not in new],
    )


def _retraining(measure: Measure) -> float:
    if measure.family in _RETRAINING:
        return _RETRAINING[measure.family] * measure.value
    return _RETRAINING_OF_SLOTS * min(1 - measure.value, 0.5)


def _kind(pair: Pair) -> str:
    if pair[0] != "ndcg":
        return "others"
    return "overall" if pair[2].group is None else "groups"


def _gaps(pairs: list[Pair]) -> Iterator[Pair]:
    """Between each two groups of a grouping, in the direction in which they are furthest apart."""
    groups = [pair[1:3] for pair in pairs if _kind(pair) == "groups"]
    for one, other in combinations(groups, 2):
        if one[0].panel != other[0].panel:
            continue
        if sum(a.value - b.value for a, b in zip(one, other, strict=True)) < 0:
            one, other = other, one
        name = f'The gap in {one[0].panel}, "{one[0].group}" less "{other[0].group}"'
        before, after = (
            Measure("ndcg", name, None, a.value - b.value, a.noise - b.noise)
            for a, b in zip(one, other, strict=True)
        )
        yield "gap", before, after, _retraining(one[0])
