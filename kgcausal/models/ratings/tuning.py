"""Settle a factorisation's ridges on validation rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from kgcausal.graph import KnowledgeGraph
from kgcausal.models.parameters import Parameters
from kgcausal.models.ratings.problem import Problem, Ridges
from kgcausal.models.trainer import Trained
from kgcausal.models.validation import tuning_graph
from kgcausal.models.walk import walk

_FOLDS, _FEW_ROWS = 5, 10_000


def folds(graph: KnowledgeGraph, seed: int) -> list[KnowledgeGraph]:
    """The graphs to tune on. A tenth of a few rows is too noisy, so those are cross-validated."""
    if (tuning := tuning_graph(graph, seed)) is None:
        return []
    if tuning is graph or len(graph.train) > _FEW_ROWS:
        return [tuning]
    parts, rows = np.random.default_rng(seed).permutation(len(graph.train)) % _FOLDS, graph.train
    return [
        replace(graph, train=rows.select(parts != n), valid=rows.select(parts == n))
        for n in range(_FOLDS)
    ]


def tuned(problems: Sequence[Problem]) -> tuple[Ridges, list[Trained[Parameters]]]:
    """The biases' ridges need no training, unless attributes take over part of the biases."""

    def linear_error(ridges: Ridges, problem: Problem) -> float:
        fit, valid = problem.linear(ridges), problem.valid
        biases = fit["user_bias"][valid.users] + fit["item_bias"][valid.items]
        return valid.error(fit["mean"] + biases + valid.covariates @ fit["effects"])

    @cache
    def fitted(ridges: Ridges) -> list[Trained[Parameters]]:
        return [problem.fit(ridges) for problem in problems]

    def error(ridges: Ridges, trains: bool, name: str, value: float) -> float:
        ridges = replace(ridges, **{name: value})
        if not trains:
            return sum(linear_error(ridges, problem) for problem in problems)
        pairs = zip(problems, fitted(ridges), strict=True)
        return sum(problem.valid.error(problem.predicted(fit.network)) for problem, fit in pairs)

    given, sides = problems[0].settings.ridge, problems[0].sides.held
    ridges = Ridges(vectors=given or Ridges.vectors)
    walks = [("item", 2.0, False), ("user", 2.0, False)]
    if not given:
        walks.append(("vectors", 1.5, True))
        walks += [(name, 2.5, True) for name in ("attributes", *sides) if sides]
    for name, step, trains in walks:
        best = walk(partial(error, ridges, trains, name), getattr(ridges, name), step)
        ridges = replace(ridges, **{name: best})
    return ridges, fitted(ridges)
