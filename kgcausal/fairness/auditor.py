"""The way in: from a model's lists to an Audit."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from kgcausal.arrays import Floats, Ints
from kgcausal.errors import KgcausalError
from kgcausal.fairness.groups import POPULARITY, ItemGroups, UserGroups
from kgcausal.fairness.result import Audit
from kgcausal.graph.ids import as_list
from kgcausal.metrics import exposure
from kgcausal.metrics.gaps import gap_between
from kgcausal.metrics.ranking import position_weights
from kgcausal.models import Recommender
from kgcausal.models.holdout import Holdout


def audit(
    model: Recommender,
    user_groups: str | Iterable[str] = (),
    item_groups: str | Iterable[str] = (POPULARITY,),
    k: int = 10,
) -> Audit:
    """Compare quality among groups of users, and slots among groups of items."""
    graph = model.graph
    of_users = {name: UserGroups.by(graph, name) for name in as_list(user_groups)}
    of_items = {name: ItemGroups.by(graph, name) for name in as_list(item_groups)}
    everyone = graph.users.select(None)
    lists = model.lists(everyone, k).items
    slots = exposure.exposure(lists, len(graph.items))
    if not slots.any():
        raise KgcausalError("there is nothing to audit: every list is empty")
    ndcg = Holdout.test(graph).quality(everyone, lists, k)["ndcg"]
    return Audit(
        {
            "k": int(k),
            "gini": exposure.gini(slots),
            "coverage": exposure.coverage(slots),
            "users": {name: _users(groups, ndcg) for name, groups in of_users.items()},
            "items": {name: _items(groups, lists) for name, groups in of_items.items()},
        }
    )


def _users(groups: UserGroups, ndcg: Floats) -> dict[str, Any]:
    tested = ~np.isnan(ndcg)
    rows: dict[str, dict[str, Any]] = {}
    for group, label in enumerate(groups.labels):
        values = ndcg[(groups.of_user == group) & tested]
        rows[label] = {"n": int((groups.of_user == group).sum()), "tested": len(values)}
        untested = {"ndcg": None, "reason": "no user of this group has test rows"}
        rows[label] |= {"ndcg": float(values.mean())} if len(values) else untested
    present, codes = np.unique(groups.of_user[tested], return_inverse=True)
    if len(present) < 2:
        reason = "fewer than two groups have test rows"
        return {"groups": rows, "gap": {"ndcg": None, "interval": None, "reason": reason}}
    gap = gap_between(ndcg[tested], codes, np.random.default_rng(0))
    return {"groups": rows, "gap": {"ndcg": gap.size, "interval": list(gap.interval)}}


def _items(groups: ItemGroups, lists: Ints) -> dict[str, Any]:
    count = groups.membership.shape[0]
    shares = groups.shares(exposure.exposure(lists, count))
    weighted = groups.shares(exposure.exposure(lists, count, position_weights(lists.shape[1])))
    columns = zip(
        groups.labels, groups.sizes.tolist(), shares.tolist(), weighted.tolist(), strict=True
    )
    rows = {label: {"n": n, "share": share, "exposure": seen} for label, n, share, seen in columns}
    return {"groups": rows}
