"""Judge explanations, ours or anyone's, by plain forward passes and by training again."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from kgcausal.base.errors import check_count
from kgcausal.explain.explanation import Explanation
from kgcausal.graph import AttributeEdit, Edit, InteractionEdit, KnowledgeGraph
from kgcausal.graph.edits import Edits
from kgcausal.models import Recommender
from kgcausal.models.recommender import TRAINING
from kgcausal.runtime.progress import progress_bar

Train = Callable[[KnowledgeGraph, int], Recommender]


def is_listed(model: Recommender, user: str, item: str, k: int, edits: Edits) -> bool:
    graph = model.graph
    listed = (model.what_if(edits) if edits else model).lists(graph.users.positions([user]), k)
    return graph.items.position(item) in listed.items


def quality(
    model: Recommender,
    explanations: Iterable[Explanation],
    *,
    retrainings: int = 2,
    together: int = 40,
    train: Train | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Measure whether explanations hold, beat chance, and last.

    Args:
        model: The one that they explain.
        explanations: From any explainer.
        retrainings: How often to train again without some explanations' edges. With 0, nothing is
            trained, not even with another seed.
        together: How many explanations, of different users, share one retraining. They disturb
            each other, so fewer give a truer, and mostly higher, figure.
        train: Makes a model from a graph and a seed. Outside and fixed models need it for that.
        seed: For the random removals.

    Returns:
        The figures that docs/explanations.md defines. One that has no cases is None.

    Examples:
        >>> whys = kc.Explainer(model).explain_all("7")
        >>> from kgcausal.explain import quality
        >>> quality(model, whys, retrainings=0)["necessity"]
        1.0
    """
    check_count("retrainings", retrainings, minimum=0)
    check_count("together", together)
    explanations, rng = list(explanations), np.random.default_rng(seed)
    tally: Counter[str] = Counter(requests=len(explanations))
    removals = []
    with progress_bar("Checking", len(explanations), "explanations") as bar:
        for why in explanations:
            bar.update()
            tally.update(popular=why.status == "popular")
            if not why.edits:
                continue
            question = (model, why.user, why.item, why.k)
            flips = is_listed(*question, why.edits) == (why.question == "why_not")
            size = len(why.attributes if why.kind == "taste" else why.edits)
            tally.update(answered=1, valid=flips, edits=flips * size)
            removals += [why] * (flips and why.question == "why")
            if (rest := _all_else(model.graph, why)) is not None:
                tally.update(tried=1, sufficient=is_listed(*question, rest))
                others = [*why.edits, *rest]
                drawn = [others[n] for n in rng.permutation(len(others))[: len(why.edits)]]
                tally.update(by_chance=not is_listed(*question, drawn))
    if retrainings and removals and (train := train or _trainer_of(model)):
        tally += _survivals(
            model, removals, train, islice(_groups(removals, together), retrainings)
        )

    def ratio(part: str, whole: str) -> float | None:
        return tally[part] / tally[whole] if tally[whole] else None

    return {
        "requests": tally["requests"],
        "validity": ratio("valid", "requests"),
        "popular": ratio("popular", "requests"),
        "size": ratio("edits", "valid"),
        "necessity": ratio("valid", "answered"),
        "sufficiency": ratio("sufficient", "tried"),
        "random_flips": ratio("by_chance", "tried"),
        "survives_seed": ratio("hold_for_seed", "listed_for_seed"),
        "survives_retraining": ratio("survive", "retrained"),
        "retraining_control": ratio("leave_anyway", "untouched"),
        "retrained": tally["retrained"],
    }


def _trainer_of(model: Recommender) -> Train | None:
    if model.fixes or not model.tuned:  # weights from elsewhere were not made by `fit`
        return None
    counts = model.parts[TRAINING]["user_weights"].numpy() if TRAINING in model.parts else None

    def train(graph: KnowledgeGraph, seed: int) -> Recommender:
        settings = model.settings.model_dump() | {"seed": seed}
        return type(model)(device=str(model.device), **settings).fit(graph, counts)

    return train


def _survivals(
    model: Recommender,
    explanations: Sequence[Explanation],
    train: Train,
    groups: Iterable[Sequence[Explanation]],
) -> Counter[str]:
    tally: Counter[str] = Counter()
    seed, graph = model.settings.seed, model.graph

    def trained(graph: KnowledgeGraph, seed: int) -> Recommender:
        return train(graph, seed).with_lists_of(model)

    other = trained(graph, seed + 1)
    for why in explanations:
        if is_listed(*(question := (other, why.user, why.item, why.k)), ()):
            tally.update(listed_for_seed=1, hold_for_seed=not is_listed(*question, why.edits))
    for group in groups:
        again = trained(graph.edit([edit for why in group for edit in why.edits]), seed)
        edited = {why.user for why in group}
        for why in group:
            tally.update(retrained=1, survive=not is_listed(again, why.user, why.item, why.k, ()))
        for why in (why for why in explanations if why.user not in edited):
            leaves = not is_listed(again, why.user, why.item, why.k, ())
            tally.update(untouched=1, leave_anyway=leaves)
    return tally


def _groups(explanations: Sequence[Explanation], size: int) -> Iterator[list[Explanation]]:
    """At random. Half of the users are always left alone, as the control."""
    left = [
        explanations[n] for n in np.random.default_rng(0).permutation(len(explanations)).tolist()
    ]
    most = min(size, (len({why.user for why in left}) + 1) // 2)
    while left:
        group: dict[str, Explanation] = {}
        later, items = [], set()
        for why in left:
            changes_item = not isinstance(why.edits[0], InteractionEdit)
            if len(group) == most or why.user in group or (changes_item and why.item in items):
                later.append(why)
                continue
            group[why.user] = why
            items |= {why.item} if changes_item else set()
        yield list(group.values())
        left = later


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
