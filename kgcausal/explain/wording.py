"""The full claim that an explanation makes, in words."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from kgcausal.explain.explanation import Explanation
from kgcausal.explain.question import Question
from kgcausal.graph import KnowledgeGraph

NAMED_WITNESSES = 2


def ordinal(number: int) -> str:
    suffix = (
        "th" if 11 <= number % 100 <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    )
    return f"{number:,}{suffix}"


def listing(parts: Sequence[str], total: int = 0) -> str:
    """If they are only some of a `total`, it says how many more there are."""
    if total > len(parts):
        parts = [*parts, f"{total - len(parts)} more"]
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


@cache
def relation_label(relation: str) -> str:
    """`musicComposer` and `music_composer` read as `music composer`."""
    spaced = re.sub(r"(?<=[a-z])[A-Z](?=[a-z])", lambda match: f" {match[0].lower()}", relation)
    return spaced.replace("_", " ")


def attribute_label(graph: KnowledgeGraph, attribute: int) -> str:
    relation, value = graph.attributes[attribute]
    return f'{relation_label(relation)} "{value}"'


def condition(removes: bool, clauses: Sequence[str]) -> str:
    return f"{'Without' if removes else 'With'} {listing(clauses)}"


def found(
    condition: str, title: str, rank: int | None, new_rank: int | None, other: str | None
) -> str:
    """A rank is None where the model leaves the item off the list that it gives."""
    falls = rank is not None and (new_rank is None or new_rank > rank)
    before, after = (ordinal(one) if one else "unranked" for one in (rank, new_rank))
    move = f"{title} {'falls' if falls else 'rises'} from {before} to {after}"
    if other is None:
        return f"{condition}, {move}."
    return f"{condition}, {move}, and {other} {'enters' if falls else 'leaves'} the list."


def by_chance(p_value: float, by_recency: bool) -> str:
    items = "as many items, about as recent," if by_recency else "as many items"
    return f"Random removals of {items} rarely push it as far (p = {p_value:.3f})."


def no_signal(verdicts: Mapping[str, Mapping[str, Any]]) -> str:
    """For the files that failed the placebo test; a name is empty where there are no files."""
    faults = [
        f"the attributes in {name} {fault_of(verdict)}"
        if name
        else f"the graph's attributes {fault_of(verdict)}"
        for name, verdict in verdicts.items()
    ]
    return f"Caution: {listing(faults)}, so this may mean nothing."


def fault_of(verdict: Mapping[str, Any]) -> str:
    return "seem to be joined to the wrong items" if verdict.get("shift") else "carry no signal"


def relation_limits(question: Question) -> str:
    """What `allow` and `forbid` add to the scope of a kind."""
    allowed = [name for name in question.allow or () if name not in question.forbid]
    if question.allow is not None:
        return f" (in {listing(allowed)} only)" if allowed else " (in no relation)"
    return f" (in any relation but {listing(question.forbid)})" if question.forbid else ""


def attribute_limits(question: Question) -> str:
    return relation_limits(question) + " (commonplace ones aside)" * (not question.commonplace)


def not_found(scope: str, listed: bool, proven: bool, title: str, k: int) -> str:
    goal = f"takes {title} out of the top {k}" if listed else f"brings {title} into the top {k}"
    if proven:
        return f"Nothing {goal} among the sets of {scope}."
    return f"The budget ran out before anything was found that {goal}, among the sets of {scope}."


def scope_of(kinds: Sequence[tuple[int, str]]) -> str:
    """Each kind is searched by itself, so nothing is claimed of a set that mixes them."""
    return "; or of ".join(f"up to {most} {edits}" for most, edits in kinds)


def popular(title: str, k: int, share: float, users: int, without_history: bool) -> str:
    anyway = ", and in yours without any history" if without_history else ""
    return (
        f"No cause was found in your history, and {title} is popular: it is in the top {k} of "
        f"{share:.0%} of {users:,} other users{anyway}."
    )


def trending(k: int) -> str:
    return f"It is trending: if all items' rows were equally recent, it would leave the top {k}."


def proof(why: Explanation) -> str:
    """What the answer proves."""
    return {
        "minimum": f"Checked on the model. Minimum: no smaller set does this, among {why.scope}.",
        "minimal": "Checked on the model. Minimal: no part of these changes does this alone.",
        "none_exists": "Proven: every such set was scored or ruled out.",
        "popular": "Counted on the model. It is not proven that nothing else would remove it.",
        "not_found": "Nothing is proven: a larger budget may find a set.",
        "unsupported": "The model ignores edits of this kind.",
    }[why.minimality or why.status]
