"""Judge explanations, ours or anyone's, by applying their edits in a plain forward pass."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any

from kgcausal.explain.explanation import Explanation
from kgcausal.graph import AttributeEdit, Edit, InteractionEdit, KnowledgeGraph
from kgcausal.graph.edits import Edits
from kgcausal.models import Recommender


def is_listed(model: Recommender, user: str, item: str, k: int, edits: Edits) -> bool:
    graph = model.graph
    listed = model.what_if(edits).lists(graph.users.positions([user]), k).items
    return graph.items.position(item) in listed


def quality(model: Recommender, explanations: Iterable[Explanation]) -> dict[str, Any]:
    """- validity: the share of all requests whose edits flip the item.
    - size: the mean number of edits among those.
    - necessity: the share that flips, among the requests that got any edits.
    - sufficiency: among those, the share where the item stays listed when only what the edits
      name is kept, of its attributes or of the history. Why-not and other edits are left out.
    """
    tally: Counter[str] = Counter()
    for why in explanations:
        tally["requests"] += 1
        if not why.edits:
            continue
        question = (model, why.user, why.item, why.k)
        flips = is_listed(*question, why.edits) == (why.question == "why_not")
        tally.update(answered=1, valid=flips, edits=flips * len(why.edits))
        if (rest := _all_else(model.graph, why)) is not None:
            tally.update(tried=1, sufficient=is_listed(*question, rest))

    def ratio(part: str, whole: str) -> float | None:
        return tally[part] / tally[whole] if tally[whole] else None

    return {
        "requests": tally["requests"],
        "validity": ratio("valid", "requests"),
        "size": ratio("edits", "valid"),
        "necessity": ratio("valid", "answered"),
        "sufficiency": ratio("sufficient", "tried"),
    }


def _all_else(graph: KnowledgeGraph, why: Explanation) -> list[Edit] | None:
    """The removals that leave only what the explanation names."""
    if why.question != "why":
        return None
    items = {edit.item for edit in why.edits if isinstance(edit, InteractionEdit)}
    pairs = {(edit.relation, edit.value) for edit in why.edits if isinstance(edit, AttributeEdit)}
    if len(items) == len(why.edits):
        others = (item for item in graph.history(why.user) if item not in items)
        return [InteractionEdit("remove", why.user, item) for item in others]
    if len(pairs) == len(why.edits):
        rest = (pair for pair in graph.attributes_of(why.item) if pair not in pairs)
        return [AttributeEdit("remove", why.item, *pair) for pair in rest]
    return None
