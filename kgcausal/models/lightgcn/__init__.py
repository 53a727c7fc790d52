"""LightGCN over the knowledge graph."""
