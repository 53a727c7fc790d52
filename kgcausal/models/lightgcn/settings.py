"""LightGCN's settings. docs/models.md describes each."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from kgcausal.base.options import Names
from kgcausal.graph.row_weights import RowWeight
from kgcausal.models.backbone.network import BackboneSettings
from kgcausal.models.tasks import Task

_TRUE = ("1", "true", "t", "yes", "y", "on")
_NOT_IN_THE_PAPER = (
    "user_attributes",
    "temperature",
    "link_weight",
    "recency",
    "trend_weight",
    "forget",
)


class LightGCNSettings(BackboneSettings):
    plain: bool = False
    whole_graph: bool | None = None
    layers: int = Field(default=1, ge=1, le=8)
    user_attributes: Names = ()
    temperature: float | None = Field(default=None, ge=1e-3)  # type: ignore[assignment]
    link_weight: float | None = Field(default=None, ge=0)
    task: Task | Literal["auto"] = "auto"
    recency: float | None = Field(default=None, ge=0, le=8)
    trend_weight: float | None = Field(default=None, ge=0)
    forget: bool | None = None
    repeats: bool = False
    weight: RowWeight | None = None

    @model_validator(mode="before")
    @classmethod
    def _paper_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        plain, whole = (str(values.get(n)).lower() in _TRUE for n in ("plain", "whole_graph"))
        values = {"layers": 3, "id_weight": 1.0} | values if plain else values
        # Decay would shorten the vectors, whose lengths the whole graph's cosines do not hold up.
        return values | {"weight_decay": 0.0} if whole else values

    @model_validator(mode="after")
    def _check_plain(self) -> Self:
        for name in _NOT_IN_THE_PAPER:
            if self.plain and getattr(self, name):
                raise ValueError(f"plain=True is the paper's LightGCN, which has no {name}")
        if self.whole_graph and not self.plain:
            raise ValueError("whole_graph is a way to train plain=True")
        if self.task == "missing" and self.asks_for_time:
            raise ValueError(
                "task='missing' reads no time, so it has no recency, trend_weight or forget"
            )
        return self

    @property
    def asks_for_time(self) -> bool:
        return bool(self.recency or self.trend_weight or self.forget)

    @property
    def may_read_order(self) -> bool:
        """Where messages go back to the items, order would cost each edit a plain forward pass."""
        is_quick = self.layers == 1 and not self.user_attributes
        return self.task != "missing" and (is_quick or bool(self.recency))
