"""Item attributes as inputs to a network, on LightGCN's vocabulary and pooling."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from kgcausal.arrays import column_sizes
from kgcausal.graph import KnowledgeGraph, Layer
from kgcausal.models.lightgcn.inputs import Inputs, Vocabulary
from kgcausal.models.lightgcn.settings import LightGCNSettings
from kgcausal.models.network import Network, Weights
from kgcausal.models.parameters import Draws

LAYERS = frozenset({Layer.INTERACTIONS, Layer.ITEM_ATTRIBUTES, Layer.FACTS})
_READING = LightGCNSettings()


def attribute_weights(
    graph: KnowledgeGraph, dim: int, draw: Draws, reads: bool = True
) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The learned and the fixed weights that an AttributeNetwork starts from."""
    vocabulary = Vocabulary.of(graph, _READING if reads else LightGCNSettings(plain=True))
    learned = {
        "item_ids": draw(len(graph.items), dim),
        "attributes": draw(len(vocabulary.attributes), dim),
        "popularity": torch.tensor(0.3),
    }
    fixed = {
        "read_attributes": vocabulary.attributes,
        "read_user_attributes": vocabulary.user_attributes,
        "scales": vocabulary.scales[:, None],
        "log_counts": np.log1p(column_sizes(graph.train.matrix)),
    }
    return learned, fixed


class AttributeNetwork(Network):
    def __init__(self, graph: KnowledgeGraph, settings: Any, weights: Weights) -> None:
        super().__init__(graph, settings, weights)
        self.inputs = Inputs(graph, _READING, weights)
        self.relation_of = graph.attributes.relation_of[self.inputs.read]
