"""What the solver asks of a kind of explanation, for a batch of cases."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from kgcausal.base.arrays import Ints
from kgcausal.explain.inquiry import Case, InquiryCases
from kgcausal.explain.policy import Policy
from kgcausal.graph import EdgeType
from kgcausal.graph.changes import NEW, NONE, OLD, TYPE
from kgcausal.whatif.evaluator import scorer_for
from kgcausal.whatif.scorer import Scorer

MOST_DRAWS = 1024
Change = Sequence[int]
Trial = Callable[[Tensor, Tensor], Tensor]  # the margins of some cases' candidates


class Sets(NamedTuple):
    cleared: Tensor  # the cases of which it has every set that might flip
    owners: Tensor
    changes: Tensor


class Description(NamedTuple):
    condition: str  # the start of the sentence, such as: Without genre "War"
    paths: list[dict[str, Any]]
    counterfactual: dict[str, str] | None = None


class Space(ABC):
    """Every subset of a set in the space is in the space too.

    A search gives candidates [case, candidate, change, 4], best first and then empty ones.
    """

    kind: ClassVar[str]
    edge_type: ClassVar[EdgeType]
    edits_what: ClassVar[str]  # for a model that reads none
    names_relations: ClassVar[bool] = False  # whether `allow`, `forbid` and `costs` apply
    can_add: ClassVar[bool] = False  # whether it answers why not

    max_sizes: Tensor  # for each case; 0 where the space is empty
    attributes: Tensor  # if it names relations: [case, place] of those that it may change, or NONE

    def __init__(self, cases: InquiryCases) -> None:
        self.cases, self.inquiry, self.tastes = cases, cases.inquiry, cases.tastes
        self.graph, self.question = cases.inquiry.graph, cases.inquiry.question
        self.device, self.direction = cases.inquiry.model.device, 1 if cases.listed else -1

    @abstractmethod
    def sets(self, owners: Tensor, size: int, limits: Tensor) -> Iterator[Sets]:
        """In parts: all minimal flipping sets of this size, for each case within its limit."""

    @abstractmethod
    def greedy(self, count: int, trial: Trial | None = None) -> Tensor:
        """By first-order effects, or with a `trial` by those of single changes that it measures."""

    @abstractmethod
    def random(self, count: int) -> Tensor: ...

    @abstractmethod
    def scope(self, case: Case) -> str:
        """Its edits in words, with every restriction on them. A proof holds for these alone."""

    @abstractmethod
    def describe(self, case: Case, changes: Sequence[Change]) -> Description: ...

    @property
    def is_walkable(self) -> bool:
        """Whether the path sampler can search it: it walks the attributes that an item has."""
        return self.names_relations and self.cases.listed

    def guided(self, count: int, policy: Policy) -> Tensor:
        """The walks that the policy finds likeliest."""
        raise NotImplementedError

    def episodes(self, policy: Policy) -> list[tuple[Tensor, Tensor]]:
        """Walks to train on: their log-probabilities [case, walk], and their candidates."""
        raise NotImplementedError

    @cached_property
    def scorer(self) -> Scorer:
        return scorer_for(self.inquiry.model, self.edge_type)(self.cases)

    @cached_property
    def least_costs(self) -> Tensor | float:
        """Of one change, in each case."""
        if not (self.names_relations and self.question.costs):
            return 1.0
        costs = self.inquiry.costs_sent[self.inquiry.catalogue.relations[self.attributes]]
        return costs.masked_fill(self.attributes == NONE, torch.inf).amin(dim=1)

    def margins(self, owners: Tensor, changes: Tensor) -> Tensor:
        """How far each candidate leaves its item on its side of the list's end. Negative flips."""
        if not len(owners):
            return self.inquiry.costs_sent[:0]
        margins = self.scorer.margins(owners, changes)
        return margins if self.cases.listed else -margins

    def costs(self, changes: Tensor) -> Tensor:
        """Of each change."""
        if not self.names_relations:
            return (changes[..., TYPE] != NONE).double()
        return self.inquiry.costs_sent[self.inquiry.catalogue.relations[named(changes)]]

    def support(self, owners: Tensor, changes: Tensor) -> Tensor:
        """How well the history backs each change: the tie-break among equally cheap sets."""
        return torch.zeros_like(changes[..., TYPE], dtype=torch.float64)


def named(changes: Tensor) -> Tensor:
    """What each change removes or adds. For a swap it is one of the two, of one relation."""
    return torch.maximum(changes[..., OLD], changes[..., NEW])


def by_case(owners: Ints, values: Ints, cases: int, width: int) -> Ints:
    """A row of at least `width` for each case, with its values and then NONE. Owners are sorted."""
    places = np.arange(len(owners)) - owners.searchsorted(owners)
    rows = np.full((cases, max(places.max(initial=0) + 1, width), *values.shape[1:]), NONE)
    rows[owners, places] = values
    return rows
