"""Audits over time, as one small chart for each thing that is measured."""

from __future__ import annotations

import io
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from kgcausal.base.terminal import printable
from kgcausal.report.pictures import write_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_LINES, _MOST_DATES = 8, 4
_WORSE = "#b4471b"
_COLOURS = ("#2563a8", "#2a8a6b", "#8a5cb8", "#b08a00", "#5a6675", "#39a8c4", "#c463a0", "#1c2430")

Panel = tuple[str, list[dict[str, Any]]]


def panels_of(trend: dict[str, Any]) -> list[Panel]:
    return [
        (name, [*series]) for name, series in groupby(trend["series"], lambda one: one["panel"])
    ]


def trend_figure(trend: dict[str, Any], panels: list[Panel] | None = None) -> Figure:
    from matplotlib.figure import Figure

    panels = panels or panels_of(trend)
    columns = min(len(panels), 2)
    rows = -(-len(panels) // columns)
    figure = Figure((4.6 * columns, 2.6 * rows), layout="constrained")
    for place, panel in enumerate(panels, 1):
        _draw(
            figure.add_subplot(rows, columns, place),
            panel,
            [one["date"] for one in trend["reports"]],
        )
    return figure


def panel_svg(panel: Panel, trend: dict[str, Any]) -> str:
    """To stand inside a page. Its texts are escaped as it is written."""
    write_figure(trend_figure(trend, [panel]), stream := io.BytesIO(), "svg")
    text = stream.getvalue().decode()
    return text[text.index("<svg") :]


def _draw(axes: Axes, panel: Panel, dates: list[str]) -> None:
    title, series = panel
    shown = sorted(series, key=lambda one: not any(p and p["worse"] for p in one["points"]))[
        :_MOST_LINES
    ]
    lines = []
    for one, colour in zip(shown, _COLOURS, strict=False):
        rows = [
            [p["value"], *p["interval"], p["worse"]] if p else [np.nan] * 4 for p in one["points"]
        ]
        values, low, high, worse = np.array(rows, dtype=float).T
        lines += axes.plot(values, ".-", color=colour)
        axes.fill_between(range(len(dates)), low, high, color=colour, alpha=0.12, linewidth=0)
        axes.plot(
            np.where(worse == 1, values, np.nan), "o", color=_WORSE, fillstyle="none", markersize=12
        )
    if shown[0]["group"] is not None:
        legend = axes.legend(
            lines, [printable(one["group"])[:24] for one in shown], fontsize=8, frameon=False
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    more = f" ({len(shown)} of {len(series)} groups)" * (len(shown) < len(series))
    axes.set_title(printable(title) + more, loc="left", fontsize=10, parse_math=False)
    ticks = range(0, len(dates), -(-len(dates) // _MOST_DATES))
    axes.set_xticks(ticks, [printable(str(dates[tick])) for tick in ticks], parse_math=False)
    axes.tick_params(labelsize=9)
    axes.spines[["top", "right"]].set_visible(False)
