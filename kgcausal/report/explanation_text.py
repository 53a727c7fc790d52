"""An explanation for the terminal."""

from kgcausal.base.terminal import printable
from kgcausal.explain import Explanation


def explanation_text(why: Explanation) -> str:
    proof = why.minimality or why.status.replace("_", " ")
    lines = [f"User {why.user}, item {why.item} ({why.kind}, {proof}): {why.text}"]
    lines += [f"  No smaller set of {why.scope} does this."] * (
        why.minimality == "minimum" and len(why.edits) > 1
    )
    lines += [f"  Or: {other.text}" for other in why.alternatives]
    return "\n".join(map(printable, lines))
