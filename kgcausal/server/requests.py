"""What a request may ask, and the limits on it."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from kgcausal.explain.question import Kind, Search
from kgcausal.fairness.user_groups import MIN_GROUP
from kgcausal.graph.edits import Op
from kgcausal.graph.ids import as_id

MAX_BODY = 256 * 1024
MAX_K, MAX_EDITS, MAX_HISTORY = 100, 2500, 5000


def _number_as_id(value: Any) -> Any:
    return as_id(value) if type(value) in (int, float) else value


Name = Annotated[str, Field(min_length=1, max_length=2048), BeforeValidator(_number_as_id)]
Names = Annotated[list[Name], Field(max_length=100)]
K = Annotated[int, Field(ge=1, le=MAX_K)]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Edit(Request):
    """One change to the graph, in any form that the library's what_if takes."""

    op: Op
    user: Name | None = None
    item: Name | None = None
    head: Name | None = None
    relation: Name | None = None
    value: Name | None = None
    new_value: Name | None = None
    timestamp: Name | None = None
    modality: Name | None = None
    side: Literal["item", "user", "history"] | None = None


Edits = Annotated[list[Edit], Field(max_length=MAX_EDITS)]


class Lookup(Request):
    q: str = Field(default="", max_length=200)
    limit: int = Field(default=20, ge=1, le=200)


class OfUser(Request):
    user: Name
    limit: int = Field(default=MAX_HISTORY, ge=1, le=MAX_HISTORY)


class OfItem(Request):
    item: Name


Items = Annotated[list[Name], Field(max_length=MAX_HISTORY)]


class Narrowed(Request):
    only: Items | None = Field(None, description="The items to list: ids, or RELATION=VALUE.")
    exclude: Items | None = Field(None, description="The items never to list.")


class Filtered(Narrowed):
    repeats: bool | None = Field(None, description="Whether to list what the user has had.")


FILTER = frozenset(Filtered.model_fields)


class Similar(Narrowed):
    item: Name
    k: K = 10


class Reach(Filtered):
    item: Name
    k: K = 10
    most: int = Field(default=3, ge=1, le=10)


class Mute(Filtered):
    user: Name
    item: Name
    k: K = 10
    kind: Literal["auto", "history", "taste", "attribute", "items"] = "auto"


class Recommend(Filtered):
    """Give either a user or a history."""

    user: Name | None = None
    history: Annotated[list[Name], Field(max_length=MAX_HISTORY)] | None = None
    k: K = 10
    format: Literal["json", "csv"] = "json"

    @model_validator(mode="after")
    def _one_of_them(self) -> Self:
        if (self.user is None) == (self.history is None):
            raise ValueError("give either user or history")
        return self


class WhatIf(Recommend):
    """The answer also has the new ranks of a user's items in `track`."""

    edits: Edits
    track: Names = Field(default_factory=list)


class Explain(Filtered):
    user: Name
    item: Name
    k: K = 10
    kind: Kind = "auto"
    search: Search = "auto"
    budget: int | None = Field(default=None, ge=0, le=10_000)
    proof_budget: int | None = Field(default=None, ge=0, le=200_000)
    max_edits: int = Field(default=5, ge=1, le=8)
    hops: int = Field(default=1, ge=1, le=3)
    alternatives: int = Field(default=0, ge=0, le=10)
    allow: Names | None = None
    forbid: Names = Field(default_factory=list)
    commonplace: bool = False
    plausible: bool = True
    seed: int = Field(default=0, ge=0, lt=2**32)


class ExplainEdited(Explain):
    """The question is put to the graph as it is after `edits`."""

    costs: dict[str, Annotated[float, Field(gt=0, le=1e6)]] = Field(
        default_factory=dict, max_length=100
    )
    edits: Edits = Field(default_factory=list)


class Report(Filtered):
    user_group: list[Name] = Field(default_factory=list, max_length=4)
    k: K = 10
    min_group: int = Field(default=MIN_GROUP, ge=1, le=10**9)
    format: Literal["json", "html"] = "json"


class Audit(Report):
    item_group: list[Name] = Field(default=["popularity"], max_length=4)
    causes: bool = True
