"""What each type of edge in a typed graph is to kgcausal."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kgcausal.base.arrays import Ints
from kgcausal.base.errors import DataError
from kgcausal.io.interop.typed import EdgeKey, TypedGraph


@dataclass(frozen=True)
class Role:
    edge_type: EdgeKey
    table: str  # train, attributes, triples, users or friends
    relation: str
    backwards: bool  # the edges point at the user or item, not away
    is_mirror: bool = False  # the reverse of another type's edges

    @property
    def near(self) -> str:
        return self.edge_type[2 if self.backwards else 0]

    @property
    def far(self) -> str:
        return self.edge_type[0 if self.backwards else 2]

    def is_undirected_fact(self, typed: TypedGraph) -> bool:
        """Between nodes of one type, PyG keeps reverse edges under the same edge type."""
        pairs = typed.edges[self.edge_type]
        within = self.table == "triples" and self.near == self.far
        return within and np.array_equal(_keys(pairs), _keys(pairs[::-1]))

    def pairs(self, typed: TypedGraph) -> Ints:
        """From near to far."""
        return typed.edges[self.edge_type][:: -1 if self.backwards else 1]


def interaction_type(typed: TypedGraph, given: Sequence[str] | None) -> EdgeKey:
    """`given` is an edge type, or its two node types."""
    if given is None:
        options = [key for key in typed.edges if key[0] == "user" != key[2]]
        options = [key for key in options if key[2] == "item"] or options
    else:
        options = [
            key for key in typed.edges if tuple(given) in (key, key[::2]) and key[0] != key[2]
        ]
    if len(options) != 1:
        known = ", ".join(map(str, typed.edges))[:400]
        raise DataError(
            f"say which edges lead from users to items: give interaction as one of {known}"
        )
    return options[0]


def roles_of(typed: TypedGraph, interaction: EdgeKey) -> list[Role]:
    """Edge types that are left out have no place in a KnowledgeGraph."""
    user, _, item = interaction
    distance = _distances(typed, user, item)
    roles: list[Role] = []

    def preference(key: EdgeKey) -> tuple[bool, bool, bool]:
        return key != interaction, key[1].startswith("rev_"), distance[key[0]] > distance[key[2]]

    for key in sorted(typed.edges, key=preference):
        mirrored = (
            role
            for role in sorted(roles, key=lambda role: key[1] != f"rev_{role.edge_type[1]}")
            if not role.is_mirror and role.edge_type[::-2] == key[::2] and key[0] != key[2]
            if np.array_equal(_keys(typed.edges[key][::-1]), _keys(typed.edges[role.edge_type]))
        )
        ends = {key[0], key[2]}
        if role := next(mirrored, None):
            roles.append(replace(role, edge_type=key, backwards=not role.backwards, is_mirror=True))
        elif key == interaction or ends == {user}:
            roles.append(Role(key, "train" if key == interaction else "friends", key[1], False))
        elif user not in ends:
            table = "attributes" if item in ends else "triples"
            roles.append(Role(key, table, key[1], distance[key[0]] > distance[key[2]]))
        elif item not in ends:
            role = Role(key, "users", key[1], key[2] == user)
            if len(np.unique(holders := role.pairs(typed)[0])) == len(holders):
                roles.append(role)
    # In PyG one relation, such as "to", often leads to several types.
    reach = defaultdict(set)
    for role in roles:
        reach[role.table, role.relation].add(role.far)
    return [
        replace(role, relation=f"{role.relation} {role.far}")
        if len(reach[role.table, role.relation]) > 1
        else role
        for role in roles
    ]


def _keys(pairs: Ints) -> Ints:
    return np.unique((pairs[0].astype(np.int64) << 32) + pairs[1])


def _distances(typed: TypedGraph, user: str, item: str) -> dict[str, float]:
    """Of each type from the items, not by way of users, who come before all."""
    distance = dict.fromkeys(typed.ids, np.inf) | {item: 0}
    for _ in typed.ids:
        for source, _, target in typed.edges:
            if user not in (source, target):
                nearest = min(distance[source], distance[target]) + 1
                distance |= {end: min(distance[end], nearest) for end in (source, target)}
    return distance | {user: -1}
