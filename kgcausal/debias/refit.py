"""`model.refit`, and what it shares with `model.update`: a model carried over to a grown graph."""

from __future__ import annotations

import numpy as np
import torch

from kgcausal.base.errors import KgcausalError
from kgcausal.explain.explainer import SAMPLER
from kgcausal.fairness.fixes.carry import filled_weights, refixed, unfixed
from kgcausal.graph.growth import Growth, with_all_in_train
from kgcausal.models import Recommender
from kgcausal.models.lightgcn.model import THROUGH_VALID
from kgcausal.models.recommender import TRAINING

_PAST = ("keep", "bias_share", "vector_share", THROUGH_VALID)  # of updates, and of the split


def refit[Model: Recommender](model: Model) -> Model:
    if not (tuned := {name: value for name, value in model.tuned.items() if name not in _PAST}):
        raise KgcausalError(f"refit repeats what fit has tuned, and {model!r} was not made by fit")
    trained = unfixed(model)
    again = on_grown(trained, with_all_in_train(trained.graph), model)
    again.weights = trained.trained_as_tuned(again.graph, again.user_weights)
    again.tuned = tuned
    again.test_attributes()
    return refixed(again, model)


def on_grown[Model: Recommender](trained: Model, growth: Growth, fixed: Recommender) -> Model:
    """A copy whose parts suit the grown graph. Its weights are still to be set."""
    model, graph = trained.with_graph(growth.graph), growth.graph
    model.filter = model.filter.on(graph)
    if TRAINING in model.parts:
        weights = np.full(len(graph.users), np.nan)
        weights[growth.old.users] = trained.user_weights
        weights = filled_weights(weights, graph, fixed)
        model.parts[TRAINING] = {"user_weights": torch.from_numpy(weights)}
    if len(graph.attributes.relations) != len(trained.graph.attributes.relations):
        model.parts.pop(SAMPLER, None)
    return model
