"""`model.update`: grow the graph, train on the new rows, and count again. See docs/cigc.md."""

from __future__ import annotations

from dataclasses import replace
from operator import add
from typing import Any

import pandas as pd
from pydantic import Field
from torch import Tensor

from kgcausal.base.arrays import cells_of
from kgcausal.base.errors import KgcausalError
from kgcausal.base.options import Options
from kgcausal.debias.cigc.carrying import carried
from kgcausal.debias.cigc.incremental import Increment
from kgcausal.debias.cigc.synchroniser import synchronised
from kgcausal.debias.cigc.trial import Trial
from kgcausal.debias.refit import on_grown
from kgcausal.fairness.fixes.carry import refixed, unfixed
from kgcausal.graph import Edges, KnowledgeGraph
from kgcausal.graph.build import build_graph, named_tables
from kgcausal.graph.growth import grow
from kgcausal.graph.schema import SCHEMAS
from kgcausal.models import LightGCN, Recommender
from kgcausal.models.backbone.strengths import strength_weights, weighted
from kgcausal.models.settings import Settings
from kgcausal.models.state import Tensors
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
    updated = on_grown(trained, growth, model)
    updated.weights, updated.tuned = carried(trained, growth), model.tuned | {"keep": 1.0}
    if len(growth.new_rows):
        weights, chosen = _learnt(updated, growth.new_rows, options)
        updated.weights = {name: values.detach().cpu() for name, values in weights.items()}
        updated.tuned |= chosen
    if growth.has_attributes:
        updated.test_attributes()
    return refixed(updated, model)


def _learnt(
    model: LightGCN, new: Edges, options: UpdateOptions
) -> tuple[Tensors, dict[str, float]]:
    graph, tuned = model.graph, model.tuned
    trial = Trial(graph, new, model.settings.seed)
    users, shown = trial.users, new.matrix - trial.held
    is_held = cells_of(trial.held, graph.train.sources, graph.train.targets) > 0
    without_held = replace(graph, train=graph.train.select(~is_held))
    weights = dict(model.weights)
    if counts_trend := bool(options.steps and tuned.get("trend_weight")):
        weights |= model.terms(without_held).bias_weights(tuned)
    weights = {name: values.to(model.device) for name, values in weights.items()}
    network = model.network_type(without_held, model.settings, weights)
    forward, counted = network.forward(weights, network.histories(weights)), network.rows(weights)
    old = weighted(graph.train.matrix - new.matrix, weights)

    def faded(keep: float) -> Tensor:
        return forward.scores(
            users, add(*synchronised(old[users], shown[users], keep)) * counted[users]
        )

    keep = trial.best((options.keep,) if options.keep else _KEEPS, faded)
    past, present = synchronised(old, new.matrix, keep)
    strengths = strength_weights(past + present)
    if not options.steps:
        return weights | strengths, {"keep": keep}
    learns_bias = not (counts_trend or model.settings.plain)
    past, present = past * counted, present * shown * counted
    increment = Increment(
        forward, past, present, options.distillation, model.user_weights, learns_bias
    )
    settings = Settings(learning_rate=options.learning_rate, weight_decay=0)
    changes = train(
        increment.start(), increment.loss, settings, steps=options.steps, description="Updating"
    ).network
    score, shares = increment.scorer(users), (options.share,) if options.share else _SHARES
    trend = trial.best(
        shares[: None if learns_bias else 1], lambda s: score(increment.weights(changes, 0, s))
    )
    vectors = trial.best(shares, lambda share: score(increment.weights(changes, share, trend)))
    increment.count(new.matrix)
    terms = model.terms(graph)
    recounted = terms.weights(tuned) if counts_trend else terms.link_weights(tuned)
    chosen = {"keep": keep, "bias_share": trend, "vector_share": vectors}
    return increment.weights(changes, vectors, trend) | strengths | recounted, chosen
