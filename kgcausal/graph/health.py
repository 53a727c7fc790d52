"""What a graph holds."""

from typing import Any

import numpy as np

from kgcausal.base.arrays import column_sizes, row_of, row_sizes
from kgcausal.graph.knowledge_graph import KnowledgeGraph
from kgcausal.graph.leaks import between_splits
from kgcausal.graph.placebo import attribute_signal

SAMPLES = 3  # of the most popular items, whose attributes a reader can check by eye


def describe(graph: KnowledgeGraph) -> dict[str, Any]:
    """What was read, merged and dropped; attribute coverage; leaks; and the placebo test."""
    rows = {"train": len(graph.train), "valid": len(graph.valid), "test": len(graph.test)}
    relations, popularity = {}, column_sizes(graph.train.matrix)
    for relation in graph.attributes.relations:
        span = graph.attributes.of_relation(relation)
        block = graph.item_attributes.matrix[:, span]
        if len(holders := np.flatnonzero(row_sizes(block))):
            relations[relation] = {
                "rows": block.nnz,
                "values": int(np.count_nonzero(column_sizes(block))),
                "items": len(holders),
                "samples": [
                    {
                        "item": graph.items[i],
                        "title": graph.titles[i],
                        "value": graph.attributes[a][1],
                    }
                    for i in holders[np.argsort(-popularity[holders], kind="stable")[:SAMPLES]]
                    for a in span.start + row_of(block, i)[:1]
                ],
            }
    return {
        "users": len(graph.users),
        "items": len(graph.items),
        "interactions": sum(rows.values()),
        "splits": rows,
        "attributes": len(graph.item_attributes),
        "items_with_attributes": int(np.count_nonzero(row_sizes(graph.item_attributes.matrix))),
        "relations": relations,
        "triples": len(graph.facts),
        "friends": len(graph.friends),
        "user_columns": list(graph.user_vocabulary.relations),
        "modalities": list(graph.modality_names),
        "files": graph.origin.get("files", []),
        "links": [
            link | {"samples": _linked(graph, link["samples"])}
            for link in graph.origin.get("links", [])
        ],
        "leaks": between_splits(graph),
        "attribute_signal": attribute_signal(graph),
        "notes": list(graph.notes),
    }


def _linked(graph: KnowledgeGraph, samples: list[list[str]]) -> list[dict[str, str]]:
    return [{"item": item, "title": graph.title(item), "entity": name} for item, name in samples]
