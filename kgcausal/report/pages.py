"""Reports as JSON, or as one HTML file that loads nothing and runs nothing."""

import json
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from kgcausal.errors import KgcausalError
from kgcausal.fairness.findings import cause_label
from kgcausal.io.atomic import atomic_write, check_destination
from kgcausal.report.audit_text import fix_verdict, furthest_first, shown


def check_report_path(path: Path) -> None:
    if path.suffix.lower() not in (".json", ".html"):
        raise KgcausalError(f"cannot write {path}: a report goes to a .json or .html file")
    check_destination(path)


def page(template: str, figures: dict[str, Any]) -> str:
    environment = Environment(
        loader=PackageLoader("kgcausal.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    helpers = (shown, cause_label, furthest_first, fix_verdict)
    environment.filters |= {helper.__name__: helper for helper in helpers}
    return environment.get_template(f"{template}.html").render(report=figures)


def write_report(template: str, figures: dict[str, Any], path: Path) -> None:
    check_report_path(path)
    as_page = path.suffix.lower() == ".html"
    text = page(template, figures) if as_page else json.dumps(figures, indent=1, allow_nan=False)
    with atomic_write(path) as stream:
        stream.write(f"{text}\n".encode())
