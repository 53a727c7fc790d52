"""One question put to one model, and the cases that it is asked of."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from torch import Tensor

from kgcausal.base.arrays import Bools, Ints
from kgcausal.explain.catalogue import Catalogue
from kgcausal.explain.draws import mixed, uniform
from kgcausal.explain.question import Question
from kgcausal.explain.summary import PLAIN, Wording
from kgcausal.explain.tastes import Tastes
from kgcausal.graph import EdgeType
from kgcausal.models import Recommender
from kgcausal.models.ranking import EMPTY
from kgcausal.whatif.cases import BaseRanking, Cases
from kgcausal.whatif.effects import Effects
from kgcausal.whatif.evaluator import effects_for
from kgcausal.whatif.ragged import sent


class Inquiry:
    def __init__(self, model: Recommender, question: Question, wording: Wording = PLAIN) -> None:
        self.model, self.graph, self.question = model, model.graph, question
        self.catalogue, self.wording = model.cached(Catalogue), wording
        self.hops = question.hops if EdgeType.FACTS in model.responds_to else 1
        relations = self.graph.attributes.relations
        # What it costs to change an attribute of each relation; last, to change nothing.
        usual = 1.0 if question.allow is None else np.inf
        self.costs = np.append(np.full(len(relations), usual), 0)
        self.costs[relations.positions(question.allow or ())] = 1
        for relation, cost in question.costs.items():
            self.costs[relations.position(relation)] *= cost
        self.costs[relations.positions(question.forbid)] = np.inf
        self.costs_sent = sent(self.costs, model.device)

    def cases(self, ranking: BaseRanking, table: Ints) -> InquiryCases:
        tastes = Tastes(self.catalogue, ranking.users, self.question.hops)
        return InquiryCases(ranking, table, self, tastes, self.question.seed)

    def lists_of(self, users: Ints) -> InquiryCases:
        """Every item in these users' lists."""
        ranking = BaseRanking(self.model, users, self.question.k)
        rows, places = np.nonzero(ranking.leaders[:, : self.question.k] != EMPTY)
        return self.cases(ranking, np.stack([rows, ranking.leaders[rows, places], places + 1]))


class Case(NamedTuple):
    """One of them, on the host, to be put into words."""

    place: int  # among the cases
    row: int  # in the ranking and the tastes
    item: int
    rank: int


@dataclass(frozen=True, eq=False)
class InquiryCases(Cases):
    inquiry: Inquiry
    tastes: Tastes
    seed: int

    @cached_property
    def each(self) -> list[Case]:
        return [Case(place, *column) for place, column in enumerate(self.table.T.tolist())]

    @cached_property
    def effects(self) -> Effects:
        # Not `self`: in a cycle, their tensors would wait for the garbage collector.
        return effects_for(Cases(self.ranking, self.table))

    def may_name(self, rows: Ints | int, attributes: Ints) -> Bools:
        """Whether the question lets an answer for these rows of the ranking name these."""
        inquiry = self.inquiry
        allowed = inquiry.costs[inquiry.graph.attributes.relation_of[attributes]] < np.inf
        if inquiry.question.commonplace:
            return allowed
        return allowed & ~self.tastes.is_commonplace(rows, attributes)

    def noise(self, stream: int, rows: int, columns: int) -> Tensor:
        """Uniform draws [case, row, column], which only the seed, the user and the item decide."""
        seeds = mixed(mixed(mixed(self.users + self.seed % 2**62) + self.items) + stream)
        return uniform(seeds, rows, columns)
