"""The way in: from a model, or from any recommender's lists, to an Audit."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from kgcausal.base.arrays import row_sizes
from kgcausal.base.errors import KgcausalError, check_count
from kgcausal.fairness.causes import (
    CauseOptions,
    find_causes,
    no_causes,
    quality_gaps,
    reads_attributes,
)
from kgcausal.fairness.disparities import ExposureDisparity
from kgcausal.fairness.figures import Causes, Counts, ItemSide, Shown, Switches, UserSide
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
from kgcausal.metrics.exposure import exposure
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
    fraction: float = 0.25,
    max_causes: int = 10,
    search: Literal["auto", "policy", "greedy"] = "auto",
    seed: int = 0,
) -> Audit:
    """Compare quality among groups of users and exposure among groups of items, and seek causes.

    Args:
        model: A fitted model, or any recommender's lists with the columns user, item and rank.
        user_groups: Columns of the users table. `age:25,40` bins numbers at these edges, and
            `gender*age` crosses two columns.
        item_groups: `popularity`, or relations of the items.
        k: The length of the lists.
        graph: The data that outside lists were made from.
        targets: For an item group, the share of slots that each of its values is due: `catalogue`
            (the default), `merit`, or a share for each value.
        min_group: Groups with fewer tested users are listed, and not judged.
        causes: Whether to seek the attributes behind each difference that is shown.
        fraction: How much of a difference its causes must remove.
        max_causes: The largest set of causes to try.
        search: How causes are sought: `greedy` or `policy`; `auto` is greedy.
        seed: For permutation tests, samples of users and probes.

    Returns:
        The figures and the findings.

    Examples:
        >>> report = kc.audit(model, "gender", "genre", causes=False)
        >>> sorted(finding.topic for finding in report.findings)
        ['All lists', 'Items by genre', 'Users by gender']
    """
    check_count("k", k)
    check_count("min_group", min_group)
    chosen = CauseOptions.checked(
        {"fraction": fraction, "max_causes": max_causes, "search": search, "seed": seed}
    )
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
    sides = _Sides(served, shown := Shown(graph, lists, slots), k, causes, chosen, factor)
    means: dict[str, Any] = test.means(lists, k)
    if means["ndcg"] is None:
        means["reason"] = "there are no test rows"
    return Audit(
        k=k,
        counts=Counts(
            users=len(graph.users),
            items=len(graph.items),
            tested_users=len(test.users),
            users_without_a_list=int((lists == EMPTY).all(axis=1).sum()),
            users_only_in_test=test.unknown_users,
        ),
        **means,
        **Audit.measured(shown),
        users={one.groups.name: sides.users(one) for one in comparisons},
        items={one.name: sides.items(one, p) for one, p in zip(of_items, p_values, strict=True)},
        notes=notes,
    )


@dataclass(frozen=True)
class _Sides:
    model: Recommender | None
    shown: Shown
    k: int
    seek_causes: bool
    options: CauseOptions
    allowance: int

    def _causes(
        self, is_shown: bool, before: float | None, search: Callable[[Recommender], Causes]
    ) -> Causes | None:
        if not self.seek_causes:
            return None
        if self.model is None:
            return no_causes("unsupported", _NO_MODEL, before)
        if not reads_attributes(self.model):
            return no_causes("unsupported", "the model reads no attributes", before)
        return search(self.model) if is_shown else no_causes("not_found", _NO_GAP, before)

    def users(self, comparison: QualityComparison) -> UserSide:
        model, seed, groups = self.model, self.options.seed, comparison.groups
        (rows, gap), min_group = comparison.figures(self.allowance), comparison.min_group

        def search(model: Recommender) -> Causes:
            if gaps := quality_gaps(model, groups, self.k, seed, min_group):
                return find_causes(model, gaps[0], gaps[1], self.k, self.options)
            reason = f"fewer than two groups have {min_group} users with held-out rows"
            return no_causes("not_found", reason, gap.ndcg)

        if model is None:
            switched = Switches(
                reads=None, lists_changed=None, items_changed=None, reason=_NO_MODEL
            )
        else:
            switched = switch_effects(model, groups, self.shown.lists, seed)
        return UserSide(
            groups=rows,
            min_group=min_group,
            gap=gap,
            causes=self._causes(gap.significant, gap.ndcg, search),
            counterfactual=switched,
            probes=leakage(None if model is None else model.user_vectors(), groups, seed),
        )

    def items(self, groups: ItemGroups, p: float) -> ItemSide:
        side = exposure_by_group(groups, self.shown, min(p * self.allowance, 1.0))

        def search(model: Recommender) -> Causes:
            disparity = ExposureDisparity(groups, model.graph)
            return find_causes(model, disparity, disparity, self.k, self.options)

        causes = self._causes(side.significant, side.disparity, search)
        return side.model_copy(update={"causes": causes})
