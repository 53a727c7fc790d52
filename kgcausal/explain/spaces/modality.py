"""`modality`: remove some of the item's features."""

from __future__ import annotations

from collections.abc import Sequence

from kgcausal.base.arrays import entries_of
from kgcausal.explain import wording
from kgcausal.explain.inquiry import Case, InquiryCases
from kgcausal.explain.spaces.space import Change, Description
from kgcausal.explain.spaces.subsets import SubsetSpace
from kgcausal.graph import EdgeType
from kgcausal.graph.changes import OLD, make_changes


class ModalitySpace(SubsetSpace):
    kind = "modality"
    edge_type = EdgeType.MODALITIES
    edits_what = "features"

    def __init__(self, cases: InquiryCases) -> None:
        held, items = cases.inquiry.graph.modalities, cases.table[1]
        owners, entries = entries_of(held.matrix, items)
        changes = make_changes(self.edge_type, items[owners], held.targets[entries])
        super().__init__(cases, owners, changes)

    def scope(self, case: Case) -> str:
        return "removals of its features"

    def describe(self, case: Case, changes: Sequence[Change]) -> Description:
        names = [self.graph.modality_names[change[OLD]] for change in changes]
        summary = self.inquiry.wording.of_list("modality", names, self.graph.titles[case.item])
        condition = wording.condition(True, [f"its {name}" for name in names])
        return Description(condition, summary, [], changes)
