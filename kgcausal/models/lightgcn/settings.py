"""LightGCN's settings. docs/models.md describes each."""

from typing import Any, Self

from pydantic import Field, model_validator

from kgcausal.models.settings import BatchSettings
from kgcausal.options import Names

_NOT_IN_THE_PAPER = ("user_attributes", "temperature", "link_weight")


class LightGCNSettings(BatchSettings):
    plain: bool = False
    whole_graph: bool | None = None
    steps: int | None = Field(default=None, ge=1)
    dim: int = Field(default=64, ge=1, le=4096)
    layers: int = Field(default=1, ge=1, le=8)
    hops: int = Field(default=3, ge=1, le=8)
    id_weight: float = Field(default=0.1, ge=0)
    user_attributes: Names = ()
    temperature: float | None = Field(default=None, ge=1e-3)
    link_weight: float | None = Field(default=None, ge=0)

    @model_validator(mode="before")
    @classmethod
    def _paper_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        plain = str(values.get("plain")).lower() in ("1", "true", "t", "yes", "y", "on")
        return {"layers": 3, "id_weight": 1.0} | values if plain else values

    @model_validator(mode="after")
    def _check_plain(self) -> Self:
        for name in _NOT_IN_THE_PAPER:
            if self.plain and getattr(self, name):
                raise ValueError(f"plain=True is the paper's LightGCN, which has no {name}")
        if self.whole_graph and not self.plain:
            raise ValueError("whole_graph is a way to train plain=True")
        return self

    @property
    def degree_power(self) -> float:
        """1/2 gives the paper's symmetric normalisation; 0 gives plain means of neighbours."""
        return 0.5 if self.plain else 0.0

    @property
    def users_have_inputs(self) -> bool:
        return self.plain or bool(self.user_attributes)

    @property
    def items_hear_users(self) -> bool:
        """Whether an item's final vector depends on who interacted with it."""
        return self.layers > 1 or self.users_have_inputs
