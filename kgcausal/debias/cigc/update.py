"""`model.update`: grow the graph, fade old rows, and train on the new ones. See docs/cigc.md."""

from __future__ import annotations

from operator import add
from typing import Any

import numpy as np
import pandas as pd
import torch
from pydantic import Field
from torch import Tensor

from kgcausal.base.arrays import Floats
from kgcausal.base.errors import KgcausalError
from kgcausal.base.options import Options
from kgcausal.debias.cigc.carrying import carried
from kgcausal.debias.cigc.incremental import Increment
from kgcausal.debias.cigc.synchroniser import synchronised
from kgcausal.debias.cigc.trial import Trial
from kgcausal.explain.explainer import SAMPLER
from kgcausal.fairness.fixes.carry import filled_weights, refixed, unfixed
from kgcausal.graph import Edges, KnowledgeGraph
from kgcausal.graph.build import build_graph, named_tables
from kgcausal.graph.growth import grow
from kgcausal.graph.schema import SCHEMAS
from kgcausal.models import LightGCN, Recommender
from kgcausal.models.backbone.forward import Forward
from kgcausal.models.backbone.strengths import strength_weights, weighted
from kgcausal.models.recommender import TRAINING, Tensors
from kgcausal.models.settings import Settings
from kgcausal.models.trainer import train

_KEEPS = (1.0, 0.4, 0.12, 0.04)
_SHARES = (0.0, 0.5, 1.0, 2.0)  # of the changes that training proposes
_TABLES = [name for name in SCHEMAS if name not in ("interactions", "train")]


class UpdateOptions(Options):
    keep: float | None = Field(default=None, gt=0, le=1)
    share: float | None = Field(default=None, gt=0)
    distillation: float = Field(ge=0, le=1)
    steps: int = Field(ge=0)
    learning_rate: float = Field(gt=0)


def update[Model: Recommender](
    model: Model, new_rows: pd.DataFrame | KnowledgeGraph | None, **given: Any
) -> Model:
    if not isinstance(model, LightGCN):
        raise KgcausalError(f"only a LightGCN can be updated, not {model!r}: fit it again")
    tables = {name: given.pop(name) for name in _TABLES if name in given}
    options = UpdateOptions.checked(given)
    if not isinstance(new_rows, KnowledgeGraph):
        if not (named := named_tables({"interactions": new_rows, **tables})):
            raise KgcausalError("update takes new rows, or tables such as attributes=...")
        new_rows = build_graph(named, None, addition=True)
    elif tables:
        raise KgcausalError(f"with a graph of new rows, put {', '.join(tables)} in that graph")
    trained = unfixed(model)
    growth = grow(trained.graph, new_rows)
    graph, updated = growth.graph, trained.with_graph(growth.graph)
    updated.weights, chosen = carried(trained, growth), {"keep": 1.0}
    user_weights: Floats = np.ones(len(graph.users))
    if TRAINING in model.parts:
        user_weights[:] = np.nan
        user_weights[growth.old.users] = model.parts[TRAINING]["user_weights"].numpy()
        user_weights = filled_weights(user_weights, graph, model)
        updated.parts[TRAINING] = {"user_weights": torch.from_numpy(user_weights)}
    if len(growth.new_rows):
        weights = {name: values.to(model.device) for name, values in updated.weights.items()}
        network = model.network_type(graph, model.settings, weights)
        forward = network.forward(weights, network.histories(weights))
        weights, chosen = _learnt(forward, growth.new_rows, user_weights, options)
        updated.weights = {name: values.detach().cpu() for name, values in weights.items()}
    updated.tuned = model.tuned | chosen
    if growth.has_attributes:
        updated.test_attributes()
    if len(graph.attributes.relations) != len(model.graph.attributes.relations):
        updated.parts.pop(SAMPLER, None)
    return refixed(updated, model)


def _learnt(
    forward: Forward, new: Edges, user_weights: Floats, options: UpdateOptions
) -> tuple[Tensors, dict[str, float]]:
    graph = forward.network.graph
    trial = Trial(graph, new, forward.network.settings.seed)
    old = weighted(graph.train.matrix - new.matrix, forward.weights)
    shown = new.matrix - trial.held
    users = trial.users

    def faded(keep: float) -> Tensor:
        return forward.scores(users, add(*synchronised(old[users], shown[users], keep)))

    keep = trial.best((options.keep,) if options.keep else _KEEPS, faded)
    past, present = synchronised(old, new.matrix, keep)
    strengths = strength_weights(past + present)
    if not options.steps:
        return dict(forward.weights) | strengths, {"keep": keep}
    increment = Increment(forward, past, present * shown, options.distillation, user_weights)
    settings = Settings(learning_rate=options.learning_rate, weight_decay=0)
    changes = train(
        increment.start(), increment.loss, settings, steps=options.steps, description="Updating"
    ).network
    score, shares = increment.scorer(users), (options.share,) if options.share else _SHARES
    trend = trial.best(shares, lambda share: score(increment.weights(changes, 0, share)))
    vectors = trial.best(shares, lambda share: score(increment.weights(changes, share, trend)))
    increment.count(new.matrix)
    chosen = {"keep": keep, "trend_share": trend, "vector_share": vectors}
    return increment.weights(changes, vectors, trend) | strengths, chosen
