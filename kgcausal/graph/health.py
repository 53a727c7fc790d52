"""What a graph holds."""

from typing import Any

import numpy as np

from kgcausal.arrays import column_sizes, row_sizes
from kgcausal.graph.knowledge_graph import KnowledgeGraph
from kgcausal.graph.placebo import attribute_signal


def describe(graph: KnowledgeGraph) -> dict[str, Any]:
    """Counts, attribute coverage, loading notes and the placebo test."""
    rows = {"train": len(graph.train), "valid": len(graph.valid), "test": len(graph.test)}
    relations = {}
    for relation in graph.attributes.relations:
        block = graph.item_attributes.matrix[:, graph.attributes.of_relation(relation)]
        if block.nnz:
            relations[relation] = {
                "rows": block.nnz,
                "values": int(np.count_nonzero(column_sizes(block))),
                "items": int(np.count_nonzero(row_sizes(block))),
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
        "attribute_signal": attribute_signal(graph),
        "notes": list(graph.notes),
    }
