"""What an audit found."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, repr=False)
class Audit:
    """docs/audits.md defines every figure. One that is undefined is None, beside a reason."""

    figures: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        return copy.deepcopy(self.figures)

    def __repr__(self) -> str:
        from kgcausal.report.audit_text import audit_text

        return audit_text(self.figures)
