"""What the solver asks of a kind of explanation, for a batch of cases."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from kgcausal.base.arrays import Ints
from kgcausal.explain.catalogue import Chain
from kgcausal.explain.inquiry import Case, InquiryCases
from kgcausal.explain.policy import Policy
from kgcausal.explain.question import MAX_EDITS
from kgcausal.explain.summary import Reason
from kgcausal.graph import EdgeType, KnowledgeGraph
from kgcausal.graph.changes import NEW, NONE, OLD, TYPE
from kgcausal.whatif.evaluator import scorer_for
from kgcausal.whatif.ragged import positions
from kgcausal.whatif.scorer import Scorer

MOST_DRAWS = 1024
CHEAP = 20  # a scorer of at most this cost can afford to enumerate before it searches
Change = Sequence[int]
Trial = Callable[[Tensor, Tensor], Tensor]  # the margins of some cases' candidates
# From the margins [case, candidate] of its candidates so far, a search gives so many more.
Proposer = Callable[[Tensor, int], Tensor]
Episodes = list[tuple[Tensor, Tensor]]  # walks' log-probabilities and margins, [case, walk]


class Sets(NamedTuple):
    cleared: Tensor  # the cases of which it has every set that might flip
    owners: Tensor
    changes: Tensor


class Description(NamedTuple):
    condition: str  # the start of the sentence, such as: Without genre "War"
    summary: str
    paths: list[dict[str, Any]]
    edits: Sequence[Change]
    attributes: Sequence[int] = ()
    counterfactual: dict[str, str] | None = None


class Space(ABC):
    """Every subset of a set in the space is in the space too.

    A search gives candidates [case, candidate, change, 4], best first and then empty ones.
    """

    kind: ClassVar[str]
    edge_type: ClassVar[EdgeType]
    edits_what: ClassVar[str]  # for a model that reads none
    names_relations: ClassVar[bool] = False  # whether `allow`, `forbid` and `costs` apply
    tests_chance: ClassVar[bool] = False  # whether a flip counts only if it has a low `p_values`
    largest: ClassVar[int] = MAX_EDITS

    max_sizes: Tensor  # for each case; 0 where the space is empty
    attributes: Tensor  # if it names relations: [case, place] of those that it may change, or NONE

    def __init__(self, cases: InquiryCases) -> None:
        self.cases, self.inquiry, self.tastes = cases, cases.inquiry, cases.tastes
        self.graph, self.question = cases.inquiry.graph, cases.inquiry.question
        self.device, self.direction = cases.inquiry.model.device, 1 if cases.listed else -1
        self.max_edits = min(self.question.max_edits, self.largest)

    def take(self, some: Ints) -> Self:
        return type(self)(self.cases.take(some))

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

    @abstractmethod
    def guided(self, count: int, policy: Policy) -> Proposer:
        """The walks that the policy finds likeliest, `count` in all."""

    @abstractmethod
    def episodes(self, policy: Policy) -> Episodes:
        """Walks to train on."""

    @property
    def cost(self) -> int:
        """Of one candidate, in those of the cheapest scorer."""
        return self.scorer.cost

    @property
    def enumerated_first(self) -> int:
        """Sets up to this size are gone through before any search."""
        return self.max_edits if self.cost <= CHEAP else 0

    def worth_enumerating(self, owners: Tensor, sizes: Tensor, limit: int) -> Tensor:
        """The cases among these for which to go on towards all sets of these sizes."""
        return owners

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

    def margins_of_all(self, candidates: Tensor) -> Tensor:
        """[case, candidate]"""
        owners = positions(len(candidates), candidates).repeat_interleave(candidates.shape[1])
        return self.margins(owners, candidates.flatten(0, 1)).view(candidates.shape[:2])

    def outcomes(self, owners: Tensor, changes: Tensor) -> Tensor:
        return self.scorer.outcomes(owners, changes)

    def p_values(self, owners: Tensor, changes: Tensor) -> Tensor:
        """Of flips: how often chance does as much."""
        return torch.full_like(owners, torch.nan, dtype=torch.float64)

    def costs(self, changes: Tensor) -> Tensor:
        """Of each change."""
        if not self.names_relations:
            return (changes[..., TYPE] != NONE).double()
        return self.inquiry.costs_sent[self.inquiry.catalogue.relations[named(changes)]]

    def support(self, owners: Tensor, changes: Tensor) -> Tensor:
        """How well the history backs each change: the tie-break among equally cheap sets."""
        return torch.zeros_like(changes[..., TYPE], dtype=torch.float64)


def in_turn(candidates: Tensor) -> Proposer:
    """A search that does not listen to the answers."""
    return lambda margins, count: candidates[:, margins.shape[1] :][:, :count]


def named(changes: Tensor) -> Tensor:
    """What each change removes or adds. For a swap it is one of the two, of one relation."""
    return torch.maximum(changes[..., OLD], changes[..., NEW])


def reason_of(graph: KnowledgeGraph, witnesses: dict[int, Chain], ours: Chain) -> Reason:
    """The last attribute of a chain from the item, which these history items also lead to."""
    chains = (ours, *witnesses.values())
    ways = {tuple(graph.attributes[one][0] for one in chain[:-1]) for chain in chains}
    examples = [graph.titles[item] for item in witnesses]
    return Reason(*graph.attributes[ours[-1]], examples, ways.pop() if len(ways) == 1 else None)


def by_case(owners: Ints, values: Ints, cases: int, width: int) -> Ints:
    """A row of at least `width` for each case, with its values and then NONE. Owners are sorted."""
    places = np.arange(len(owners)) - owners.searchsorted(owners)
    rows = np.full((cases, max(int(places.max(initial=0)) + 1, width), *values.shape[1:]), NONE)
    rows[owners, places] = values
    return rows
