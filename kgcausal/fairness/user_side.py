"""Quality by group of users."""

from __future__ import annotations

from typing import Any

import numpy as np

from kgcausal.base.arrays import Floats, Ints
from kgcausal.fairness.figures import NdcgGap, RecallGap, UserGroup
from kgcausal.fairness.user_groups import UserGroups
from kgcausal.metrics.estimates import mean_of_known
from kgcausal.metrics.gaps import Gap, GapTest, adjusted_for, margins_of, variance_inflation

_MAX_INFLATION = 3.0  # beyond it, an adjusted gap is mostly extrapolation
_NO_OVERLAP = "the groups' history lengths overlap too little to compare like with like"


class QualityComparison:
    """Only groups with `min_group` tested users are judged: the others are listed."""

    def __init__(
        self,
        groups: UserGroups,
        quality: dict[str, Floats],
        history: Ints,
        calibrations: dict[str, Floats],
        min_group: int,
        seed: int,
        tests: int,
    ) -> None:
        """`quality` has each metric for each user, with NaN for those without test rows."""
        self.groups, self._quality, self._history = groups, quality, history
        self._calibrations = calibrations
        self.min_group, self._tested = min_group, ~np.isnan(quality["ndcg"])
        self._counts = np.bincount(groups.of_user[self._tested], minlength=len(groups.labels))
        self._judged = np.flatnonzero(self._counts >= min_group)
        self.test: GapTest | None = None
        if len(self._judged) < 2:
            return
        users = self._tested & np.isin(groups.of_user, self._judged)
        codes, length = self._judged.searchsorted(groups.of_user[users]), np.log1p(history[users])
        values, inflations = [quality["ndcg"][users], quality["recall"][users]], [1.0, 1.0]
        if (inflation := variance_inflation(codes, length)) <= _MAX_INFLATION:
            values.append(adjusted_for(values[0], codes, length))
            inflations.append(inflation)
        self.test = GapTest(np.array(values), codes, np.random.default_rng(seed), inflations, tests)

    def figures(self, allowance: int) -> tuple[dict[str, UserGroup], NdcgGap]:
        if self.test is None:
            reason = f"fewer than two groups have {self.min_group} users with test rows"
            return self._rows({}), _undefined(reason)
        labels = [self.groups.labels[group] for group in self._judged]
        ndcg, recall, *adjusted = self.test.gaps(allowance)
        like_with_like, means = _undefined(_NO_OVERLAP), {}
        if adjusted:
            like_with_like = NdcgGap(**_figures(adjusted[0], "ndcg", labels))
            means = dict(zip(labels, map(_in_range, adjusted[0].means), strict=True))
        return self._rows(means), NdcgGap(
            **_figures(ndcg, "ndcg", labels),
            recall=RecallGap(**_figures(recall, "recall", labels)),
            adjusted=like_with_like,
        )

    def _rows(self, adjusted: dict[str, float]) -> dict[str, UserGroup]:
        of_user, tested, rows = self.groups.of_user, self._tested, {}
        present, codes = np.unique(of_user[tested], return_inverse=True)
        margins = margins_of(self._quality["ndcg"][tested], codes) if len(present) else np.empty(0)
        for group, label in enumerate(self.groups.labels):
            members, count = of_user == group, int(self._counts[group])
            row: dict[str, Any] = {
                "n": int(members.sum()),
                "tested": count,
                "small": count < self.min_group,
                "history": float(self._history[members].mean()),
                "calibration": {
                    name: mean_of_known(v[members]) for name, v in self._calibrations.items()
                },
                "adjusted": adjusted.get(label),
                **dict.fromkeys(("ndcg", "interval", "recall")),
            }
            if count:
                row |= {
                    name: float(v[members & tested].mean()) for name, v in self._quality.items()
                }
                margin = margins[present.searchsorted(group)]
                row["interval"] = [_in_range(row["ndcg"] + side * margin) for side in (-1, 1)]
            else:
                row["reason"] = "no user of this group has test rows"
            rows[label] = UserGroup(**row)
        return rows


def _in_range(value: float) -> float:
    """NDCG and recall, and so the gaps in them, are from 0 to 1."""
    return min(max(float(value), 0.0), 1.0)


def _undefined(reason: str) -> NdcgGap:
    return NdcgGap(ndcg=None, interval=None, reason=reason)


def _figures(gap: Gap, metric: str, labels: list[str]) -> dict[str, Any]:
    return {
        metric: _in_range(gap.size),
        "interval": [_in_range(end) for end in gap.interval],
        "p_value": gap.p_value,
        "significant": gap.significant,
        "shown": _in_range(gap.shown),
        "best": labels[gap.means.argmax()],
        "worst": labels[gap.means.argmin()],
        "clearest": [labels[group] for group in gap.clearest] if gap.significant else None,
    }
