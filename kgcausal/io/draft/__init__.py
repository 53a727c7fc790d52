"""Draft a graph.toml from what a folder's files look like."""

from kgcausal.io.draft.writing import write_draft

__all__ = ["write_draft"]
