"""Who and what is compared. Groups are fixed from the graph as it is, before any edit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, diags_array, hstack

from kgcausal.arrays import Floats, Ints, column_sizes, row_sizes
from kgcausal.errors import KgcausalError
from kgcausal.graph import Edges, KnowledgeGraph

MISSING = "(missing)"
POPULARITY = "popularity"
HEAD_SHARE = 0.2
MAX_USER_GROUPS = 200


@dataclass(frozen=True)
class UserGroups:
    labels: list[str]
    of_user: Ints

    @classmethod
    def by(cls, graph: KnowledgeGraph, column: str) -> UserGroups:
        block = graph.user_vocabulary.of_relation(column)
        cells = graph.user_attributes.matrix[:, block].tocoo()
        labels = [graph.user_vocabulary[a][1] for a in range(block.start, block.stop)]
        if len(labels) > MAX_USER_GROUPS:
            raise KgcausalError(
                f"user column {column!r} has {len(labels):,} values, and an audit compares "
                f"at most {MAX_USER_GROUPS} groups"
            )
        codes = np.full(len(graph.users), len(labels))
        codes[cells.row] = cells.col
        used, of_user = np.unique(codes, return_inverse=True)
        return cls([[*labels, MISSING][code] for code in used], of_user)


@dataclass(frozen=True)
class ItemGroups:
    labels: list[str]
    membership: csr_array  # items x groups; an item with several values is split among them

    @classmethod
    def by(cls, graph: KnowledgeGraph, name: str) -> ItemGroups:
        count = len(graph.items)
        if name == POPULARITY:
            order = np.argsort(-column_sizes(graph.train.matrix), kind="stable")
            in_tail = np.arange(count) >= max(int(HEAD_SHARE * count), 1)
            return cls(["head", "tail"], Edges.build(order, in_tail.astype(int), (count, 2)).matrix)
        if name not in graph.attributes.relations:
            choices = ", ".join([POPULARITY, *graph.attributes.relations][:30])
            raise KgcausalError(f"unknown item group {name!r}: use one of {choices}")
        block = graph.attributes.of_relation(name)
        held = graph.item_attributes.matrix[:, block]
        held = hstack([held, csr_array((row_sizes(held) == 0)[:, None])], format="csr")
        labels = [*(graph.attributes[a][1] for a in range(block.start, block.stop)), MISSING]
        used = np.flatnonzero(column_sizes(held))
        return cls([labels[g] for g in used], diags_array(1 / row_sizes(held)) @ held[:, used])

    @property
    def sizes(self) -> Ints:
        return column_sizes(self.membership)

    def shares(self, amounts: Floats) -> Floats:
        """Each group's share of something that items have, such as slots."""
        return amounts @ self.membership / amounts.sum()
