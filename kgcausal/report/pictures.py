"""Explanations and audits as .png, .pdf or .svg files."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from kgcausal.base.errors import KgcausalError
from kgcausal.base.files import atomic_write
from kgcausal.base.terminal import printable
from kgcausal.fairness.text import furthest_first
from kgcausal.report.drawing import FONT, STYLES, WIDTH, Drawing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PICTURES = (".png", ".svg", ".pdf")
_MOST_GROUPS = 20
_MAIN, _INK, _SOFT = STYLES["main"][0], "#1c2430", "#5a6675"


def save_figure(figure: Figure, path: Path, dpi: int = 150) -> None:
    with atomic_write(path) as stream:
        write_figure(figure, stream, path.suffix[1:].lower(), dpi)


def write_figure(figure: Figure, stream: BinaryIO, form: str, dpi: int = 150) -> None:
    from matplotlib import rc_context

    # As text, an SVG's letters come from the viewer's fonts, which cover more scripts.
    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        if form == "svg":
            warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(stream, format=form, dpi=dpi)


def drawing_figure(drawing: Drawing) -> Figure:
    from matplotlib.figure import Figure
    from matplotlib.patches import FancyBboxPatch

    margin = 10
    figure = Figure(((WIDTH + 2 * margin) / 72, (drawing.height + 2 * margin) / 72))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set(xlim=(-margin, WIDTH + margin), ylim=(drawing.height + margin, -margin))
    axes.set_axis_off()
    for points, style in drawing.links:
        dashes = "-" if style == "plain" else "--"
        axes.plot(*zip(*points, strict=True), dashes, color=STYLES[style][0], zorder=0)
    for box in drawing.boxes:
        stroke, fill = STYLES[box.style]
        shape = (box.x, box.y), box.width, box.height, "round,pad=0,rounding_size=6"
        axes.add_patch(FancyBboxPatch(*shape, edgecolor=stroke, facecolor=fill))
        for place, (y, text) in enumerate(box.lines):
            colour = _INK if place else _SOFT if box.style == "plain" else stroke
            font: dict[str, Any] = {"color": colour, "fontsize": FONT - 1, "parse_math": False}
            axes.text(box.x + box.width / 2, y, text, ha="center", **font)
    return figure


def audit_figure(figures: dict[str, Any]) -> Figure:
    from matplotlib.figure import Figure

    panels = [
        (f"Users by {name}: NDCG, 95% interval", rows)
        for name, side in figures["users"].items()
        if (rows := [row for row in side["groups"].items() if row[1]["interval"]][:_MOST_GROUPS])
    ] + [
        (f"Items by {name}: slots (bar) and {side['against']} (line)", rows[:_MOST_GROUPS])
        for name, side in figures["items"].items()
        for rows in [furthest_first(side["groups"])]
    ]
    if not panels:
        raise KgcausalError("this audit compares no groups, so there is nothing to draw")
    heights = [0.25 * len(rows) for _, rows in panels]
    figure = Figure((7, sum(heights) + 0.8 * len(panels)), layout="constrained")
    grid = figure.subplots(len(panels), squeeze=False, height_ratios=heights)
    for axes, (title, rows) in zip(grid[:, 0], panels, strict=True):
        for place, (_, group) in enumerate(rows):
            if "share" in group:
                axes.barh(place, group["share"], 0.6, color=_MAIN)
                axes.vlines(group["target"], place - 0.45, place + 0.45, color=_INK)
            else:
                axes.hlines(place, *group["interval"], color=_MAIN)
                axes.plot(group["ndcg"], place, "o", color=_MAIN)
        labels = [printable(label)[:40] for label, _ in rows]
        axes.set_yticks(range(len(rows)), labels, parse_math=False)
        axes.set_title(printable(title), loc="left", fontsize=10, parse_math=False)
        axes.set(xlim=(0, None), ylim=(len(rows) - 0.4, -0.6))
        axes.spines[["top", "right"]].set_visible(False)
    return figure
