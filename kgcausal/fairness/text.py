"""Audits and fixes for the terminal."""

import shutil
import textwrap
from typing import Any

from kgcausal.base.terminal import printable, table

_MOST_ROWS = 12


def shown(value: float | None, form: str = ".3f") -> str:
    return "-" if value is None else format(value, form)


def furthest_first(groups: dict[str, Any]) -> list[tuple[str, Any]]:
    """Item groups, with those furthest from their target first."""
    return sorted(
        groups.items(), key=lambda pair: -round(abs(pair[1]["share"] - pair[1]["target"]), 9)
    )


def _paragraph(text: str, indent: str = "") -> str:
    width = min(shutil.get_terminal_size((100, 24)).columns, 100)
    return textwrap.fill(printable(text), width, initial_indent=indent, subsequent_indent="  ")


def audit_text(figures: dict[str, Any]) -> str:
    tables = {}
    for name, side in figures["users"].items():
        rows = [
            [
                f"{label} (too small)" if group["small"] else label,
                group["n"],
                shown(group["history"], ".0f"),
                *map(shown, (group["ndcg"], group["recall"])),
            ]
            for label, group in side["groups"].items()
        ]
        tables[f"Users by {name}"] = table([name, "users", "history", "NDCG", "recall"], rows)
    for name, side in figures["items"].items():
        columns = ("share", "exposure", "target")
        rows = [
            [label, group["n"], *(shown(group[column], ".1%") for column in columns)]
            for label, group in furthest_first(side["groups"])
        ]
        more = f"\n  and {len(rows) - _MOST_ROWS:,} more" if len(rows) > _MOST_ROWS else ""
        header = [name, "items", "slots", "exposure", side["against"]]
        tables[f"Items by {name}"] = table(header, rows[:_MOST_ROWS]) + more
    blocks = []
    for finding in figures["findings"]:
        lines = [_paragraph(f"{finding['topic']}: {finding['headline']}")]
        lines += [_paragraph(detail, "  ") for detail in finding["details"]]
        blocks.append("\n".join(filter(None, [*lines, tables.get(finding["topic"])])))
    return "\n\n".join(blocks)


def fix_verdict(figures: dict[str, Any]) -> str:
    if not figures["strength"]:
        return f"Nothing was changed: {figures['reason']}."
    start, end = (
        next(r for r in figures["curve"] if r["strength"] == s) for s in (0, figures["strength"])
    )
    text = (
        f"At strength {figures['strength']:g}, the {figures['measure']} goes from "
        f"{start['test_unfairness']:.3f} to {end['test_unfairness']:.3f}"
    )
    if start["test_ndcg"] is None:
        return f"{text}."
    return f"{text}, and test NDCG from {start['test_ndcg']:.3f} to {end['test_ndcg']:.3f}."


def fix_text(figures: dict[str, Any]) -> str:
    measure = figures["measure"]
    header = ["strength", "valid NDCG", f"valid {measure}", "test NDCG", f"test {measure}"]
    rows = [
        [
            f"{strength:g}{' (chosen)' * (strength == figures['strength'])}",
            *(shown(v, ".4f") for v in rest),
        ]
        for strength, *rest in (row.values() for row in figures["curve"])
    ]
    title = _paragraph(f"{figures['method']} on {figures['group']}: {fix_verdict(figures)}")
    return f"{title}\n{table(header, rows)}"
