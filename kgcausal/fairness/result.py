"""What an audit found."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Any

from kgcausal.fairness.figures import AuditFigures, Finding
from kgcausal.fairness.findings import change_text, findings
from kgcausal.fairness.text import audit_text


class Audit(AuditFigures):
    """What `kgcausal.audit` measured. Printing it gives the findings in plain words, and tables.

    docs/audits.md defines every figure. One that is undefined is None, beside a `reason`.

    Examples:
        >>> report = kc.audit(model, "gender", causes=False)
        >>> report.users["gender"].gap.ndcg >= 0, sorted(report.items["popularity"].groups)
        (True, ['head', 'tail'])
    """

    @property
    def findings(self) -> list[Finding]:
        """One for each grouping and one for all lists, with those that show a difference first."""
        return findings(self)

    def to_dict(self) -> dict[str, Any]:
        """Everything as plain values.

        Returns:
            What `save` writes as JSON: a key for each field that applies, and `findings`.

        Examples:
            >>> kc.audit(model, causes=False).to_dict()["k"]
            10
        """
        found = [finding.model_dump() for finding in self.findings]
        return {"findings": found, **self.model_dump(exclude_unset=True)}

    def save(self, path: str | PathLike[str]) -> None:
        """Write the report.

        Args:
            path: A .json file, a .html page that needs no other file, or a .png, .svg or .pdf.

        Examples:
            >>> kc.audit(model, causes=False).save("audit.html")
        """
        from kgcausal.report.pages import write_report

        write_report("audit", self.to_dict(), Path(path))

    def breaches(
        self,
        *,
        max_gap: float | None = None,
        max_disparity: float | None = None,
        max_gini: float | None = None,
        min_coverage: float | None = None,
        min_ndcg: float | None = None,
    ) -> list[str]:
        """Check the figures against limits, as a release pipeline would.

        Args:
            max_gap: For the groups that are shown to differ in NDCG, so luck seldom breaks it.
            max_disparity: For each grouping of the items.
            max_gini: For the slots of all items.
            min_coverage: For the share of items that are in any list.
            min_ndcg: For the NDCG of all users together.

        Returns:
            A sentence for each broken limit, and for each figure that is shown to be worse than in
            the baseline. A limit that cannot be checked counts as broken.

        Examples:
            >>> kc.audit(model, causes=False).breaches(min_coverage=0.01)
            []
        """
        gaps = {f"the gap by {name}": side.gap.shown for name, side in self.users.items()}
        spans = {f"the disparity by {name}": side.disparity for name, side in self.items.items()}
        checks: tuple[tuple[float | None, str, dict[str, Any]], ...] = (
            (max_gap, "over", gaps or {"the gap (no user group was audited)": None}),
            (max_disparity, "over", spans or {"the disparity (no item group was audited)": None}),
            (max_gini, "over", {"the Gini": self.gini}),
            (min_coverage, "under", {"the coverage": self.coverage}),
            (min_ndcg, "under", {"the NDCG": self.ndcg}),
        )
        worse = [change_text(change) for change in self.baseline.worse] if self.baseline else []
        return worse + [
            f"{name} is undefined" if value is None else f"{name} is {value:.4f}, {side} {limit:g}"
            for limit, side, values in checks
            if limit is not None
            for name, value in values.items()
            if value is None or not (value <= limit if side == "over" else value >= limit)
        ]

    def _repr_html_(self) -> str:
        from kgcausal.report.pages import page

        return page("audit", self.to_dict(), whole=False)

    def __repr__(self) -> str:
        return audit_text(self.to_dict())

    __str__ = __repr__
