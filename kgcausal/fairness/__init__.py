"""Audits that find a gap, name its causes, and offer a fix."""

from kgcausal.fairness.auditor import audit
from kgcausal.fairness.fixes import Fix, fix
from kgcausal.fairness.result import Audit

__all__ = ["Audit", "Fix", "audit", "fix"]
