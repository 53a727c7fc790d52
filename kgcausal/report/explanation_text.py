"""An explanation for the terminal."""

from collections.abc import Mapping
from typing import Any

from kgcausal.base.terminal import printable
from kgcausal.explain import Explanation

_FIGURES = {
    "validity": "{:.1%} have an explanation that holds, and {popular:.1%} are simply popular.",
    "size": "An explanation names {:.2f} things on average.",
    "sufficiency": "In {:.1%}, what it names would be enough alone.",
    "random_flips": "In {:.1%}, a random removal of as much takes the item out too.",
    "survives_seed": "{:.1%} hold for a model with another seed, where that lists the item.",
    "survives_retraining": "{:.1%} of {retrained:,} survive training again without their edges.",
    "retraining_control": "{:.1%} of other users' items leave their lists by that training alone.",
}


def explanation_text(why: Explanation) -> str:
    proof = why.minimality or why.status.replace("_", " ")
    lines = [f"User {why.user}, item {why.item} ({why.kind}, {proof}): {why.summary}"]
    lines += [f"  {why.text}"]
    lines += [f"  No smaller set does this, among {why.scope}."] * (
        why.minimality == "minimum" and len(why.attributes or why.edits) > 1
    )
    lines += [f"  Or: {other.text}" for other in why.alternatives]
    return "\n".join(map(printable, lines))


def quality_text(figures: Mapping[str, Any]) -> str:
    lines = [f"Of {figures['requests']:,} recommendations:"]
    for name, words in _FIGURES.items():
        if figures[name] is not None:
            lines.append(f"  {words.format(figures[name], **figures)}")
    if figures["survives_retraining"] is None:
        lines.append(
            "  Nothing was trained again. An outside or fixed model needs quality(train=...)."
        )
    return "\n".join(lines)
