"""Quality by group of users."""

from __future__ import annotations

from typing import Any

import numpy as np

from kgcausal.arrays import Floats, Ints
from kgcausal.fairness.user_groups import SMALL, UserGroups
from kgcausal.metrics.gaps import Gap, adjusted_for, gap_between, variance_inflation

_MAX_INFLATION = 3.0  # beyond it, an adjusted gap is mostly extrapolation


def quality_by_group(
    groups: UserGroups, quality: dict[str, Floats], history: Ints, seed: int
) -> dict[str, Any]:
    """`quality` has each metric for each user, with NaN for those without test rows."""
    tested = ~np.isnan(quality["ndcg"])
    present, codes = np.unique(groups.of_user[tested], return_inverse=True)
    rows: dict[str, dict[str, Any]] = {}
    for group, label in enumerate(groups.labels):
        members = groups.of_user == group
        count = int((members & tested).sum())
        rows[label] = {
            "n": int(members.sum()),
            "tested": count,
            "small": count < SMALL,
            "history": float(history[members].mean()),
            **dict.fromkeys(("ndcg", "interval", "adjusted", "recall")),
        }
        for metric, values in quality.items() if count else ():
            rows[label][metric] = float(values[members & tested].mean())
        if not count:
            rows[label]["reason"] = "no user of this group has test rows"
    if len(present) < 2:
        reason = "fewer than two groups have test rows"
        return {"groups": rows, "gap": {"ndcg": None, "interval": None, "reason": reason}}

    labels, ndcg = [groups.labels[group] for group in present], quality["ndcg"][tested]
    rng, length = np.random.default_rng(seed), np.log1p(history[tested])
    raw, recall = (gap_between(values, codes, rng) for values in (ndcg, quality["recall"][tested]))
    gap = _figures(raw, "ndcg", labels) | {"recall": _figures(recall, "recall", labels)}
    for label, mean, margin in zip(labels, raw.means.tolist(), raw.margins.tolist(), strict=True):
        rows[label]["interval"] = [max(mean - margin, 0.0), min(mean + margin, 1.0)]
    if (inflation := variance_inflation(codes, length)) > _MAX_INFLATION:
        reason = "the groups' history lengths overlap too little to compare like with like"
        gap["adjusted"] = {"ndcg": None, "interval": None, "reason": reason}
    else:
        adjusted = gap_between(adjusted_for(ndcg, codes, length), codes, rng, inflation)
        gap["adjusted"] = _figures(adjusted, "ndcg", labels)
        for label, mean in zip(labels, adjusted.means.tolist(), strict=True):
            rows[label]["adjusted"] = mean
    return {"groups": rows, "gap": gap}


def _figures(gap: Gap, metric: str, labels: list[str]) -> dict[str, Any]:
    return {
        metric: gap.size,
        "interval": list(gap.interval),
        "p_value": gap.p_value,
        "significant": gap.significant,
        "best": labels[gap.means.argmax()],
        "worst": labels[gap.means.argmin()],
        "clearest": [labels[group] for group in gap.clearest] if gap.significant else None,
    }
