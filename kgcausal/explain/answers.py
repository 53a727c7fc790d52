"""Turn what the solver found into Explanations, in the user's own ids and titles."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kgcausal.base.arrays import Ints
from kgcausal.explain import wording
from kgcausal.explain.explanation import Explanation
from kgcausal.explain.inquiry import Case, InquiryCases
from kgcausal.explain.popularity import POPULAR_SHARE, trending
from kgcausal.explain.question import MAX_EDITS
from kgcausal.explain.solver import SEARCHES, Solution
from kgcausal.explain.spaces import Space
from kgcausal.graph import EdgeType, InteractionEdit
from kgcausal.graph.changes import NONE, as_edits
from kgcausal.models.external.histories import HistoryFunction


class Attempt(NamedTuple):
    """One kind, on the cases that the kinds before it left."""

    places: Ints  # of its cases among all
    space: Space
    solution: Solution


@dataclass
class Results:
    cases: InquiryCases
    unsupported: str | None = None  # the reason, if no kind applies
    attempts: list[Attempt] = field(default_factory=list)
    popular: dict[int, dict[str, Any]] = field(default_factory=dict)  # the figures, by place

    @cached_property
    def _trending(self) -> list[bool]:
        return trending(self.cases)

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
        for places, space, solution in self.attempts:
            flips: dict[int, list[tuple]] = defaultdict(list)
            for owner, *flip in solution.flips():
                flips[owner].append(tuple(flip))
            for owner, (best, *others) in flips.items():
                case, place = space.cases.each[owner], places[owner]
                how = SEARCHES[solution.found_by[owner]]
                more = [_found(space, case, *flip, search=how) for flip in others]
                effort = {name: values[place] for name, values in totals.items()}
                why = _found(
                    space, case, *best, search=how, trending=self._trending[place], **effort
                )
                found[place] = _with_alternatives(why, more) if more else why
        for place, status in enumerate(self.statuses()) if len(found) < len(self.cases) else ():
            if place not in found:
                effort = {name: values[place] for name, values in totals.items()}
                words = self._popular(place) if place in self.popular else self._none(place, status)
                if self._trending[place]:
                    words["text"] += f" {wording.trending(self.cases.ranking.k)}"
                    words["trending"] = True
                identity = _identity(self.cases, self.cases.each[place])
                kind = self.cases.inquiry.question.kind
                found[place] = Explanation(**identity, kind=kind, **words, **effort)
        answers = [found[place] for place in range(len(self.cases))]
        if not (list_filter := self.cases.inquiry.model.filter):
            return answers
        return [replace(why, text=f"{why.text} The list is one {list_filter}.") for why in answers]

    def _popular(self, place: int) -> dict[str, Any]:
        inquiry, figures = self.cases.inquiry, self.popular[place]
        title = inquiry.graph.titles[self.cases.each[place].item]
        template = "popular" if figures["share"] >= POPULAR_SHARE else "popular_for_all"
        template = "trending" if self._trending[place] else template
        return {
            "status": "popular",
            "text": wording.popular(title, inquiry.question.k, **figures),
            "summary": inquiry.wording.sentence(
                template, title=title, share=f"{figures['share']:.0%}"
            ),
            "popularity": figures,
        }

    def _none(self, place: int, status: str) -> dict[str, Any]:
        cases, inquiry = self.cases, self.cases.inquiry
        k, title = inquiry.question.k, inquiry.graph.titles[cases.each[place].item]
        attempts = [one for one in self.attempts if place in one.places]
        tried = [(one.space, one.solution, int(one.places.searchsorted(place))) for one in attempts]
        scopes = [(space.max_edits, space.scope(space.cases.each[n])) for space, _, n in tried]
        scope, reason = wording.scope_of(scopes) or None, self.unsupported
        if reason:
            text = f"{title} cannot be explained this way: {reason}."
        elif scope is None:
            reason = "no other item is left to take its place"
            text = f"No edit takes {title} out of the top {k}: {reason}."
        elif any(space.tests_chance and one.has_flips[n] for space, one, n in tried):
            reason = "what takes it out was not shown to beat a random removal"
            text = f"No cause of {title} was found among the sets of {scope}: {reason}."
        else:
            text = wording.not_found(scope, cases.listed, status == "none_exists", title, k)
            if not any(solution.max_sizes[n] for _, solution, n in tried):
                reason = "there is nothing of that kind to edit"
        summary = inquiry.wording.sentence(
            "trending" if self._trending[place] else "nothing", title=title
        )
        return {
            "status": status,
            "text": text,
            "summary": summary,
            "reason": reason,
            "scope": scope,
        }


def _with_alternatives(why: Explanation, others: Sequence[Explanation]) -> Explanation:
    """Other attributes that pick the same history items are no other answer."""
    distinct: dict[frozenset, Explanation] = {}
    for one in (why, *others):
        distinct.setdefault(frozenset(one.edits), one)
    return replace(why, alternatives=tuple(distinct.values())[1:])


def _identity(cases: InquiryCases, case: Case, *drawn: str) -> dict[str, Any]:
    graph = cases.inquiry.graph
    return {
        "user": graph.users[cases.ranking.users[case.row]],
        "item": (item := graph.items[case.item]),
        "titles": {name: graph.title(name) for name in (item, *drawn)},
        "k": cases.ranking.k,
        "rank": case.rank,
        "question": "why" if cases.listed else "why_not",
        "filter": str(cases.inquiry.model.filter) or None,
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
    p_value: float,
    **rest: Any,
) -> Explanation:
    graph, changes, scope = space.graph, changes[:size], space.scope(case)
    condition, summary, paths, changed, attributes, counterfactual = space.describe(case, changes)
    titles, is_cut = graph.titles, isinstance(space.inquiry.model.structure, HistoryFunction)
    before, after = (
        None if is_cut and one == len(titles) else one for one in (case.rank, new_rank)
    )
    entering = None if other == NONE else titles[other]
    text = wording.found(condition, titles[case.item], before, after, entering)
    if space.tests_chance:
        text += f" {wording.by_chance(p_value, space.inquiry.model.reads_order)}"
    if is_minimum and space.names_relations and wording.relation_limits(space.question):
        text += f" That is the fewest {scope}."
    verdicts = _verdicts(space, case, changes) if space.names_relations else {}
    if failed := {name: one for name, one in verdicts.items() if one["informative"] is False}:
        text += f" {wording.no_signal(failed)}"
    passed, edits = [one["informative"] for one in verdicts.values()], as_edits(graph, changed)
    drawn = [path["history_item"] for path in paths]
    drawn += [edit.item for edit in edits[:MAX_EDITS] if isinstance(edit, InteractionEdit)]
    return Explanation(
        **_identity(space.cases, case, *drawn),
        kind=space.kind,
        status="found",
        text=text,
        summary=summary,
        attributes=tuple(
            dict(zip(("relation", "value"), graph.attributes[one], strict=True))
            for one in attributes
        ),
        p_value=p_value if space.tests_chance else None,
        attribute_signal=False if failed else (passed and all(passed)) or None,
        minimality="minimum" if is_minimum else "minimal",
        scope=scope,
        new_rank=new_rank,
        replacement=None if other == NONE else graph.items[other],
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
        elif old != NONE:
            old = catalogue.chain(case.item, old, space.tastes.hops)[0]
        files |= catalogue.files_of(old, case.item) if old != NONE else set()
        files |= catalogue.files_of(new) if new != NONE else set()
    return {name: verdict for name, verdict in signal["sources"].items() if name in files}
