"""The one sentence that an explanation reads as."""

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


def listing(parts: Sequence[str]) -> str:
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


def found(condition: str, title: str, rank: int, new_rank: int, other: str) -> str:
    falls = new_rank > rank
    move = f"{title} {'falls' if falls else 'rises'} from {ordinal(rank)} to {ordinal(new_rank)}"
    return f"{condition}, {move}, and {other} {'enters' if falls else 'leaves'} the list."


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


def not_found(scope: str, listed: bool, proven: bool, title: str, k: int) -> str:
    goal = f"takes {title} out of the top {k}" if listed else f"brings {title} into the top {k}"
    if proven:
        return f"Nothing {goal} among the sets of {scope}."
    return f"The budget ran out before anything was found that {goal}, among the sets of {scope}."


def scope_of(kinds: Sequence[str], max_edits: int) -> str:
    """Each kind is searched by itself, so nothing is claimed of a set that mixes them."""
    return "; or of ".join(f"up to {max_edits} {edits}" for edits in kinds)


def proof(why: Explanation) -> str:
    """What the answer proves."""
    return {
        "minimum": f"Checked on the model. Minimum: no smaller set of {why.scope} does this.",
        "minimal": "Checked on the model. Minimal: no part of these edits does this alone.",
        "none_exists": "Proven: every such set was scored or ruled out.",
        "not_found": "Nothing is proven: a larger budget may find a set.",
        "unsupported": "The model ignores edits of this kind.",
    }[why.minimality or why.status]
