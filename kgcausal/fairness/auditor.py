"""The way in: from a model, or from any recommender's lists, to an Audit."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from kgcausal.base.arrays import Ints, column_sizes, row_sizes
from kgcausal.base.errors import KgcausalError, check_count
from kgcausal.fairness.causes import (
    CauseOptions,
    find_causes,
    no_causes,
    quality_gaps,
    reads_attributes,
)
from kgcausal.fairness.disparities import ExposureDisparity
from kgcausal.fairness.findings import findings
from kgcausal.fairness.item_groups import POPULARITY, ItemGroups, Target
from kgcausal.fairness.item_side import exposure_by_group, exposure_p_value
from kgcausal.fairness.outside_lists import lists_from
from kgcausal.fairness.probes import leakage
from kgcausal.fairness.result import Audit
from kgcausal.fairness.switches import switch_effects
from kgcausal.fairness.user_groups import MIN_GROUP, Grouping, UserGroups
from kgcausal.fairness.user_side import QualityComparison
from kgcausal.graph import KnowledgeGraph
from kgcausal.graph.ids import as_list
from kgcausal.metrics.exposure import coverage, exposure, gini
from kgcausal.metrics.significance import allowance
from kgcausal.models import Recommender
from kgcausal.models.holdout import Holdout
from kgcausal.models.ranking import EMPTY

_NO_MODEL = "it needs the model, not only its lists"
_NO_GAP = "no gap is shown, so no causes were sought"


def audit(
    model: Recommender | pd.DataFrame,
    user_groups: str | Iterable[Grouping] | None = (),
    item_groups: str | Iterable[str] | None = (POPULARITY,),
    k: int = 10,
    *,
    graph: KnowledgeGraph | None = None,
    targets: Mapping[str, Target] | None = None,
    min_group: int = MIN_GROUP,
    causes: bool = True,
    **options: Any,
) -> Audit:
    """Compare quality among groups of users and exposure among groups of items, and seek causes.

    In place of a model, give lists with the columns user, item and rank, and their `graph`.
    Groups with fewer than `min_group` tested users are listed, and not judged.
    The options are fraction, max_causes, search and seed. docs/audits.md describes them all.
    """
    check_count("k", k)
    check_count("min_group", min_group)
    chosen = CauseOptions.checked(options)
    if isinstance(model, Recommender) and graph is None:
        graph = model.graph
    elif not isinstance(model, pd.DataFrame) or graph is None:
        raise KgcausalError("audit takes a fitted model, or a table of lists and graph=...")
    groupings = [user_groups] if isinstance(user_groups, str) else user_groups or ()
    of_users = list({g.name: g for g in (UserGroups.by(graph, one) for one in groupings)}.values())
    targets, names = targets or {}, dict.fromkeys(as_list(item_groups or ()))
    for name in targets.keys() - set(names):
        raise KgcausalError(f"there is a target for {name!r}, which is not among the item groups")
    of_items = [ItemGroups.by(graph, name, targets.get(name, "catalogue")) for name in names]

    everyone, test = graph.users.select(None), Holdout.test(graph)
    if isinstance(model, Recommender):
        lists, notes = model.lists(everyone, k).items, [f"Fixed: {fix}." for fix in model.fixes]
    else:
        lists, notes = lists_from(model, graph, k)
    slots = exposure(lists, len(graph.items))
    if not slots.any():
        raise KgcausalError("there is nothing to audit: every list is empty")
    served = model if isinstance(model, Recommender) else None
    quality, history = test.quality(everyone, lists, k), row_sizes(graph.train.matrix)
    tests = len(of_users) + len(of_items)
    comparisons = [
        QualityComparison(groups, quality, history, min_group, chosen.seed, tests)
        for groups in of_users
    ]
    p_values = [exposure_p_value(groups, graph, lists, chosen.seed, tests) for groups in of_items]
    factor = allowance(p_values + [one.test.p_value for one in comparisons if one.test])
    sides = _Sides(served, graph, lists, k, causes, chosen, factor)
    means = test.means(lists, k)
    figures = {
        "k": int(k),
        "counts": {
            "users": len(graph.users),
            "items": len(graph.items),
            "tested_users": len(test.users),
            "users_without_a_list": int((lists == EMPTY).all(axis=1).sum()),
            "users_only_in_test": test.unknown_users,
        },
        **means,
        **({"reason": "there are no test rows"} if means["ndcg"] is None else {}),
        "gini": gini(slots),
        "coverage": coverage(slots),
        "average_popularity": float(slots @ column_sizes(graph.train.matrix) / slots.sum()),
        "users": {one.groups.name: sides.users(one) for one in comparisons},
        "items": {
            groups.name: sides.items(groups, p)
            for groups, p in zip(of_items, p_values, strict=True)
        },
        "notes": notes,
    }
    return Audit({"findings": findings(figures), **figures})


@dataclass(frozen=True)
class _Sides:
    model: Recommender | None
    graph: KnowledgeGraph
    lists: Ints
    k: int
    seek_causes: bool
    options: CauseOptions
    allowance: int

    def _no_search(self, gap_shown: bool, before: float | None) -> dict[str, Any] | None:
        if not self.seek_causes:
            return {}
        if self.model is None:
            return no_causes("unsupported", _NO_MODEL, before)
        if not reads_attributes(self.model):
            return no_causes("unsupported", "the model reads no attributes", before)
        return None if gap_shown else no_causes("not_found", _NO_GAP, before)

    def users(self, comparison: QualityComparison) -> dict[str, Any]:
        model, seed, groups = self.model, self.options.seed, comparison.groups
        figures = comparison.figures(self.allowance)
        gap, min_group = figures["gap"], figures["min_group"]
        causes = self._no_search(gap.get("significant", False), gap["ndcg"])
        if causes is None and model is not None:
            if gaps := quality_gaps(model, groups, self.k, seed, min_group):
                causes = find_causes(model, gaps[0], gaps[1], self.k, self.options)
            else:
                reason = f"fewer than two groups have {min_group} users with held-out rows"
                causes = no_causes("not_found", reason, gap["ndcg"])
        if model is None:
            switched = {
                "reads": None,
                "lists_changed": None,
                "items_changed": None,
                "reason": _NO_MODEL,
            }
        else:
            switched = switch_effects(model, groups, self.lists, seed)
        probes = leakage(None if model is None else model.user_vectors(), groups, seed)
        return figures | {"causes": causes, "counterfactual": switched, "probes": probes}

    def items(self, groups: ItemGroups, p: float) -> dict[str, Any]:
        figures = exposure_by_group(groups, self.graph, self.lists, min(p * self.allowance, 1.0))
        causes = self._no_search(figures["significant"], figures["disparity"])
        if causes is None and self.model is not None:
            disparity = ExposureDisparity(groups, self.graph)
            causes = find_causes(self.model, disparity, disparity, self.k, self.options)
        return figures | {"causes": causes}
