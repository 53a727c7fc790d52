"""Turn what a solver found into Explanations, in the user's own ids and titles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from kgcausal.explain import wording
from kgcausal.explain.case import Case
from kgcausal.explain.evidence import Chain
from kgcausal.explain.explanation import Explanation, Status
from kgcausal.explain.solver import Flip, Solver
from kgcausal.explain.spaces import Space
from kgcausal.explain.swaps import SwapSpace
from kgcausal.graph import InteractionEdit, Layer
from kgcausal.graph.changes import NONE, as_edits

_PATHS_PER_EDIT = 3


def _identity(case: Case, *drawn: str) -> dict[str, Any]:
    item = case.graph.items[case.item]
    return {
        "user": case.graph.users[case.standing.user],
        "item": item,
        "titles": {name: case.graph.title(name) for name in (item, *drawn)},
        "k": case.standing.k,
        "rank": case.rank,
        "question": "why" if case.listed else "why_not",
    }


def unanswered(
    case: Case, status: Status, reason: str | None, spaces: Sequence[Space] = (), **effort: Any
) -> Explanation:
    """`spaces` are those that were searched."""
    question, title = case.question, case.graph.titles[case.item]
    scope = wording.scope_of([space.scope() for space in spaces], question.max_edits) or None
    if status == "unsupported":
        text = f"{title} cannot be explained this way: {reason}."
    elif scope is None:
        text = f"No edit takes {title} out of the top {question.k}: {reason}."
    else:
        text = wording.not_found(scope, case.listed, status == "none_exists", title, question.k)
    return Explanation(
        **_identity(case),
        kind=question.kind,
        status=status,
        text=text,
        reason=reason,
        scope=scope,
        **effort,
    )


def answered(solver: Solver, **effort: Any) -> Explanation:
    others = tuple(_explanation(solver, flip, search=effort["search"]) for flip in solver.flips[1:])
    return _explanation(solver, solver.flips[0], alternatives=others, **effort)


def _explanation(solver: Solver, flip: Flip, **rest: Any) -> Explanation:
    space, case, graph = solver.space, solver.space.case, solver.space.case.graph
    # The best supported edit leads the sentence.
    order = (
        np.argsort(-space.support(flip.changes[:, None]), kind="stable") if flip.size > 1 else [0]
    )
    changes = flip.changes[order].tolist()
    clauses, paths, counterfactual = [], [], None
    for change in changes:
        target = change[2] if case.listed else change[3]
        if space.kind == "modality":
            clauses.append(f"its {graph.modality_names[target]}")
            continue
        if space.kind == "history":
            clauses.append(graph.titles[target])
            paths += _paths_from(case, target) if case.listed else []
            continue
        witnesses = case.taste.witnesses(target, _PATHS_PER_EDIT)
        if case.listed:
            hops, edge = case.inquiry.hops, tuple(change[:3])
            chain = case.inquiry.catalogue.reach(case.item, hops)[edge] if hops > 1 else (target,)
            paths += [_path(case, item, theirs, chain) for item, theirs in witnesses.items()]
        if space.kind == "swap":
            clauses.append(wording.swap_clause(graph, change))
        else:
            count = int(case.taste.counts[target])
            clauses.append(wording.attribute_clause(graph, change, list(witnesses), count))
    condition = wording.condition(space.kind, case.listed, clauses)
    if isinstance(space, SwapSpace):
        item, through = space.counterfactual(flip.changes)
        relation, value = graph.attributes[through]
        counterfactual = {"item": graph.items[item], "relation": relation, "value": value}
        condition += f" (as in {graph.titles[item]})"
    new_rank, other = space.probe.outcome(flip.changes, flip.lead * case.direction)
    other_title = None if other is None else graph.titles[other]
    text = wording.found(condition, graph.titles[case.item], case.rank, new_rank, other_title)
    is_minimum = solver.is_minimum(flip)
    if is_minimum and space.names_relations and wording.relation_limits(case.question):
        text += f" That is the fewest {space.scope()}."
    verdicts = _verdicts(case, changes) if space.layer is Layer.ITEM_ATTRIBUTES else {}
    if failed := {name: one for name, one in verdicts.items() if one["informative"] is False}:
        text += f" {wording.no_signal(failed)}"
    passed = [one["informative"] for one in verdicts.values()]
    edits = as_edits(graph, changes)
    drawn = [path["history_item"] for path in paths]
    drawn += [edit.item for edit in edits if isinstance(edit, InteractionEdit)]
    return Explanation(
        **_identity(case, *drawn),
        kind=space.kind,
        status="found",
        text=text,
        attribute_signal=False if failed else (passed and all(passed)) or None,
        minimality="minimum" if is_minimum else "minimal",
        scope=space.scope(),
        new_rank=new_rank,
        replacement=None if other is None else graph.items[other],
        edits=tuple(edits),
        paths=tuple(paths),
        counterfactual=counterfactual,
        cost=float(flip.cost),
        **rest,
    )


def _verdicts(case: Case, changes: list[list[int]]) -> dict[str, Any]:
    """The placebo test's, for the files that these attributes came from."""
    signal, catalogue = case.inquiry.model.attribute_signal, case.inquiry.catalogue
    if not signal or not signal["sources"]:
        return {"": signal} if signal else {}
    if len(signal["sources"]) == 1:
        return signal["sources"]
    files = set()
    for layer, source, old, new in changes:
        if layer == Layer.FACTS:  # it counts through the item's attribute that leads to it
            old = catalogue.reach(case.item, case.inquiry.hops)[Layer.FACTS, source, old][0]
        files |= catalogue.files_of(old, case.item) if old != NONE else set()
        files |= catalogue.files_of(new) if new != NONE else set()
    return {name: verdict for name, verdict in signal["sources"].items() if name in files}


def _paths_from(case: Case, history_item: int) -> list[dict[str, Any]]:
    """Through the best supported attributes that a history item shares with the item."""
    edges = case.graph.item_attributes
    shared = np.intersect1d(edges.of(history_item), edges.of(case.item), assume_unique=True)
    best = shared[np.argsort(-case.taste.support(shared), kind="stable")[:_PATHS_PER_EDIT]]
    return [_path(case, history_item, (attribute,), (attribute,)) for attribute in best.tolist()]


def _path(case: Case, history_item: int, theirs: Chain, ours: Chain) -> dict[str, Any]:
    graph = case.graph
    relation, value = graph.attributes[ours[-1]]
    path: dict[str, Any] = {
        "user": graph.users[case.standing.user],
        "history_item": graph.items[history_item],
        "relation": relation,
        "value": value,
        "item": graph.items[case.item],
    }
    for name, chain in (("history_via", theirs), ("item_via", ours)):
        if len(chain) > 1:
            path[name] = [list(graph.attributes[attribute]) for attribute in chain[:-1]]
    return path
