"""The options of a request for explanations. docs/explanations.md describes each."""

from typing import Annotated, Literal

from pydantic import Field

from kgcausal.options import Names, Options

Kind = Literal["attribute", "modality", "history", "swap", "auto"]
Search = Literal["auto", "policy", "greedy", "random"]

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
    costs: dict[str, Annotated[float, Field(gt=0)]] = Field(default_factory=dict)
    alternatives: int = Field(default=0, ge=0, le=100)
    seed: int = Field(default=0, ge=0)
