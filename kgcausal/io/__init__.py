"""Read graphs and edits from files, and write results to them."""

from kgcausal.io.folder import load

__all__ = ["load"]
