"""`history`: remove some of the user's interactions; for why-not, add some."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from operator import itemgetter

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from kgcausal.base.arrays import entries_of
from kgcausal.base.errors import ScoreError
from kgcausal.explain import wording
from kgcausal.explain.features import view_of
from kgcausal.explain.inquiry import Case, InquiryCases
from kgcausal.explain.policy import Policy
from kgcausal.explain.spaces.space import CHEAP, Change, Description, by_case, named
from kgcausal.explain.spaces.subsets import SubsetSpace
from kgcausal.explain.tastes import PATHS_PER_EDIT
from kgcausal.graph import EdgeType
from kgcausal.graph.changes import NEW, NONE, OLD, make_changes
from kgcausal.models.ranking import RESOLUTION
from kgcausal.whatif.ragged import positions, sent, where
from kgcausal.whatif.subsets import count_subsets


class HistorySpace(SubsetSpace):
    kind = "history"
    edge_type = EdgeType.INTERACTIONS
    edits_what = "interactions"

    def __init__(self, cases: InquiryCases) -> None:
        graph, ranking, (rows, items, _) = cases.inquiry.graph, cases.ranking, cases.table
        users = ranking.users[rows]
        if cases.listed:
            histories = cases.tastes.items[rows]
            owners, places = np.nonzero(histories != NONE)
            changes = make_changes(self.edge_type, users[owners], old=histories[owners, places])
        else:
            # Adding a listed item would make room merely by taking that one out of the running.
            possible = graph.seen.matrix[users].toarray() == 0
            taken = np.column_stack([ranking.leaders[rows, : ranking.k], items])
            np.put_along_axis(possible, np.where(taken < 0, items[:, None], taken), False, axis=1)
            owners, added = np.nonzero(possible)
            changes = make_changes(self.edge_type, users[owners], new=added)
        super().__init__(cases, owners, changes)
        whole = where((self.counts == self.max_sizes) & (self.counts > 0) & cases.listed)
        if len(whole):
            self.max_sizes[whole] -= (~self._ranks_without_any(whole)).long()

    def _ranks_without_any(self, owners: Tensor) -> Tensor:
        """For an empty history, some models give NaN, or one score to all items."""
        try:
            scores = self.scorer.scores(owners, self.options[owners, : self.question.max_edits])
        except ScoreError:
            if len(owners) == 1:
                return owners < 0
            return torch.cat([self._ranks_without_any(one) for one in owners.split(1)])
        rivals = self.cases.ranking.scores[self.cases.rows[owners]].isfinite()
        best = scores.where(rivals, -torch.inf).amax(dim=1)
        spans = best - scores.where(rivals, torch.inf).amin(dim=1)
        return spans.isfinite() & (spans > RESOLUTION)

    @cached_property
    def _keeps_one(self) -> list[bool]:
        return (self.max_sizes < self.counts.clip(max=self.question.max_edits)).tolist()

    @property
    def enumerated_first(self) -> int:
        """A long history has thousands of pairs, and a search finds the one that flips sooner."""
        return min(super().enumerated_first, 1 if self.cases.listed else self.max_edits)

    def worth_enumerating(self, owners: Tensor, sizes: Tensor, limit: int) -> Tensor:
        """Only where it can be finished, and so ends in a proof."""
        if not self.cases.listed:
            return owners
        counts = [count_subsets(self.counts[owners], size) for size in range(1, self.max_edits + 1)]
        totals = torch.stack(counts, dim=1).cumsum(dim=1).gather(1, sizes[:, None] - 1)
        return owners[totals[:, 0] <= limit]

    def gains(self) -> Tensor:
        effects = self.cases.effects.of_items
        gains = effects.gather(1, named(self.options) % effects.shape[1])
        if self.cases.listed and self.inquiry.model.reads_order and self.cost > CHEAP:
            gains += 1 / (1 + positions(gains.shape[1], gains))
        return gains

    def logits(self, policy: Policy) -> Tensor:
        rows, items, _ = self.cases.table
        owners, entries = entries_of(self.graph.item_attributes.matrix, items)
        attributes = self.graph.item_attributes.targets[entries]
        shared = self.tastes.counts[rows[owners], attributes] > 0
        table = sent(by_case(owners[shared], attributes[shared], len(rows), 1), self.device)
        logits = policy.attend(view_of(self.cases, policy, table)).of_items
        return pad(logits, (0, self.options.shape[1] - logits.shape[1]))

    def support(self, owners: Tensor, changes: Tensor) -> Tensor:
        """An added item that ranks higher lifts this one a place just by leaving."""
        scores = self.cases.ranking.scores
        rows = self.cases.rows[owners, None]
        added = changes[..., NEW]
        is_higher = scores[rows, added] > scores[rows, self.cases.items[owners, None]]
        return -(is_higher & (added >= 0)).double()

    def scope(self, case: Case) -> str:
        if not self.cases.listed:
            return f"additions to your history of items outside the top {self.question.k}"
        limit = " that leave it at least one item" if self._keeps_one[case.place] else ""
        return f"removals from your history{limit}"

    def describe(self, case: Case, changes: Sequence[Change]) -> Description:
        """Paths lead through the best supported attributes that an item shares with this one."""
        # Additions were scored in this order, which a model may read.
        changes = changes if self.cases.listed else sorted(changes, key=itemgetter(NEW))
        items, held, paths = [max(c[OLD], c[NEW]) for c in changes], self.graph.item_attributes, []
        for item in items if self.cases.listed else ():
            shared = np.intersect1d(held.of(item), held.of(case.item), assume_unique=True)
            shared = shared[self.cases.may_name(case.row, shared)]
            best = shared[np.argsort(-self.tastes.support(case.row, shared), kind="stable")]
            for attribute in best[:PATHS_PER_EDIT].tolist():
                paths += self.tastes.paths(case.row, {item: (attribute,)}, (attribute,), case.item)
        titles, listed = [self.graph.titles[one] for one in items], self.cases.listed
        template, title = "history" if listed else "add_history", self.graph.titles[case.item]
        summary = self.inquiry.wording.of_list(template, titles, title)
        condition = f"{wording.condition(listed, titles)} in your history"
        return Description(condition, summary, paths, changes)
