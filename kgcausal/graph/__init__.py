"""The knowledge graph, its id maps, edits and splits."""

from kgcausal.graph.edges import Edges, EdgeType
from kgcausal.graph.edits import (
    AttributeEdit,
    Edit,
    FactEdit,
    GlobalEdit,
    InteractionEdit,
    ModalityEdit,
    UserAttributeEdit,
)
from kgcausal.graph.ids import AttributeMap, IdMap
from kgcausal.graph.interactions import Interactions
from kgcausal.graph.knowledge_graph import KnowledgeGraph

__all__ = [
    "AttributeEdit",
    "AttributeMap",
    "EdgeType",
    "Edges",
    "Edit",
    "FactEdit",
    "GlobalEdit",
    "IdMap",
    "InteractionEdit",
    "Interactions",
    "KnowledgeGraph",
    "ModalityEdit",
    "UserAttributeEdit",
]
