"""One user and one item, with all that edit spaces and searches need to know of them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kgcausal.arrays import Floats
from kgcausal.explain.evidence import Catalogue, Taste
from kgcausal.explain.question import Question
from kgcausal.graph import KnowledgeGraph, Layer
from kgcausal.models import Recommender
from kgcausal.whatif import Evaluator
from kgcausal.whatif.effects import Effects
from kgcausal.whatif.probe import Probe
from kgcausal.whatif.standing import Standing


class Inquiry:
    """One question put to one model; it may cover many users."""

    def __init__(self, model: Recommender, question: Question) -> None:
        self.model, self.graph, self.question = model, model.graph, question
        self.evaluator = Evaluator(model)
        self.catalogue = model.cached(Catalogue)
        self.layers = model.responds_to
        self.hops = question.hops if Layer.FACTS in self.layers else 1
        self.costs = self._costs()

    def _costs(self) -> Floats:
        """What it costs to change each attribute: infinite where that is not allowed."""
        question, attributes = self.question, self.graph.attributes
        relations = attributes.relations
        costs = np.ones(len(relations))
        for relation, cost in question.costs.items():
            costs[relations.position(relation)] = cost
        if question.allow is not None:
            costs[np.setdiff1d(np.arange(len(costs)), relations.positions(question.allow))] = np.inf
        costs[relations.positions(question.forbid)] = np.inf
        return costs[attributes.relation_of]

    def taste(self, user: int) -> Taste:
        return Taste(self.catalogue, user, self.hops)


@dataclass(frozen=True, eq=False)
class Case:
    inquiry: Inquiry
    standing: Standing
    taste: Taste
    item: int
    rank: int

    @property
    def graph(self) -> KnowledgeGraph:
        return self.inquiry.graph

    @property
    def question(self) -> Question:
        return self.inquiry.question

    @property
    def listed(self) -> bool:
        """True asks why the item is in the list; false asks why not."""
        return self.rank <= self.standing.k

    @property
    def direction(self) -> int:
        """The sign of the item's margin before any edit."""
        return 1 if self.listed else -1

    @cached_property
    def effects(self) -> Effects:
        return self.inquiry.evaluator.effects(self.standing, self.item)

    def probe(self, layer: Layer) -> Probe:
        return self.inquiry.evaluator.probe(self.standing, self.item, layer)
