"""`model.update`: grow the graph, fade old rows, and train on the new ones. See docs/cigc.md."""

from __future__ import annotations

from operator import add
from typing import Any, TypeVar

import pandas as pd
from pydantic import Field
from torch import Tensor

from kgcausal.debias.cigc.carrying import carried
from kgcausal.debias.cigc.incremental import Increment
from kgcausal.debias.cigc.synchroniser import synchronised
from kgcausal.debias.cigc.trial import Trial
from kgcausal.errors import KgcausalError
from kgcausal.explain.explainer import SAMPLER
from kgcausal.graph import Edges, KnowledgeGraph
from kgcausal.graph.growth import grow
from kgcausal.models import LightGCN, Recommender
from kgcausal.models.lightgcn.forward import Forward
from kgcausal.models.lightgcn.strengths import strength_weights
from kgcausal.models.recommender import Tensors
from kgcausal.models.settings import Settings
from kgcausal.models.trainer import train
from kgcausal.options import Options

Model = TypeVar("Model", bound=Recommender)

_KEEPS = (1.0, 0.4, 0.12, 0.04)
_SHARES = (0.0, 0.5, 1.0, 2.0)  # of the changes that training proposes
_TABLES = ("valid", "test", "attributes", "triples", "items", "users", "friends", "features")


class UpdateOptions(Options):
    keep: float | None = Field(default=None, gt=0, le=1)
    share: float | None = Field(default=None, gt=0)
    distillation: float = Field(default=0.5, ge=0, le=1)
    steps: int = Field(default=8, ge=0)
    learning_rate: float = Field(default=0.03, gt=0)


def update(model: Model, new_rows: pd.DataFrame | KnowledgeGraph, **given: Any) -> Model:
    if not isinstance(model, LightGCN):
        raise KgcausalError(f"only a LightGCN can be updated, not {model!r}: fit it again")
    tables = {name: given.pop(name) for name in _TABLES if name in given}
    options = UpdateOptions.checked(given)
    if not isinstance(new_rows, KnowledgeGraph):
        new_rows = KnowledgeGraph.from_tables(new_rows, **tables)
    elif tables:
        raise KgcausalError(f"with a graph of new rows, put {', '.join(tables)} in that graph")
    growth = grow(model.graph, new_rows)
    graph, updated = growth.graph, model.with_graph(growth.graph)
    updated.weights, chosen = carried(model, growth), {"keep": 1.0}
    if len(growth.new_rows):
        weights = {name: values.to(model.device) for name, values in updated.weights.items()}
        weights, chosen = _learnt(Forward(graph, model.settings, weights), growth.new_rows, options)
        updated.weights = {name: values.detach().cpu() for name, values in weights.items()}
    updated.tuned = model.tuned | chosen
    if len(graph.item_attributes) != len(model.graph.item_attributes):
        updated.test_attributes()
    if len(graph.attributes.relations) != len(model.graph.attributes.relations):
        updated.parts.pop(SAMPLER, None)
    return updated


def _learnt(
    forward: Forward, new: Edges, options: UpdateOptions
) -> tuple[Tensors, dict[str, float]]:
    trial = Trial(forward.graph, new, forward.settings.seed)
    old, shown = (
        forward.strengths.weigh(forward.graph.train.matrix - new.matrix),
        new.matrix - trial.held,
    )
    users = trial.users

    def faded(keep: float) -> Tensor:
        return forward.score_histories(add(*synchronised(old[users], shown[users], keep)), users)

    keep = trial.best((options.keep,) if options.keep else _KEEPS, faded)
    past, present = synchronised(old, new.matrix, keep)
    strengths = strength_weights(past + present)
    if not options.steps:
        return dict(forward.weights) | strengths, {"keep": keep}
    increment = Increment(forward, past, present * shown, options.distillation)
    settings = Settings(learning_rate=options.learning_rate, weight_decay=0)
    changes = train(
        increment.start(), increment.loss, settings, steps=options.steps, description="Updating"
    ).network
    score, shares = increment.scorer(forward, users), (options.share,) if options.share else _SHARES
    trend = trial.best(shares, lambda share: score(increment.weights(changes, 0, share)))
    vectors = trial.best(shares, lambda share: score(increment.weights(changes, share, trend)))
    increment.count(new.matrix)
    chosen = {"keep": keep, "trend_share": trend, "vector_share": vectors}
    return increment.weights(changes, vectors, trend) | strengths, chosen
