"""What to do about a finding, in plain words."""

from __future__ import annotations

from kgcausal.fairness.figures import Remedy

NOTHING = (
    "What to do: nothing now. Save this report as JSON, and give it to the next as --baseline."
)


def advice(remedy: Remedy | None) -> str:
    if remedy is None:
        return NOTHING
    if remedy.status == "none_helps":
        return (
            f"What to do: no fix is offered. The one that suits this is {remedy.method}, and "
            f"{remedy.reason}."
        )
    if remedy.status == "not_measured":
        return (
            f"What to do: try the fix {remedy.method}, whose cost is not measured: "
            f"{remedy.reason}. Run: {remedy.command}"
        )
    if remedy.worst_before is not None:
        effect = (
            f"raises the worst served group's NDCG from {remedy.worst_before:.3f} to "
            f"{remedy.worst_after:.3f}, "
            f"takes the gap from {remedy.before:.3f} to {remedy.after:.3f}, and leaves the best "
            "served group's lists alone. It uses each user's group to make their list"
        )
    else:
        effect = f"takes the disparity from {remedy.before:.3f} to {remedy.after:.3f}"
    if remedy.ndcg_before and remedy.ndcg_after is not None:
        change = remedy.ndcg_after / remedy.ndcg_before - 1
        effect += (
            f". NDCG goes from {remedy.ndcg_before:.3f} to {remedy.ndcg_after:.3f} ({change:+.1%})"
        )
    return f"What to do: the fix {remedy.method} {effect}. Run: {remedy.command}"
