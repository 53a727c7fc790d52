"""Carry fixes through an update: take them off, let the model learn, and fit them again."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import compress

import numpy as np
import pandas as pd

from kgcausal.base.arrays import Floats, row_of
from kgcausal.fairness.fixes.exposure import GroupBonuses
from kgcausal.fairness.fixes.methods import METHODS, Task
from kgcausal.fairness.fixes.tailoring import tailored
from kgcausal.fairness.item_groups import ItemGroups, Target
from kgcausal.fairness.user_groups import UserGroups
from kgcausal.graph import EdgeType, KnowledgeGraph
from kgcausal.graph.changes import make_changes
from kgcausal.models import Recommender
from kgcausal.models.applied_fix import AppliedFix, Holders
from kgcausal.models.backbone.filters import without_filters
from kgcausal.models.rules import without_bonuses


def unfixed[Model: Recommender](model: Model) -> Model:
    """The model as it was trained. Learning without a cause would find it again in id vectors."""
    changes = [
        make_changes(edge_type, model.graph.sources(edge_type).positions(holders), new=attribute)
        for fix in model.applied_fixes
        for edit, holders in zip(fix.edits, fix.holders, strict=False)
        for edge_type, attribute in [_place_of(edit, model.graph)]
    ]
    graph = model.graph.changed(np.concatenate(changes)) if changes else model.graph
    model = model.with_weights(without_filters(without_bonuses(model.weights)))
    model.applied_fixes = ()
    return model.with_graph(graph)


def holders_of(edits: Iterable[Mapping[str, str]], graph: KnowledgeGraph) -> Holders:
    places = (_place_of(edit, graph) for edit in edits)
    return tuple(
        tuple(graph.sources(edge_type).index[row_of(graph.edges(edge_type).reverse, attribute)])
        for edge_type, attribute in places
    )


def _place_of(edit: Mapping[str, str], graph: KnowledgeGraph) -> tuple[EdgeType, int]:
    edge_type = EdgeType.USER_ATTRIBUTES if edit.get("side") == "user" else EdgeType.ITEM_ATTRIBUTES
    return edge_type, graph.vocabulary(edge_type).position(edit["relation"], edit["value"])


def filled_weights(weights: Floats, graph: KnowledgeGraph, model: Recommender) -> Floats:
    """A new user, whose weight is NaN, counts as their reweighted group does, or else as most."""
    for fix in model.applied_fixes:
        if fix.method == "reweight":
            groups = UserGroups.by(graph, fix.group).of_user
            means = pd.Series(weights).groupby(groups).transform("mean").to_numpy()
            weights = np.where(np.isnan(weights), means, weights)
    return np.nan_to_num(weights, nan=1.0)


def refixed[Model: Recommender](model: Model, before: Recommender) -> Model:
    """With the fixes of the model before the update, fitted to the new one in their order."""
    for fix in before.applied_fixes:
        if fix.edits:
            fix = fix.model_copy(update={"holders": holders_of(fix.edits, model.graph)})
            model = model.what_if(compress(fix.edits, fix.holders))
        task = Task(model, fix.group, "catalogue", fix.k, fix.seed, fix.min_group)
        if fix.method in ("erase", "adversarial"):
            model = model.with_weights(METHODS[fix.method](task).model_at(fix.strength).weights)
        elif fix.method == "tailor":
            groups = UserGroups.by(model.graph, fix.group)
            model = model.with_weights(
                tailored(model, groups, fix.coefficients, fix.strength).weights
            )
        elif fix.method == "exposure" or (fix.edits and task.is_on_items):
            model = model.with_weights(_held(model, fix, before).weights)
        model = model.with_graph(model.graph)
        model.applied_fixes += (fix,)
    return model


def _held(model: Recommender, fix: AppliedFix, before: Recommender) -> Recommender:
    """With the bonuses that leave no more disparity than the fix did."""
    groups = ItemGroups.by(model.graph, fix.group_name, _target(fix, before, model.graph))
    strength = fix.strength if fix.method == "exposure" else 0.0
    return GroupBonuses(model, groups, fix.k, fix.seed)(strength, most=fix.unfairness or 0.0)


def _target(fix: AppliedFix, before: Recommender, graph: KnowledgeGraph) -> Target:
    """A group that given shares do not name is held to its share of the catalogue."""
    if isinstance(shares := fix.target, str):
        return shares
    if shares is None:
        groups = ItemGroups.by(before.graph, fix.group_name)
        lists = before.lists(before.graph.users.select(None), fix.k).items
        shares = dict(zip(groups.labels, groups.slot_shares(lists), strict=True))
    groups = ItemGroups.by(graph, fix.group_name)
    given = np.array([shares.get(label, np.nan) for label in groups.labels])
    is_new = np.isnan(given)
    if not np.nansum(given):
        return "catalogue"
    given *= groups.target[~is_new].sum() / np.nansum(given)
    return dict(zip(groups.labels, np.where(is_new, groups.target, given), strict=True))
