"""The forms of answers, for OpenAPI."""

from typing import Any, Literal, get_type_hints

from pydantic import BaseModel, create_model

from kgcausal import explain
from kgcausal.server.requests import Edit


class Problem(BaseModel):
    detail: str


class Health(BaseModel):
    status: Literal["ok"]
    version: str


class Model(BaseModel):
    model: str
    users: int
    items: int
    interactions: int
    user_groups: list[str]
    item_groups: list[str]
    responds_to: list[str]


class Item(BaseModel):
    item: str
    title: str


class User(BaseModel):
    user: str
    interactions: int


class History(User):
    history: list[Item]


class Attribute(BaseModel):
    relation: str
    value: str


class Attributes(Item):
    attributes: list[Attribute]
    modalities: list[str]


class Entry(Item):
    rank: int
    score: float


class Ranking(BaseModel):
    user: str | None
    k: int
    items: list[Entry]
    ranks: dict[str, int | None] | None = None


_FIELDS: dict[str, Any] = get_type_hints(explain.Explanation)
_FIELDS |= {"edits": list[Edit], "alternatives": list[dict[str, Any]]}
Explanation: Any = create_model(
    "Explanation", **{name: kind for name, kind in _FIELDS.items() if name != "titles"}
)


class Drawing(BaseModel):
    explanation: Explanation
    proof: str
    svg: str | None
