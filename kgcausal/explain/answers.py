"""Turn what the solver found into Explanations, in the user's own ids and titles."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from kgcausal.base.arrays import Ints
from kgcausal.explain import wording
from kgcausal.explain.explanation import Explanation
from kgcausal.explain.inquiry import Case, InquiryCases
from kgcausal.explain.solver import Solution
from kgcausal.explain.spaces import Space
from kgcausal.graph import EdgeType, InteractionEdit
from kgcausal.graph.changes import NONE, as_edits


class Attempt(NamedTuple):
    """One kind, on the cases that the kinds before it left."""

    places: Ints  # of its cases among all
    space: Space
    search: str
    solution: Solution


@dataclass
class Results:
    cases: InquiryCases
    unsupported: str | None = None  # the reason, if no kind applies
    attempts: list[Attempt] = field(default_factory=list)

    def total(self, figure: str) -> Ints:
        """For each case, over the kinds."""
        total = np.zeros(len(self.cases), dtype=np.int64)
        for attempt in self.attempts:
            total[attempt.places] += getattr(attempt.solution, figure)
        return total

    def statuses(self) -> list[Any]:
        """As they are for the cases without a flip."""
        if self.unsupported:
            return ["unsupported"] * len(self.cases)
        proven = np.ones(len(self.cases), dtype=bool)
        for attempt in self.attempts:
            proven[attempt.places] &= attempt.solution.none_exists > 0
        return ["none_exists" if one else "not_found" for one in proven.tolist()]

    def explanations(self) -> list[Explanation]:
        totals = {name: self.total(name).tolist() for name in ("evaluations", "proof_evaluations")}
        found: dict[int, Explanation] = {}
        for places, space, search, solution in self.attempts:
            flips: dict[int, list[tuple]] = defaultdict(list)
            for owner, *flip in zip(*(column.tolist() for column in solution[5:]), strict=True):
                flips[owner].append(tuple(flip))
            for owner, (best, *others) in flips.items():
                case, place = space.cases.each[owner], places[owner]
                how = "exhaustive" if solution.by_enumeration[owner] else search
                more = tuple(_found(space, case, *flip, search=how) for flip in others)
                effort = {name: values[place] for name, values in totals.items()}
                found[place] = _found(space, case, *best, search=how, alternatives=more, **effort)
        for place, status in enumerate(self.statuses()) if len(found) < len(self.cases) else ():
            if place not in found:
                effort = {name: values[place] for name, values in totals.items()}
                found[place] = self._unanswered(place, status, **effort)
        return [found[place] for place in range(len(self.cases))]

    def _unanswered(self, place: int, status: Any, **effort: Any) -> Explanation:
        cases, case = self.cases, self.cases.each[place]
        question, title = cases.inquiry.question, cases.inquiry.graph.titles[case.item]
        attempts = [one for one in self.attempts if place in one.places]
        tried = [(one, int(one.places.searchsorted(place))) for one in attempts]
        scopes = [one.space.scope(one.space.cases.each[owner]) for one, owner in tried]
        scope, reason = wording.scope_of(scopes, question.max_edits) or None, self.unsupported
        if reason:
            text = f"{title} cannot be explained this way: {reason}."
        elif scope is None:
            reason = "no other item is left to take its place"
            text = f"No edit takes {title} out of the top {question.k}: {reason}."
        else:
            proven = status == "none_exists"
            text = wording.not_found(scope, cases.listed, proven, title, question.k)
            if not any(one.solution.max_sizes[owner] for one, owner in tried):
                reason = "there is nothing of that kind to edit"
        return Explanation(
            **_identity(cases, case),
            kind=question.kind,
            status=status,
            text=text,
            reason=reason,
            scope=scope,
            **effort,
        )


def _identity(cases: InquiryCases, case: Case, *drawn: str) -> dict[str, Any]:
    graph = cases.inquiry.graph
    return {
        "user": graph.users[cases.ranking.users[case.row]],
        "item": (item := graph.items[case.item]),
        "titles": {name: graph.title(name) for name in (item, *drawn)},
        "k": cases.ranking.k,
        "rank": case.rank,
        "question": "why" if cases.listed else "why_not",
    }


def _found(
    space: Space,
    case: Case,
    size: int,
    is_minimum: bool,
    new_rank: int,
    other: int,
    changes: list[list[int]],
    cost: float,
    **rest: Any,
) -> Explanation:
    graph, changes, scope = space.graph, changes[:size], space.scope(case)
    condition, paths, counterfactual = space.describe(case, changes)
    titles = graph.titles
    text = wording.found(condition, titles[case.item], case.rank, new_rank, titles[other])
    if is_minimum and space.names_relations and wording.relation_limits(space.question):
        text += f" That is the fewest {scope}."
    verdicts = _verdicts(space, case, changes) if space.names_relations else {}
    if failed := {name: one for name, one in verdicts.items() if one["informative"] is False}:
        text += f" {wording.no_signal(failed)}"
    passed, edits = [one["informative"] for one in verdicts.values()], as_edits(graph, changes)
    drawn = [path["history_item"] for path in paths]
    drawn += [edit.item for edit in edits if isinstance(edit, InteractionEdit)]
    return Explanation(
        **_identity(space.cases, case, *drawn),
        kind=space.kind,
        status="found",
        text=text,
        attribute_signal=False if failed else (passed and all(passed)) or None,
        minimality="minimum" if is_minimum else "minimal",
        scope=scope,
        new_rank=new_rank,
        replacement=graph.items[other],
        edits=tuple(edits),
        paths=tuple(paths),
        counterfactual=counterfactual,
        cost=cost,
        **rest,
    )


def _verdicts(space: Space, case: Case, changes: Sequence[Sequence[int]]) -> dict[str, Any]:
    """The placebo test's, for the files that these attributes came from."""
    signal, catalogue = space.inquiry.model.attribute_signal, space.inquiry.catalogue
    if not signal or len(signal["sources"]) <= 1:
        return (signal["sources"] or {"": signal}) if signal else {}
    files = set()
    for kind, source, old, new in changes:
        if kind == EdgeType.FACTS:  # it counts through the item's attribute that leads to it
            old = catalogue.reach(case.item, space.inquiry.hops)[kind, source, old][0]
        files |= catalogue.files_of(old, case.item) if old != NONE else set()
        files |= catalogue.files_of(new) if new != NONE else set()
    return {name: verdict for name, verdict in signal["sources"].items() if name in files}
