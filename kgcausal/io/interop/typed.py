"""A graph of typed nodes and edges: the form that PyG's and networkx's graphs share."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from kgcausal.base.arrays import Floats, Ints
from kgcausal.graph import KnowledgeGraph
from kgcausal.graph.unbuild import left_out

EdgeKey = tuple[str, str, str]  # source type, relation, target type
VALUE = "value"  # the type of attribute values that came without one
_HELD_OUT = ("valid", "test", "left_out")


@dataclass
class TypedGraph:
    ids: dict[str, pd.Index]
    edges: dict[EdgeKey, Ints] = field(default_factory=dict)  # two rows of places in `ids`
    edge_columns: dict[EdgeKey, pd.DataFrame] = field(default_factory=dict)
    node_columns: dict[str, pd.DataFrame] = field(default_factory=dict)
    features: dict[str, dict[str, Floats]] = field(default_factory=dict)  # by type, then name
    # Kept apart from the edges, so that no message is ever passed along them.
    held_out: dict[str, pd.DataFrame] = field(default_factory=dict)


def typed_graph(graph: KnowledgeGraph) -> TypedGraph:
    """With the types that the graph came with, or else user, item and value."""
    types, tables = graph.origin.get("types", {}), graph.tables()
    user, interaction, item = types.get("interaction", ("user", "interacts", "item"))
    columns = tables["users"].drop(columns="user")
    log = graph.train.log
    latest = np.sort(graph.positives.rows(log.sources, log.targets, log.data))
    train = log.table(graph.users, graph.items).take(latest).reset_index(drop=True)
    friends = tables.get("friends")
    rows = [_rows(user, train["user"], interaction, item, train["item"])]
    if friends is not None:
        rows.append(
            _rows(user, friends["user"], types.get("friends", "friend"), user, friends["friend"])
        )

    def value_nodes(names: pd.Series) -> tuple[pd.Series, pd.Series]:
        nodes = types.get("values", {})
        kinds, ids = ({name: node[part] for name, node in nodes.items()} for part in (0, 1))
        return names.map(kinds).astype("str").fillna(VALUE), names.map(ids).astype("str").fillna(
            names
        )

    for name in ("attributes", "triples"):
        if name in tables:
            head, relation, tail = (column for _, column in tables[name].items())
            source = (item, head) if name == "attributes" else value_nodes(head)
            rows.append(
                _as_given(_rows(*source, relation, *value_nodes(tail)), types.get(name, {}))
            )
    for column in (name for name in types.get("users", {}) if name in columns):
        cells = columns.pop(column).dropna()
        users = tables["users"]["user"][cells.index]
        rows.append(_as_given(_rows(user, users, column, *value_nodes(cells)), types["users"]))

    edges = pd.concat(rows, ignore_index=True)
    ids = {user: graph.users.index, item: graph.items.index}
    ends = pd.concat(
        [edges[[f"{e}_type", e]].set_axis(["type", "id"], axis=1) for e in ("source", "target")]
    )
    known = pd.DataFrame(
        list(types.get("values", {}).values()), columns=["type", "id"], dtype="str"
    )
    ends = pd.concat([ends, known])
    for kind, nodes in ends[~ends["type"].isin(list(ids))].groupby("type"):
        ids[kind] = pd.Index(nodes["id"].unique()).sort_values()
    typed = TypedGraph(ids)
    for key, part in edges.groupby(["source_type", "relation", "target_type"], sort=False):
        places = ids[key[0]].get_indexer(part["source"]), ids[key[2]].get_indexer(part["target"])
        typed.edges[key] = np.stack(places)
    typed.edge_columns[user, interaction, item] = train.drop(columns=["user", "item"])
    typed.node_columns = {user: columns, item: tables["items"][["title"]]}
    typed.features[item] = {
        name: np.where(graph.has_modality(name)[:, None], values, np.nan)
        for name, values in graph.features.items()
    }
    tables["left_out"] = left_out(graph, train, tables.get("valid", train[:0]))
    typed.held_out = {name: tables[name] for name in _HELD_OUT if len(tables.get(name, ()))}
    return typed


def _rows(*parts: str | pd.Series) -> pd.DataFrame:
    names = ("source_type", "source", "relation", "target_type", "target")
    return pd.DataFrame(dict(zip(names, parts, strict=True))).astype("str")


def _as_given(rows: pd.DataFrame, relations: dict[str, list]) -> pd.DataFrame:
    """Under the names, and in the directions, that the relations came with."""
    turned = rows["relation"].isin(
        [name for name, (_, backwards) in relations.items() if backwards]
    )
    rows = rows.assign(relation=rows["relation"].replace({a: b for a, (b, _) in relations.items()}))
    swap = {
        f"{a}{part}": f"{b}{part}"
        for part in ("", "_type")
        for a, b in (("source", "target"), ("target", "source"))
    }
    return pd.concat([rows[~turned], rows[turned].rename(columns=swap)])
