"""Scorers: exact answers for many cases and candidate edits, without a forward pass for each."""

from kgcausal.whatif.evaluator import Evaluator

__all__ = ["Evaluator"]
