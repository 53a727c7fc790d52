"""Groups of items, and the shares of slots that they are held to, fixed before any edit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array, diags_array, hstack

from kgcausal.base.arrays import Floats, Ints, column_sizes, row_sizes
from kgcausal.base.errors import KgcausalError
from kgcausal.fairness.user_groups import MISSING, distinct
from kgcausal.graph import Edges, KnowledgeGraph
from kgcausal.metrics.exposure import exposure

POPULARITY = "popularity"
HEAD_SHARE = 0.2

Target = str | Mapping[str, float]


@dataclass(frozen=True)
class ItemGroups:
    name: str
    labels: list[str]
    membership: csr_array  # items x groups; an item with several values is split among them
    against: str
    target: Floats

    @classmethod
    def by(cls, graph: KnowledgeGraph, name: str, target: Target = "catalogue") -> ItemGroups:
        """`name` is `popularity` or a relation. `target` is `catalogue`, `merit` or the shares."""
        labels, membership = (
            _by_popularity(graph) if name == POPULARITY else _by_relation(graph, name)
        )
        groups = cls(name, labels, membership, "catalogue", membership.mean(axis=0))
        if isinstance(target, Mapping):
            return replace(groups, against="target", target=groups._given(target))
        if target == "merit":
            return replace(groups, against="merit", target=groups.shares(merits(graph)))
        if target != "catalogue":
            raise KgcausalError(
                f"a target is catalogue, merit or a share for each group, not {target!r}"
            )
        return groups

    def _given(self, target: Mapping[str, float]) -> Floats:
        for label in [*target, *self.labels]:
            if label not in target or label not in self.labels:
                cause = "lacks the group" if label in self.labels else "names an unknown group"
                raise KgcausalError(f"the target for {self.name} {cause} {label!r}")
        shares = np.array([target[label] for label in self.labels], dtype=np.float64)
        if not ((shares >= 0).all() and abs(shares.sum() - 1) < 0.011):
            raise KgcausalError(f"the target for {self.name} must be shares that sum to 1")
        return shares / shares.sum()

    def shares(self, amounts: Floats | Ints) -> Floats:
        """Each group's share of something that items have, such as interactions."""
        return amounts @ self.membership / amounts.sum()

    def slot_shares(self, lists: Ints, weights: Floats | None = None) -> Floats:
        return self.shares(exposure(lists, self.membership.shape[0], weights))


def merits(graph: KnowledgeGraph) -> Floats:
    """An item's merit is the sum of its training ratings, or without ratings their number."""
    ratings = graph.train.data.get("rating")
    usable = ratings is not None and (ratings >= 0).all() and ratings.any()
    return np.bincount(graph.train.targets, ratings if usable else None, len(graph.items)) * 1.0


def _by_popularity(graph: KnowledgeGraph) -> tuple[list[str], csr_array]:
    count = len(graph.items)
    order = np.argsort(-column_sizes(graph.train.matrix), kind="stable")
    in_tail = np.arange(count) >= max(int(HEAD_SHARE * count), 1)
    membership = Edges.build(order, in_tail.astype(np.int64), (count, 2)).matrix
    return ["head", "tail"], membership.astype(np.float64)


def _by_relation(graph: KnowledgeGraph, name: str) -> tuple[list[str], csr_array]:
    if name not in graph.attributes.relations:
        choices = ", ".join([POPULARITY, *graph.attributes.relations][:30])
        raise KgcausalError(f"unknown item group {name!r}: use one of {choices}")
    block = graph.attributes.of_relation(name)
    held = graph.item_attributes.matrix[:, block]
    held = hstack([held, csr_array((row_sizes(held) == 0)[:, None])], format="csr")
    labels = [*(graph.attributes[a][1] for a in range(block.start, block.stop)), MISSING]
    used = np.flatnonzero(column_sizes(held))
    return distinct([labels[group] for group in used]), diags_array(1 / row_sizes(held)) @ held[
        :, used
    ]
