"""Graph in, tables out: the way back from build.py, on which every export rests."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from kgcausal.base.arrays import without
from kgcausal.graph.edges import Edges, EdgeType
from kgcausal.graph.knowledge_graph import KnowledgeGraph
from kgcausal.graph.leaks import known_pairs

_LOGGED = ("train", "valid")


def attribute_rows(
    graph: KnowledgeGraph, edge_type: EdgeType, source: str, target: str
) -> pd.DataFrame:
    edges, vocabulary = graph.edges(edge_type), graph.vocabulary(edge_type)
    return pd.DataFrame(
        {
            source: graph.sources(edge_type).index[edges.sources],
            "relation": vocabulary.relations.index[vocabulary.relation_of[edges.targets]],
            target: vocabulary.values.index[vocabulary.value_of[edges.targets]],
        }
    )


def tables_of(graph: KnowledgeGraph) -> dict[str, Any]:
    users, items = graph.users.index, graph.items.index
    cells = attribute_rows(graph, EdgeType.USER_ATTRIBUTES, "user", "value")
    wide = cells.drop_duplicates(["user", "relation"]).pivot(
        index="user", columns="relation", values="value"
    )
    logs = {part: getattr(graph, part).log.table(graph.users, graph.items) for part in _LOGGED}
    parts = {
        part: _rated_high(graph, log) for part, log in (logs | {"test": graph.test_log}).items()
    }
    tables = {
        **parts,
        "left_out": left_out(graph, parts["train"], parts["valid"]),
        "attributes": attribute_rows(graph, EdgeType.ITEM_ATTRIBUTES, "item", "value"),
        "triples": attribute_rows(graph, EdgeType.FACTS, "head", "tail"),
        "items": pd.DataFrame({"item": items, "title": graph.titles}),
        "users": wide.reindex(users).rename_axis(index="user", columns=None).reset_index(),
        "friends": pd.DataFrame(
            {"user": users[graph.friends.sources], "friend": users[graph.friends.targets]}
        ),
        "features": {name: _features(graph, name) for name in graph.modality_names},
    }
    return {name: table for name, table in tables.items() if len(table)}


def _rated_high(graph: KnowledgeGraph, log: pd.DataFrame) -> pd.DataFrame:
    """Without the rows that only `min_rating` keeps from being read back as positives."""
    high = pd.Series(graph.positives.rated_high(log))
    if not high.all():
        high &= high.groupby([log["user"], log["item"]]).transform("last")
    return log[high].reset_index(drop=True)


def left_out(graph: KnowledgeGraph, *exported: pd.DataFrame) -> pd.DataFrame:
    """The pairs that lists leave out, and that none of these tables has."""
    rest = graph.seen.matrix
    for rows in exported:
        rest = without(rest, known_pairs(rows[["user", "item"]], graph.users, graph.items).matrix)
    return Edges.bare(rest).table(graph.users, graph.items)


def _features(graph: KnowledgeGraph, name: str) -> pd.DataFrame:
    holders = np.flatnonzero(graph.has_modality(name))
    return feature_table(graph.items.index[holders], graph.features[name][holders])


def feature_table(items: Any, values: np.ndarray) -> pd.DataFrame:
    """A `features` table from an array. A row of NaN is an item that lacks the modality."""
    table = pd.DataFrame(values.astype(np.float32)).add_prefix("x")
    table = pd.concat([pd.DataFrame({"item": list(items)}), table], axis=1)
    return table[~np.isnan(values).all(axis=1)]
