"""What an audit found."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from kgcausal.fairness.text import audit_text


@dataclass(frozen=True, repr=False)
class Audit:
    """docs/audits.md defines every figure. One that is undefined is None, beside a reason."""

    figures: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        return copy.deepcopy(self.figures)

    def save(self, path: str | PathLike[str]) -> None:
        """Write .json, a .html report that needs no other file, or a .png, .svg or .pdf picture."""
        from kgcausal.report.pages import write_report

        write_report("audit", self.figures, Path(path))

    def breaches(
        self,
        *,
        max_gap: float | None = None,
        max_disparity: float | None = None,
        max_gini: float | None = None,
        min_coverage: float | None = None,
    ) -> list[str]:
        """The limits that the figures break. One that cannot be checked counts as broken.

        `max_gap` applies to the groups that are shown to differ in NDCG, so luck seldom breaks it.
        """
        figures = self.figures
        gaps = {
            f"the gap by {name}": side["gap"].get("shown")
            for name, side in figures["users"].items()
        }
        disparities = {
            f"the disparity by {name}": side["disparity"] for name, side in figures["items"].items()
        }
        checks = (
            (max_gap, "over", gaps or {"the gap (no user group was audited)": None}),
            (
                max_disparity,
                "over",
                disparities or {"the disparity (no item group was audited)": None},
            ),
            (max_gini, "over", {"the Gini": figures["gini"]}),
            (min_coverage, "under", {"the coverage": figures["coverage"]}),
        )
        return [
            f"{name} is undefined" if value is None else f"{name} is {value:.4f}, {side} {limit:g}"
            for limit, side, values in checks
            if limit is not None
            for name, value in values.items()
            if value is None or not (value <= limit if side == "over" else value >= limit)
        ]

    def _repr_html_(self) -> str:
        from kgcausal.report.pages import page

        return page("audit", self.figures, whole=False)

    def __repr__(self) -> str:
        return audit_text(self.figures)
