"""The types of an audit's figures, which docs/audits.md defines.

A field with a `Metric` is all that a metric needs: audits compute it, and reports show it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, WrapSerializer

from kgcausal.base.arrays import Floats, Ints, column_sizes
from kgcausal.fairness.item_groups import ItemGroups, merits
from kgcausal.graph import KnowledgeGraph
from kgcausal.metrics.exposure import coverage, gini
from kgcausal.metrics.ranking import position_weights


class Shown(NamedTuple):
    """What metrics are computed from. Those of item groups also get the groups."""

    graph: KnowledgeGraph
    lists: Ints  # a row of items for each user
    slots: Floats  # how many lists each item is in

    @property
    def popularity(self) -> Ints:
        return column_sizes(self.graph.train.matrix)


@dataclass(frozen=True)
class Metric:
    label: str
    format: str
    compute: Callable[..., Any]


class Figures(BaseModel):
    """A figure that is undefined is None, beside a `reason`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @classmethod
    def metrics(cls) -> dict[str, Metric]:
        marks = ((name, mark) for name, one in cls.model_fields.items() for mark in one.metadata)
        return {name: mark for name, mark in marks if isinstance(mark, Metric)}

    @classmethod
    def measured(cls, *subject: Shown | ItemGroups) -> dict[str, Any]:
        return {name: metric.compute(*subject) for name, metric in cls.metrics().items()}


class Effect(Figures):
    """Of one cause alone."""

    cut: float
    ndcg_cost: float | None


class Causes(Figures):
    status: Literal["found", "not_found", "unsupported"]
    edits: list[dict[str, str]]
    before: float | None
    after: float | None
    fraction: float | None = None
    unexplained: float | None = None
    ndcg_before: float | None = None
    ndcg_after: float | None = None
    effects: list[Effect] = []
    raises_the_worst: bool | None = None
    evaluations: int = 0
    minimality: Literal["minimal", "irreducible"] | None = None
    reason: str | None = None


# None where they were not sought, which in JSON is an empty object.
SoughtCauses = Annotated[Causes | None, WrapSerializer(lambda causes, dump: dump(causes) or {})]


class Remedy(Figures):
    """The fix that suits a finding. Its figures are on the test rows."""

    status: Literal["helps", "none_helps", "not_measured"]
    method: str
    command: str | None = None
    strength: float | None = None
    before: float | None = None
    after: float | None = None
    ndcg_before: float | None = None
    ndcg_after: float | None = None
    worst_before: float | None = None
    worst_after: float | None = None
    reason: str | None = None


class Gap(Figures):
    """Between the best and the worst served group, in `ndcg` or in `recall`."""

    interval: list[float] | None
    p_value: float | None = None
    significant: bool = False
    shown: float | None = None
    best: str | None = None
    worst: str | None = None
    clearest: list[str] | None = None
    reason: str | None = None


class RecallGap(Gap):
    recall: float


class NdcgGap(Gap):
    ndcg: float | None
    recall: RecallGap | None = None
    adjusted: NdcgGap | None = None  # at equal history length

    @property
    def is_shown(self) -> bool:
        """In any of the three measures."""
        return any(one and one.significant for one in (self, self.recall, self.adjusted))


class UserGroup(Figures):
    n: int
    tested: int
    small: bool
    history: float
    ndcg: float | None
    interval: list[float] | None
    adjusted: float | None
    recall: float | None
    calibration: dict[str, float | None]  # for each grouping of the items
    reason: str | None = None


class Switches(Figures):
    """What changes when a user alone is put in another group."""

    reads: bool | None
    lists_changed: float | None
    items_changed: float | None
    users: int = 0
    reason: str | None = None


class Probes(Figures):
    """The AUC with which classifiers recover the group from user vectors."""

    linear: float | None
    nonlinear: float | None
    users: int = 0
    reason: str | None = None


class UserSide(Figures):
    """One grouping of the users."""

    groups: dict[str, UserGroup]
    min_group: int
    gap: NdcgGap
    causes: SoughtCauses
    counterfactual: Switches
    probes: Probes
    remedy: Remedy | None


def _exposure(shown: Shown, groups: ItemGroups) -> Floats:
    return groups.slot_shares(shown.lists, position_weights(shown.lists.shape[1]))


class ItemGroup(Figures):
    """Its metrics are computed for all groups at once, from `Shown` and `ItemGroups`."""

    n: Annotated[int, Metric("Items", ",", lambda _, groups: column_sizes(groups.membership))]
    share: Annotated[float, Metric("Slots", ".1%", lambda s, groups: groups.shares(s.slots))]
    exposure: Annotated[float, Metric("Exposure", ".1%", _exposure)]
    target: Annotated[float, Metric("Target", ".1%", lambda _, groups: groups.target)]
    catalogue: Annotated[float, Metric("Catalogue", ".1%", lambda _, g: g.membership.mean(axis=0))]
    merit: Annotated[float, Metric("Merit", ".1%", lambda s, g: g.shares(merits(s.graph)))]
    training: Annotated[float, Metric("Training", ".1%", lambda s, g: g.shares(s.popularity))]
    amplification: float | None
    reason: str | None = None


class ItemSide(Figures):
    """One grouping of the items."""

    groups: dict[str, ItemGroup]
    against: str
    disparity: float
    training_disparity: float
    p_value: float
    significant: bool
    ndkl: float | None
    calibration: float | None = None
    reason: str | None = None
    causes: SoughtCauses
    remedy: Remedy | None = None


class Counts(Figures):
    users: int
    items: int
    tested_users: int
    users_without_a_list: int
    users_only_in_test: int


class Change(Figures):
    measure: str
    before: float
    after: float
    margin: float  # a change of up to this is not shown to be one
    verdict: Literal["worse", "better", "unchanged"]


class Baseline(Figures):
    about: dict[str, Any]  # the earlier report's
    changes: list[Change]
    not_compared: list[str]  # the measures that only one of the two has

    @property
    def worse(self) -> list[Change]:
        return [change for change in self.changes if change.verdict == "worse"]


class AuditFigures(Figures):
    """Its metrics are of all lists together, and are computed from `Shown`."""

    about: dict[str, Any]
    k: int
    counts: Counts
    ndcg: float | None
    recall: float | None
    reason: str | None = None
    gini: Annotated[float, Metric("Gini", ".3f", lambda shown: gini(shown.slots))]
    coverage: Annotated[float, Metric("coverage", ".1%", lambda shown: coverage(shown.slots))]
    average_popularity: Annotated[
        float, Metric("mean popularity", ",.0f", lambda s: s.slots @ s.popularity / s.slots.sum())
    ]
    users: dict[str, UserSide]
    items: dict[str, ItemSide]
    notes: list[str]
    baseline: Baseline | None = None
    noise: dict[str, list[float]]  # for a later comparison: see measures.py


class Finding(Figures):
    topic: str
    flagged: bool  # whether it shows a difference
    headline: str
    details: list[str]  # the last says what to do
