"""The one sentence that an explanation reads as."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from kgcausal.explain.explanation import Explanation
from kgcausal.graph import KnowledgeGraph, Layer
from kgcausal.graph.changes import NONE

NAMED_WITNESSES = 2
_ALLOWED = {
    ("attribute", True): "removals of attributes that it shares with your history",
    ("history", True): "removals from your history",
    ("modality", True): "removals of its features",
    ("swap", True): "swaps of its attributes",
    ("auto", True): "edits of any kind",
    ("attribute", False): "attributes from your history",
    ("history", False): "additions to your history",
    ("auto", False): "additions of any kind",
}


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


def attribute_clause(
    graph: KnowledgeGraph, change: Sequence[int], witnesses: Sequence[int], count: int
) -> str:
    """One attribute that is removed or added, with the history items that have it."""
    layer, source, old, new = change
    label = attribute_label(graph, new if old == NONE else old)
    if layer == Layer.FACTS:
        label = f"{graph.attributes.values[source]}'s {label}"
    names = [graph.titles[item] for item in witnesses[:NAMED_WITNESSES]]
    if count > len(names):
        names.append(f"{count - len(names)} more")
    return f"{label} (as in {listing(names)} in your history)"


def condition(kind: str, listed: bool, clauses: Sequence[str]) -> str:
    if kind in ("attribute", "modality"):
        return f"{'Without' if listed else 'With'} {listing(clauses)}"
    if kind == "history":
        return f"{'Without' if listed else 'With'} {listing(clauses)} in your history"
    return f"With {listing(clauses)}"


def swap_clause(graph: KnowledgeGraph, change: Sequence[int]) -> str:
    old, new = change[2:]
    return f'{attribute_label(graph, new)} rather than "{graph.attributes[old][1]}"'


def found(condition: str, title: str, rank: int, new_rank: int, other: str | None) -> str:
    falls = new_rank > rank
    move = f"{title} {'falls' if falls else 'rises'} from {ordinal(rank)} to {ordinal(new_rank)}"
    if other is None:
        return f"{condition}, {move}."
    return f"{condition}, {move}, and {other} {'enters' if falls else 'leaves'} the list."


def no_signal(signal: Mapping[str, Any]) -> str:
    files = [name for name, verdict in signal["sources"].items() if verdict["informative"] is False]
    which = f"attributes in {listing(files)}" if files else "graph's attributes"
    return f"Caution: the {which} carry no signal, so this may mean nothing."


def not_found(kind: str, listed: bool, proven: bool, title: str, k: int, max_edits: int) -> str:
    edits = f"up to {max_edits} {_ALLOWED[kind, listed]}"
    goal = f"takes {title} out of" if listed else f"brings {title} into"
    if proven:
        return f"No set of {edits} {goal} the top {k}."
    return f"The budget ran out before a set of {edits} was found that {goal} the top {k}."


def proof(why: Explanation) -> str:
    """What the answer proves."""
    return {
        "minimum": f"Checked on the model. Minimum: no smaller set of {why.kind} edits does this.",
        "minimal": "Checked on the model. Minimal: no part of these edits does this alone.",
        "none_exists": "Proven: every such set was scored or ruled out.",
        "not_found": "Nothing is proven: a larger budget may find a set.",
        "unsupported": "The model ignores edits of this kind.",
    }[why.minimality or why.status]
