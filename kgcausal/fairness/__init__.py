"""Audits of who is served well and which items are shown."""

from kgcausal.fairness.auditor import audit
from kgcausal.fairness.result import Audit

__all__ = ["Audit", "audit"]
