"""Audits and fixes for the terminal."""

from typing import Any

from kgcausal.base.terminal import paragraph, printable, table
from kgcausal.models.provenance import about_text

_MOST_ROWS = 12


def shown(value: float | None, form: str = ".3f") -> str:
    return "-" if value is None else format(value, form)


def furthest_first(groups: dict[str, Any]) -> list[tuple[str, Any]]:
    """Item groups, with those furthest from their target first."""
    return sorted(
        groups.items(), key=lambda pair: -round(abs(pair[1]["share"] - pair[1]["target"]), 9)
    )


def audit_text(figures: dict[str, Any]) -> str:
    tables = {}
    for name, side in figures["users"].items():
        rows = [
            [
                f"{label} (too small)" if group["small"] else label,
                group["n"],
                shown(group["history"], ".0f"),
                *map(shown, (group["ndcg"], group["recall"])),
                *(shown(value, ".1%") for value in group["calibration"].values()),
            ]
            for label, group in side["groups"].items()
        ]
        tables[f"Users by {name}"] = table(
            [
                name,
                "users",
                "history",
                "NDCG",
                "recall",
                *(f"calibration in {one}" for one in figures["items"]),
            ],
            rows,
        )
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
        lines = [paragraph(f"{finding['topic']}: {finding['headline']}")]
        *details, advice = finding["details"]
        lines += [paragraph(detail, "  ") for detail in details]
        advice, _, command = advice.partition(" Run: ")
        lines += [tables.get(finding["topic"], ""), paragraph(advice, "  ")]
        lines += [f"  Run: {printable(command)}"] * bool(command)  # on one line, to be copied
        blocks.append("\n".join(filter(None, lines)))
    return "\n\n".join([*blocks, paragraph(about_text(figures["about"]))])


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
    if "test_worst_ndcg" in start:
        worst = f"{start['test_worst_ndcg']:.3f} to {end['test_worst_ndcg']:.3f}"
        text += f", the worst served group's NDCG from {worst}"
    if start["test_ndcg"] is None:
        return f"{text}."
    return f"{text}, and test NDCG from {start['test_ndcg']:.3f} to {end['test_ndcg']:.3f}."


def fix_text(figures: dict[str, Any]) -> str:
    measure = figures["measure"]
    header = ["strength", "valid NDCG", f"valid {measure}", "test NDCG", f"test {measure}"]
    header += ["valid worst", "test worst"] * ("test_worst_ndcg" in figures["curve"][0])
    rows = [
        [
            f"{strength:g}{' (chosen)' * (strength == figures['strength'])}",
            *(shown(v, ".4f") for v in rest),
        ]
        for strength, *rest in (row.values() for row in figures["curve"])
    ]
    title = paragraph(f"{figures['method']} on {figures['group']}: {fix_verdict(figures)}")
    return f"{title}\n{table(header, rows)}"
