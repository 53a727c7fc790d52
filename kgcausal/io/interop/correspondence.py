"""A typed graph as a KnowledgeGraph, and the way back for edits."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from kgcausal.base.arrays import Bools, Ints
from kgcausal.base.errors import DataError
from kgcausal.graph import EdgeType, KnowledgeGraph
from kgcausal.graph.ids import among
from kgcausal.graph.unbuild import feature_table
from kgcausal.io.interop.roles import Role, interaction_type, roles_of
from kgcausal.io.interop.typed import EdgeKey, TypedGraph

_EDGE_TYPES = {
    "train": EdgeType.INTERACTIONS,
    "attributes": EdgeType.ITEM_ATTRIBUTES,
    "triples": EdgeType.FACTS,
    "users": EdgeType.USER_ATTRIBUTES,
}


class Correspondence:
    def __init__(self, typed: TypedGraph, interaction: Sequence[str] | None, **more: Any) -> None:
        """`more` is for `from_tables`: further tables, or min_rating."""
        for kind, ids in typed.ids.items():
            if not ids.is_unique:
                raise DataError(f"two {kind} nodes have the id {ids[ids.duplicated()][0]!r}")
        for key, pairs in typed.edges.items():
            sizes = np.array([[len(typed.ids[key[0]])], [len(typed.ids[key[2]])]])
            if ((pairs < 0) | (pairs >= sizes)).any():
                raise DataError(f"the edges {key} name a node that is not there")
        self.typed, self.interaction = typed, interaction_type(typed, interaction)
        self.user, _, self.item = self.interaction
        self.roles = roles_of(typed, self.interaction)
        self._undirected = {role for role in self.roles if role.is_undirected_fact(typed)}
        self._values = self._value_names()
        graph = KnowledgeGraph.from_tables(**self._tables() | more)
        unread = typed.edges.keys() - {role.edge_type for role in self.roles}
        notes = [
            f"edges {key}: not read, as they are neither interactions nor attributes"
            for key in sorted(unread)
        ]
        self.graph = replace(
            graph, notes=(*graph.notes, *notes), origin={**graph.origin, "types": self._types()}
        )

    def _value_names(self) -> dict[str, pd.Index]:
        """A node's id, with its type where another type has that id too or it is a bare number."""
        kinds = {role.far for role in self.roles if role.table not in ("train", "friends")}
        kinds |= {role.near for role in self.roles if role.table == "triples"}
        ids = {kind: self.typed.ids[kind] for kind in kinds}
        everything = pd.Index([], dtype="str").append(list(ids.values()))
        shared = everything[everything.duplicated()]
        return {
            kind: own.where(~own.isin(shared) & ~_counts_up(own), kind + " " + own)
            for kind, own in ids.items()
        }

    def _names(self, role: Role) -> tuple[pd.Index, pd.Index]:
        ids, values = self.typed.ids, self._values
        near = (values if role.table == "triples" else ids)[role.near]
        return near, (ids if role.table in ("train", "friends") else values)[role.far]

    def _rows(self, table: str, *columns: str) -> Iterator[pd.DataFrame]:
        for role in self.roles:
            if role.table == table and not role.is_mirror:
                (near, far), pairs = self._names(role), role.pairs(self.typed)
                ends = dict(zip(columns, (near[pairs[0]], far[pairs[1]]), strict=True))
                yield pd.DataFrame({**ends, "relation": role.relation})

    def _tables(self) -> dict[str, Any]:
        typed, none = self.typed, pd.DataFrame()
        train = next(self._rows("train", "user", "item")).drop(columns="relation")
        users = typed.node_columns.get(self.user, none).reindex(range(len(typed.ids[self.user])))
        users = users.assign(user=typed.ids[self.user])
        for rows in self._rows("users", "user", "value"):
            for relation in rows["relation"][:1]:
                users[relation] = users["user"].map(rows.set_index("user")["value"])
        items = typed.node_columns.get(self.item, none).filter(["title"])
        items = items.reindex(range(len(typed.ids[self.item]))).assign(item=typed.ids[self.item])
        tables = {
            "train": train.join(typed.edge_columns.get(self.interaction, none)),
            "users": users,
            "items": items,
            "features": {
                name: feature_table(typed.ids[self.item], values)
                for name, values in typed.features.get(self.item, {}).items()
            },
            **typed.held_out,
        }
        shapes = {
            "attributes": ("item", "value"),
            "triples": ("head", "tail"),
            "friends": ("user", "friend"),
        }
        for name, columns in shapes.items():
            if blocks := list(self._rows(name, *columns)):
                tables[name] = pd.concat(blocks, ignore_index=True)
        if self._undirected and "attributes" in tables:
            tables["triples"] = self._outward(tables["triples"], tables["attributes"]["value"])
        return tables

    def _outward(self, facts: pd.DataFrame, reached: pd.Series) -> pd.DataFrame:
        """Of a fact that goes both ways, the way that leads away from the items."""
        undirected = facts["relation"].isin([role.relation for role in self._undirected])
        inward = pd.Series(False, facts.index)
        while True:
            from_reached, to_reached = among(facts["head"], reached), among(facts["tail"], reached)
            inward |= undirected & to_reached & ~from_reached
            if not len(further := facts["tail"][from_reached & ~to_reached]):
                return facts[~inward]
            reached = pd.concat([reached, further])

    def _types(self) -> dict[str, Any]:
        types: dict[str, Any] = {"interaction": list(self.interaction), "values": {}}
        for kind, names in sorted(self._values.items()):
            nodes = zip(names, self.typed.ids[kind], strict=True)
            types["values"] |= {name: [kind, given] for name, given in nodes}
        for role in (role for role in self.roles if not role.is_mirror):
            if role.table == "friends":
                types["friends"] = role.relation
            elif role.table != "train":
                types.setdefault(role.table, {})[role.relation] = [
                    role.edge_type[1],
                    role.backwards,
                ]
        return types

    def differences(self, edited: KnowledgeGraph) -> dict[EdgeKey, tuple[Bools, Ints]]:
        """For each type of edge that edits have touched: which edges stay, and those added."""
        found = {}
        for table, edge_type in _EDGE_TYPES.items():
            before, after = self.graph.edges(edge_type), edited.edges(edge_type)
            if before is after:
                continue
            change = (after.matrix - before.matrix).tocoo()
            for role in (role for role in self.roles if role.table == table):
                pairs = self._their_pairs(role, edge_type, change.row, change.col)
                signs = change.data
                if role in self._undirected:
                    pairs, signs = np.hstack([pairs, pairs[::-1]]), np.tile(signs, 2)
                known = (pairs >= 0).all(axis=0)
                if known.any():
                    pairs = pairs[:: -1 if role.backwards else 1]
                    gone = pairs[:, known & (signs < 0)]
                    own = self.typed.edges[role.edge_type]
                    stay = ~np.isin((own[0] << 32) + own[1], (gone[0] << 32) + gone[1])
                    found[role.edge_type] = stay, pairs[:, known & (signs > 0)]
        return found

    def _their_pairs(self, role: Role, edge_type: EdgeType, sources: Ints, targets: Ints) -> Ints:
        """Our edges in their positions, with -1 for those that are not of this role."""
        graph, (near, far) = self.graph, self._names(role)
        starts = near.get_indexer(graph.sources(edge_type).index[sources])
        if edge_type is EdgeType.INTERACTIONS:
            return np.stack([starts, far.get_indexer(graph.items.index[targets])])
        vocabulary = graph.vocabulary(edge_type)
        ends = far.get_indexer(vocabulary.values.index[vocabulary.value_of[targets]])
        fits = vocabulary.relations.index[vocabulary.relation_of[targets]] == role.relation
        return np.stack([starts, np.where(fits, ends, -1)])


def _counts_up(ids: pd.Index) -> np.bool_:
    return np.bool_(among(pd.Series(range(len(ids))).astype("str"), ids).all())
