"""Read graphs and edits from files and from other libraries, and write results out."""

from kgcausal.io.loading import load

__all__ = ["load"]
