"""The way in: from a model, or from any recommender's lists, to an Audit."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from kgcausal.base.arrays import Floats, row_sizes
from kgcausal.base.errors import KgcausalError, check_count
from kgcausal.fairness.baseline import check_comparable, compared
from kgcausal.fairness.cause_search import reads_attributes
from kgcausal.fairness.causes import (
    CauseOptions,
    find_causes,
    no_causes,
    quality_gaps,
)
from kgcausal.fairness.disparities import ExposureDisparity
from kgcausal.fairness.figures import Causes, Counts, ItemSide, Shown, Switches, UserSide
from kgcausal.fairness.item_groups import POPULARITY, ItemGroups, Target
from kgcausal.fairness.item_side import exposure_by_group, exposure_p_value
from kgcausal.fairness.measures import Report, noise_of, read_report
from kgcausal.fairness.outside_lists import lists_from, reorderable
from kgcausal.fairness.probes import leakage
from kgcausal.fairness.remedies import Remedies
from kgcausal.fairness.result import Audit
from kgcausal.fairness.switches import switch_effects
from kgcausal.fairness.user_groups import MIN_GROUP, Grouping, groupings_of
from kgcausal.fairness.user_side import QualityComparison
from kgcausal.graph import EdgeType, KnowledgeGraph
from kgcausal.graph.ids import as_list
from kgcausal.graph.selection import Items
from kgcausal.metrics.estimates import mean_of_known
from kgcausal.metrics.exposure import calibration, exposure
from kgcausal.metrics.significance import allowance
from kgcausal.models import Recommender
from kgcausal.models.external.scored_lists import from_lists
from kgcausal.models.holdout import Holdout
from kgcausal.models.provenance import Date, about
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
    budget: int | None = None,
    remedies: bool | None = None,
    baseline: Report | None = None,
    only: Items | None = None,
    exclude: Items | None = None,
    repeats: bool | None = None,
    seed: int = 0,
    date: Date | None = None,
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
        search: How causes are sought: `greedy`, or `policy` for the path sampler. `auto` is
            greedy.
        budget: How many sets of attributes a search may try.
        remedies: Whether to try the fix that suits each difference. By default, if causes are
            sought.
        baseline: An earlier audit to compare with, or its `to_dict()` or .json file.
        only, exclude, repeats: What the lists may hold, as in `Recommender.with_filter`.
        seed: For permutation tests, samples of users and probes.
        date: The report's date. By default, today.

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
        {
            "fraction": fraction,
            "max_causes": max_causes,
            "search": search,
            "budget": budget,
            "seed": seed,
        }
    )
    earlier = None if baseline is None else read_report(baseline)
    if earlier is not None:
        check_comparable(earlier, k)
    if isinstance(model, Recommender) and graph is None:
        graph = (model := model.with_filter(only, exclude, repeats)).graph
    elif not isinstance(model, pd.DataFrame) or graph is None:
        raise KgcausalError("audit takes a fitted model, or a table of lists and graph=...")
    else:
        graph = graph if repeats is None else graph.with_repeats(bool(repeats))
        if only is not None or exclude is not None:
            model = from_lists(model, graph).with_filter(only, exclude)
    of_users = groupings_of(graph, user_groups)
    targets, names = targets or {}, dict.fromkeys(as_list(item_groups or ()))
    for name in targets.keys() - set(names):
        raise KgcausalError(f"there is a target for {name!r}, which is not among the item groups")
    of_items = [ItemGroups.by(graph, name, targets.get(name, "catalogue")) for name in names]

    served, everyone = model if isinstance(model, Recommender) else None, graph.users.select(None)
    settings = {
        "k": k,
        "user_groups": [groups.name for groups in of_users],
        "item_groups": [*names],
    }
    settings |= {
        "targets": targets,
        "min_group": min_group,
        "causes": causes,
        **chosen.model_dump(),
    }
    subject = about(served, graph, settings, date)
    if served is not None:
        lists, notes = served.lists(everyone, k).items, [f"Fixed: {fix}." for fix in served.fixes]
        if barred := int(served.filter.for_all.sum()):
            notes.append(
                f"The filter leaves out {barred:,} items, which still count in the catalogue."
            )
        test, judged = served.holdout("test"), served.judged_on("test")
        tested = lists if judged is served else judged.lists(everyone, k).items
    else:
        lists, notes = lists_from(model, graph, k)
        test, tested = Holdout.test(graph), lists
    slots = exposure(lists, len(graph.items))
    if not slots.any():
        raise KgcausalError("there is nothing to audit: every list is empty")
    quality, history = test.quality(everyone, tested, k), row_sizes(graph.train.matrix)
    calibrations = {g.name: calibration(lists, graph.train.matrix, g.membership) for g in of_items}
    tests = len(of_users) + len(of_items)
    comparisons = [
        QualityComparison(groups, quality, history, calibrations, min_group, chosen.seed, tests)
        for groups in of_users
    ]
    p_values = [exposure_p_value(groups, graph, lists, chosen.seed, tests) for groups in of_items]
    factor = allowance(p_values + [one.test.p_value for one in comparisons if one.test])
    tries = causes if remedies is None else remedies
    fixable = served if served is not None or not tries else reorderable(model, graph, k)
    remedy, shown = Remedies(fixable, tries, k, chosen.seed, min_group), Shown(graph, lists, slots)
    sides = _Sides(served, shown, k, causes, chosen, factor, remedy, targets, calibrations)
    means: dict[str, Any] = test.means(tested, k)
    if means["ndcg"] is None:
        means["reason"] = "there are no test rows"
    report = Audit(
        about=subject,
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
        noise=noise_of(shown, quality["ndcg"], calibrations, of_users, of_items, min_group),
    )
    if earlier is None:
        return report
    return report.model_copy(update={"baseline": compared(earlier, report.model_dump())})


@dataclass(frozen=True)
class _Sides:
    model: Recommender | None
    shown: Shown
    k: int
    seek_causes: bool
    options: CauseOptions
    allowance: int
    remedy: Remedies
    targets: Mapping[str, Target]
    calibrations: Mapping[str, Floats]

    def _causes(
        self, is_shown: bool, before: float | None, search: Callable[[Recommender], Causes]
    ) -> Causes | None:
        if not self.seek_causes:
            return None
        if self.model is None:
            return no_causes("unsupported", _NO_MODEL, before)
        if not (reads_attributes(self.model) or EdgeType.INTERACTIONS in self.model.responds_to):
            return no_causes(
                "unsupported", "the model reads no attributes and no histories", before
            )
        if not (len(self.model.graph.item_attributes) or self.model.user_columns):
            return no_causes("unsupported", "the items have no attributes", before)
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
            remedy=self.remedy("tailor", groups.name) if gap.is_shown else None,
        )

    def items(self, groups: ItemGroups, p: float) -> ItemSide:
        side = exposure_by_group(groups, self.shown, min(p * self.allowance, 1.0))

        def search(model: Recommender) -> Causes:
            disparity = ExposureDisparity(groups, model.graph)
            return find_causes(model, disparity, disparity, self.k, self.options)

        causes = self._causes(side.significant, side.disparity, search)
        target = self.targets.get(groups.name, "catalogue")
        remedy = self.remedy("exposure", groups.name, target) if side.significant else None
        mirrored = mean_of_known(self.calibrations[groups.name])
        return side.model_copy(update={"causes": causes, "remedy": remedy, "calibration": mirrored})
