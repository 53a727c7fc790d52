"""The options of a request for explanations. docs/explanations.md describes each."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from kgcausal.base.options import Names, Options

Kind = Literal["taste", "history", "attribute", "modality", "swap", "auto"]
Search = Literal["auto", "policy", "greedy", "random"]
Relations = str | Sequence[str]

MAX_EDITS = 12  # showing that a set is minimal takes all of its 2^n subsets


class Question(Options):
    k: int = Field(default=10, ge=1)
    kind: Kind = "auto"
    search: Search = "auto"
    budget: int | None = Field(default=None, ge=0)
    proof_budget: int | None = Field(default=None, ge=0, le=10_000_000)
    max_edits: int = Field(default=5, ge=1, le=MAX_EDITS)
    hops: int = Field(default=1, ge=1, le=8)
    allow: Names | None = None
    forbid: Names = ()
    commonplace: bool = False
    plausible: bool = True
    costs: dict[str, Annotated[float, Field(gt=0)]] = Field(default_factory=dict)
    alternatives: int = Field(default=0, ge=0, le=100)
    seed: int = Field(default=0, ge=0)

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        """From the arguments of a call that has these among them."""
        given = ((name, arguments.get(name)) for name in cls.model_fields)
        return cls.checked({name: value for name, value in given if value is not None})
