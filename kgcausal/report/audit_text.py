"""An audit for the terminal."""

from typing import Any

from kgcausal.terminal import printable, table


def audit_text(figures: dict[str, Any]) -> str:
    lines = [f"Top {figures['k']}: Gini {figures['gini']:.2f}, coverage {figures['coverage']:.0%}"]
    for name, side in figures["users"].items():
        gap = side["gap"]
        summary = gap.get("reason") or "NDCG gap {:.3f} ({:.3f} to {:.3f})".format(
            gap["ndcg"], *gap["interval"]
        )
        rows = [
            [label, group["n"], "-" if group["ndcg"] is None else f"{group['ndcg']:.3f}"]
            for label, group in side["groups"].items()
        ]
        lines += [printable(f"Users by {name}: {summary}"), table([name, "users", "NDCG"], rows)]
    for name, side in figures["items"].items():
        rows = [
            [label, group["n"], f"{group['share']:.1%}"] for label, group in side["groups"].items()
        ]
        lines += [printable(f"Items by {name}:"), table([name, "items", "slots"], rows)]
    return "\n".join(lines)
