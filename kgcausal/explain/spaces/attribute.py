"""`attribute`: remove what the item shares with the history; for why-not, add what it lacks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from kgcausal.base.arrays import Ints, entries_of
from kgcausal.explain import wording
from kgcausal.explain.features import view_of
from kgcausal.explain.inquiry import Case, InquiryCases
from kgcausal.explain.plausible import Plausible
from kgcausal.explain.policy import Policy
from kgcausal.explain.spaces.space import Change, Description, Sets, named, reason_of
from kgcausal.explain.spaces.subsets import SubsetSpace
from kgcausal.explain.summary import Reason
from kgcausal.graph import EdgeType
from kgcausal.graph.changes import NEW, NONE, OLD, SOURCE, TYPE, make_changes
from kgcausal.whatif.evaluator import scorer_for
from kgcausal.whatif.ragged import at_once, sent
from kgcausal.whatif.scorer import Scorer
from kgcausal.whatif.subsets import subsets_above

_BOUNDED_AT_ONCE = 256


class AttributeSpace(SubsetSpace):
    kind = "attribute"
    edge_type = EdgeType.ITEM_ATTRIBUTES
    edits_what = "attributes"
    names_relations = True

    def __init__(self, cases: InquiryCases) -> None:
        inquiry = cases.inquiry
        rows, items, _ = cases.table
        held = cases.inquiry.graph.item_attributes
        self._reaches_facts = cases.listed and inquiry.hops > 1 and len(inquiry.graph.facts) > 0
        if self._reaches_facts:
            reached = [inquiry.catalogue.reach(item, inquiry.hops) for item in items.tolist()]
            owners: Ints = np.arange(len(cases)).repeat(list(map(len, reached)))
            changes = np.array([(*e, NONE) for edges in reached for e in edges], int).reshape(-1, 4)
        elif cases.listed:
            owners, entries = entries_of(held.matrix, items)
            changes = make_changes(self.edge_type, items[owners], old=held.targets[entries])
        else:
            had = cases.tastes.counts[rows, :-1] > 0
            for case, item in enumerate(items.tolist()) if inquiry.question.plausible else ():
                additions = Plausible.of(inquiry.model, item).additions
                had[case] &= np.isin(np.arange(had.shape[1]), additions)
            owners, lacked = np.nonzero(had & (held.matrix[items].toarray() == 0))
            changes = make_changes(self.edge_type, items[owners], new=lacked)
        attributes = changes[:, OLD if cases.listed else NEW]
        allowed = cases.may_name(rows[owners], attributes)
        kept = allowed & (cases.tastes.counts[rows[owners], attributes] > 0)
        super().__init__(cases, owners[kept], changes[kept])
        self.attributes = self.options[..., OLD if cases.listed else NEW]
        self._bounds: list[tuple[Tensor, Tensor, Tensor]] | None = None

    @cached_property
    def scorer(self) -> Scorer:
        edge_type = None if self._reaches_facts else self.edge_type
        return scorer_for(self.inquiry.model, edge_type)(self.cases)

    def sets(self, owners: Tensor, size: int, limits: Tensor) -> Iterator[Sets]:
        """From size 2, just the sets that the scorer's bound cannot rule out."""
        if size == 2 and self.cases.listed:
            self._bounds = self._bounds_of(owners)
        if self._bounds is None:
            yield from super().sets(owners, size, limits)
            return
        left = torch.full_like(self.counts, -1).index_put_((owners,), limits)
        for some, gains, needs in self._bounds:
            waiting = left[some] >= 0
            some, gains, needs = some[waiting], gains[waiting, size - 1], needs[waiting, size - 1]
            spaces, limits = needs.shape[1], left[some, None].expand_as(needs).flatten()
            gains, needs = gains.flatten(0, 1), needs.flatten()
            rows, places, blocked = subsets_above(gains, needs, size, limits)
            if spaces > 1:  # a set may lie in several half-spaces
                found = torch.cat([(rows // spaces)[:, None], places], dim=1)
                rows, places = (found := found.unique(dim=0))[:, 0], found[:, 1:]
                blocked = blocked.view(-1, spaces).any(dim=1)
                rows, places = rows[~blocked[rows]], places[~blocked[rows]]
            yield Sets(some[~blocked], some[rows], self.options[some[rows, None], places])

    def _bounds_of(self, owners: Tensor) -> list[tuple[Tensor, Tensor, Tensor]] | None:
        """In groups of cases with about as many options, since the work grows with their square."""
        found, most = [], self.question.max_edits
        ordered = owners[self.counts[owners].argsort()]
        for some in ordered.split(at_once(_BOUNDED_AT_ONCE, self.device)):
            attributes = self.attributes[some, : max(int(self.counts[some[-1]]), most)]
            if (bounds := self.scorer.removal_bounds(some, attributes, most)) is None:
                return None
            found.append((some, *bounds))
        return found

    def support(self, owners: Tensor, changes: Tensor) -> Tensor:
        return self.tastes.support(self.cases.rows[owners, None], named(changes))

    def gains(self) -> Tensor:
        effects = self.cases.effects.of_attributes
        gains = effects.gather(1, self.attributes % effects.shape[1])
        if not self._reaches_facts:
            return gains
        # A fact is pooled with the other facts about its head before it reaches the item.
        heads = self.options[..., SOURCE].where(self.options[..., TYPE] == EdgeType.FACTS, NONE)
        sizes = np.append(np.diff(self.graph.facts.matrix.indptr), 1)
        return gains / sent(sizes, self.device)[heads].double().sqrt()

    def logits(self, policy: Policy) -> Tensor:
        return policy.attend(view_of(self.cases, policy, self.attributes, edits_item=True)).logits

    def scope(self, case: Case) -> str:
        hops = self.inquiry.hops
        if not self.cases.listed:
            edits = "additions of attributes from your history"
            edits += " that similar items have" * self.question.plausible
        elif self._reaches_facts:
            edits = f"removals of attributes and facts within {hops} hops of it and your history"
        else:
            edits = "removals of its own attributes that also occur in your history"
        return edits + wording.attribute_limits(self.question)

    def describe(self, case: Case, changes: Sequence[Change]) -> Description:
        graph, inquiry, clauses, paths = self.graph, self.inquiry, [], []
        chains = inquiry.catalogue.reach(case.item, inquiry.hops) if self._reaches_facts else {}
        attributes = [max(old, new) for _, _, old, new in changes]
        reasons: dict[str, Reason] = {}
        for (kind, source, old, _), attribute in zip(changes, attributes, strict=True):
            witnesses = self.tastes.witnesses(case.row, attribute)
            chain = chains.get((kind, source, old), (attribute,))
            if self.cases.listed:
                paths += self.tastes.paths(case.row, witnesses, chain, case.item)
            label = wording.attribute_label(graph, attribute)
            if kind == EdgeType.FACTS:
                label = f"{graph.attributes.values[source]}'s {label}"
            names = [graph.titles[item] for item in list(witnesses)[: wording.NAMED_WITNESSES]]
            examples = wording.listing(names, int(self.tastes.counts[case.row, attribute]))
            clauses.append(f"{label} (as in {examples} in your history)")
            # Attributes of the same history items are one reason.
            reasons.setdefault(examples, reason_of(graph, witnesses, chain))
        title, words = graph.titles[case.item], inquiry.wording
        if self.cases.listed:
            summary = words.of_attributes(list(reasons.values()), title)
        else:
            labels = [f"the {wording.attribute_label(graph, one)}" for one in attributes]
            summary = words.of_list("add_attribute", labels, title)
        condition = wording.condition(self.cases.listed, clauses)
        return Description(condition, summary, paths, changes, attributes)
