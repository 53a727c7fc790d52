"""Reports as JSON, as pictures, or as one HTML file that loads nothing and runs nothing."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from kgcausal.base.files import check_output
from kgcausal.base.reports import write_json, write_text
from kgcausal.base.terminal import printable
from kgcausal.explain import Explanation
from kgcausal.explain.wording import proof
from kgcausal.fairness.figures import AuditFigures, ItemGroup
from kgcausal.fairness.findings import cause_label
from kgcausal.fairness.text import fix_verdict, furthest_first, shown
from kgcausal.models.provenance import about_text
from kgcausal.report import drawing, pictures
from kgcausal.report.signal_text import signal_meaning, signal_title
from kgcausal.report.trend_chart import panel_svg, panels_of, trend_figure

_SUFFIXES = {
    "audit": (".json", ".html", *pictures.PICTURES),
    "explanations": (".json", ".html", *pictures.PICTURES),
    "drivers": (".json", ".html"),
    "trend": (".json", ".html", *pictures.PICTURES),
    "fix": (".json", ".html"),
}


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("kgcausal.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    helpers: tuple[Callable[..., Any], ...] = (
        shown,
        cause_label,
        furthest_first,
        fix_verdict,
        proof,
        printable,
        about_text,
    )
    helpers += (signal_title, signal_meaning, panels_of, panel_svg)
    environment.filters |= {helper.__name__: helper for helper in (*helpers, drawing.drawing_of)}
    environment.globals |= {"layout": drawing, "Audit": AuditFigures, "ItemGroup": ItemGroup}
    return environment


def page(template: str, report: Any, whole: bool = True) -> str:
    """Unless `whole`, a part to stand in another page, such as a notebook's."""
    return _environment().get_template(f"{template}.html").render(report=report, whole=whole)


def svg_of(why: Explanation) -> str:
    return _environment().get_template("paths.svg").render(why=why)


def check_report_path(path: Path, template: str) -> None:
    suffixes = _SUFFIXES[template]
    check_output(path, suffixes, f"use {', '.join(suffixes[:-1])} or {suffixes[-1]}")


def write_report(template: str, figures: dict[str, Any], path: Path) -> None:
    check_report_path(path, template)
    match path.suffix.lower():
        case ".html":
            write_text(page(template, figures), path)
        case ".json":
            write_json(figures, path)
        case _:
            draw = trend_figure if template == "trend" else pictures.audit_figure
            pictures.save_figure(draw(figures), path)


def write_explanation(why: Explanation, path: Path) -> None:
    check_report_path(path, "explanations")
    match path.suffix.lower():
        case ".html":
            write_text(page("explanations", [why]), path)
        case ".json":
            write_json(why.to_dict(), path)
        case ".svg":
            write_text(svg_of(why), path)
        case _:
            pictures.save_figure(pictures.drawing_figure(drawing.drawing_of(why)), path)
