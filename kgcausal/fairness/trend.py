"""Several audits, side by side in time."""

from __future__ import annotations

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from kgcausal.base.errors import KgcausalError
from kgcausal.base.terminal import table
from kgcausal.fairness.baseline import check_comparable, compared
from kgcausal.fairness.figures import Figures
from kgcausal.fairness.measures import BUCKETS, Report, measures_of, read_report
from kgcausal.fairness.text import shown


class Point(Figures):
    value: float
    interval: list[float]
    worse: bool  # shown to be, against the report before


class Series(Figures):
    name: str
    panel: str
    group: str | None
    points: list[Point | None]  # one for each report


class Trend(Figures):
    """What `kgcausal.trend` gathered."""

    k: int
    reports: list[dict[str, Any]]  # each one's `about`
    series: list[Series]

    def to_dict(self) -> dict[str, Any]:
        """Everything as plain values."""
        return self.model_dump()

    def save(self, path: str | PathLike[str]) -> None:
        """Write the charts as a .html page or a .png, .svg or .pdf, or their figures as .json."""
        from kgcausal.report.pages import write_report

        write_report("trend", self.to_dict(), Path(path))

    def _repr_html_(self) -> str:
        from kgcausal.report.pages import page

        return page("trend", self.to_dict(), whole=False)

    def __repr__(self) -> str:
        rows = [
            [
                one.name,
                *(f"{'worse: ' * p.worse}{shown(p.value)}" if p else "-" for p in one.points),
            ]
            for one in self.series
        ]
        return table(["", *(report["date"] for report in self.reports)], rows)

    __str__ = __repr__


def trend(reports: Iterable[Report]) -> Trend:
    """Follow the figures of several audits over time.

    Args:
        reports: Audits, their `to_dict()`, or their .json files. They are put in order of date.

    Returns:
        A series for each figure, with 95% intervals, and a mark where it is shown to have got
        worse.

    Examples:
        >>> weeks = [kc.audit(model, causes=False, date=f"2026-03-0{day}") for day in (9, 2)]
        >>> [report["date"] for report in kc.trend(weeks).reports]
        ['2026-03-02', '2026-03-09']
    """
    given = (
        list(reports)
        if isinstance(reports, Iterable) and not isinstance(reports, str | dict | Figures)
        else []
    )
    if len(given) < 2:
        raise KgcausalError("a trend takes a list of two or more audits")
    audits = sorted(map(read_report, given), key=lambda audit: str(audit["about"]["date"]))
    series: dict[str, Series] = {}
    for place, audit in enumerate(audits):
        check_comparable(audits[0], audit["k"])
        changes = compared(audits[place - 1], audit).changes if place else ()
        worse = {change.measure for change in changes if change.verdict == "worse"}
        for name, one in measures_of(audit).items():
            empty = Series(name=name, panel=one.panel, group=one.group, points=[None] * len(audits))
            margin = stats.t.isf(0.025, BUCKETS - 1) * np.linalg.norm(one.noise)
            interval = np.clip([one.value - margin, one.value + margin], 0, 1).tolist()
            point = Point(value=one.value, interval=interval, worse=name in worse)
            series.setdefault(name, empty).points[place] = point
    panels = [*dict.fromkeys(one.panel for one in series.values())]
    return Trend(
        k=audits[0]["k"],
        reports=[audit["about"] for audit in audits],
        series=sorted(series.values(), key=lambda one: panels.index(one.panel)),
    )
