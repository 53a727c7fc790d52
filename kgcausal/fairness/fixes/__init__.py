"""Remedies, each tried at several strengths and shown as fairness against accuracy."""

from kgcausal.fairness.fixes.trade_off import Fix, fix

__all__ = ["Fix", "fix"]
