"""For a difference that an audit shows: the fix that suits it, tried, and its command."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from kgcausal.fairness.figures import Remedy
from kgcausal.fairness.fixes.methods import NoRowsToChooseOn
from kgcausal.fairness.fixes.trade_off import fix
from kgcausal.fairness.item_groups import Target
from kgcausal.fairness.user_groups import MIN_GROUP
from kgcausal.models import Recommender

_WORTHWHILE = 1.02  # times its NDCG: what the worst served group must get from a fix
_OUTSIDE = {
    "lists": ("--lists LISTS --data DATA", "fixed.csv"),
    "function": ("MODEL --data DATA", "fixed.csv"),
    "wrapped": ("MODEL", "fixed.csv"),
}
_DEFAULTS = {"-k": 10, "--seed": 0, "--min-group": MIN_GROUP, "--target": "catalogue"}


@dataclass(frozen=True)
class Remedies:
    model: Recommender | None  # None for lists that are too short to reorder
    measures: bool
    k: int
    seed: int
    min_group: int

    def __call__(self, method: str, group: str, target: Target = "catalogue") -> Remedy:
        command = self._command(method, group, target)
        if self.model is None or not self.measures:
            reason = (
                f"it takes lists of more than {self.k} items"
                if self.measures
                else "remedies were not tried"
            )
            return Remedy(status="not_measured", method=method, command=command, reason=reason)
        try:
            fixed = fix(
                self.model,
                method,
                group,
                target=target,
                k=self.k,
                seed=self.seed,
                min_group=self.min_group,
            )
        except NoRowsToChooseOn:
            reason = "there are too few held-out rows, so give a --strength from 0 to 1"
            return Remedy(status="not_measured", method=method, command=command, reason=reason)
        curve = fixed.curve.set_index("strength")
        start, end = curve.loc[0], curve.loc[fixed.strength]
        if not fixed.strength:
            return Remedy(status="none_helps", method=method, reason=fixed.reason)
        raises = (
            "test_worst_ndcg" not in curve
            or end.test_worst_ndcg > _WORTHWHILE * start.test_worst_ndcg
        )
        if not (raises and end.test_unfairness < start.test_unfairness):
            reason = "what helped on the rows that chose it did little or nothing on the test rows"
            return Remedy(status="none_helps", method=method, reason=reason)
        names = {"": "test_unfairness", "ndcg_": "test_ndcg", "worst_": "test_worst_ndcg"}
        figures = {
            f"{prefix}{when}": row[column]
            for prefix, column in names.items()
            for when, row in (("before", start), ("after", end))
            if column in curve and pd.notna(row[column])
        }
        command = self._command(method, group, target, fixed.strength)
        return Remedy(
            status="helps", method=method, command=command, strength=fixed.strength, **figures
        )

    def _command(
        self, method: str, group: str, target: Target, strength: float | None = None
    ) -> str:
        """MODEL, LISTS and DATA stand for the reader's own files."""
        subject, out = _OUTSIDE.get(
            self.model.name if self.model else "lists", ("MODEL", "fixed.kgc")
        )
        if isinstance(target, Mapping):
            target = ",".join(f"{label}={share:g}" for label, share in target.items())
        options = {
            "--method": method,
            "--group": group,
            "--target": target,
            "--strength": strength and f"{strength:g}",
        }
        options |= {"-k": self.k, "--seed": self.seed, "--min-group": self.min_group}
        words = [
            str(word)
            for pair in options.items()
            if pair[1] != _DEFAULTS.get(pair[0])
            for word in pair
        ]
        return shlex.join(["kgcausal", "fix", *subject.split(), *words, "--out", out])
