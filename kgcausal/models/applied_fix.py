"""What a model remembers of a fix, so that an update can carry it over."""

from __future__ import annotations

from pydantic import Field

from kgcausal.base.options import Options

Holders = tuple[tuple[str, ...], ...]


class AppliedFix(Options):
    method: str
    group: str | tuple[str, ...]
    strength: float
    target: str | dict[str, float] | None = "catalogue"  # None: the shares that the model gives
    k: int = 10
    seed: int = 0
    min_group: int = 30
    edits: tuple[dict[str, str], ...] = ()  # what it removed from the graph
    holders: Holders = ()  # for each of those, the items or users that had it
    coefficients: dict[str, tuple[float, ...]] = Field(default_factory=dict)  # by tailored group
    unfairness: float | None = None  # what it left

    @property
    def group_name(self) -> str:
        return self.group if isinstance(self.group, str) else "*".join(self.group)

    def __str__(self) -> str:
        return f"{self.method} on {self.group_name}, at strength {self.strength:g}"
