"""Graph in, tables out: the way back from build.py, on which every export rests."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from kgcausal.graph.edges import Layer
from kgcausal.graph.knowledge_graph import KnowledgeGraph


def attribute_rows(graph: KnowledgeGraph, layer: Layer, source: str, target: str) -> pd.DataFrame:
    edges, vocabulary = graph.edges(layer), graph.vocabulary(layer)
    return pd.DataFrame(
        {
            source: graph.sources(layer).index[edges.sources],
            "relation": vocabulary.relations.index[vocabulary.relation_of[edges.targets]],
            target: vocabulary.values.index[vocabulary.value_of[edges.targets]],
        }
    )


def tables_of(graph: KnowledgeGraph) -> dict[str, Any]:
    users, items = graph.users.index, graph.items.index
    cells = attribute_rows(graph, Layer.USER_ATTRIBUTES, "user", "value")
    wide = cells.drop_duplicates(["user", "relation"]).pivot(
        index="user", columns="relation", values="value"
    )
    tables = {
        "train": graph.train.table(graph.users, graph.items),
        "valid": graph.valid.table(graph.users, graph.items),
        "test": graph.test.copy(),
        "attributes": attribute_rows(graph, Layer.ITEM_ATTRIBUTES, "item", "value"),
        "triples": attribute_rows(graph, Layer.FACTS, "head", "tail"),
        "items": pd.DataFrame({"item": items, "title": graph.titles}),
        "users": wide.reindex(users).rename_axis(index="user", columns=None).reset_index(),
        "friends": pd.DataFrame(
            {"user": users[graph.friends.sources], "friend": users[graph.friends.targets]}
        ),
        "features": {name: _features(graph, name) for name in graph.modality_names},
    }
    return {name: table for name, table in tables.items() if len(table)}


def _features(graph: KnowledgeGraph, name: str) -> pd.DataFrame:
    holders = np.flatnonzero(graph.has_modality(name))
    return feature_table(graph.items.index[holders], graph.features[name][holders])


def feature_table(items: Any, values: np.ndarray) -> pd.DataFrame:
    """A `features` table from an array. A row of NaN is an item that lacks the modality."""
    table = pd.DataFrame(values.astype(np.float32)).add_prefix("x")
    table = pd.concat([pd.DataFrame({"item": list(items)}), table], axis=1)
    return table[~np.isnan(values).all(axis=1)]
