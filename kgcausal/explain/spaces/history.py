"""`history`: remove some of the user's interactions; for why-not, add some."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from kgcausal.base.arrays import entries_of
from kgcausal.base.errors import ScoreError
from kgcausal.explain import wording
from kgcausal.explain.evidence import PATHS_PER_EDIT
from kgcausal.explain.inquiry import Case, InquiryCases
from kgcausal.explain.spaces.space import Change, Description, named
from kgcausal.explain.spaces.subsets import SubsetSpace
from kgcausal.graph import EdgeType
from kgcausal.graph.changes import NEW, OLD, make_changes
from kgcausal.models.ranking import RESOLUTION
from kgcausal.whatif.ragged import where


class HistorySpace(SubsetSpace):
    kind = "history"
    edge_type = EdgeType.INTERACTIONS
    edits_what = "interactions"
    can_add = True

    def __init__(self, cases: InquiryCases) -> None:
        graph, ranking, (rows, items, _) = cases.inquiry.graph, cases.ranking, cases.table
        users = ranking.users[rows]
        if cases.listed:
            owners, entries = entries_of(graph.train.matrix, users)
            changes = make_changes(self.edge_type, users[owners], old=graph.train.targets[entries])
        else:
            # Adding a listed item would make room merely by taking that one out of the running.
            possible = ranking.scores[cases.rows].isfinite().cpu().numpy()
            taken = np.column_stack([ranking.leaders[rows, : ranking.k], items])
            np.put_along_axis(possible, taken, False, axis=1)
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

    def gains(self) -> Tensor:
        effects = self.cases.effects.of_items
        return effects.gather(1, named(self.options) % effects.shape[1])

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
        items, held, paths = [max(c[OLD], c[NEW]) for c in changes], self.graph.item_attributes, []
        for item in items if self.cases.listed else ():
            shared = np.intersect1d(held.of(item), held.of(case.item), assume_unique=True)
            best = shared[np.argsort(-self.tastes.support(case.row, shared), kind="stable")]
            for attribute in best[:PATHS_PER_EDIT].tolist():
                paths += self.tastes.paths(case.row, {item: (attribute,)}, (attribute,), case.item)
        condition = wording.condition(self.cases.listed, [self.graph.titles[one] for one in items])
        return Description(f"{condition} in your history", paths)
