"""Bring what an older format holds up to the present one."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kgcausal.base.arrays import column_sizes
from kgcausal.debias import WMF, DecRS, ExpoMF
from kgcausal.graph import GlobalEdit, Interactions, KnowledgeGraph, times
from kgcausal.graph.log import Log, in_order
from kgcausal.graph.positives import Positives
from kgcausal.models import LightGCN
from kgcausal.models.applied_fix import AppliedFix
from kgcausal.models.recommender import Recommender
from kgcausal.models.state import Tensors

_FIX = re.compile(r"(\S+) on (.*), at strength (\S+)", re.DOTALL)


def graph_of_format_1(graph: KnowledgeGraph) -> KnowledgeGraph:
    """It has one row for each positive pair, in the order of the ids, and times as floats."""
    origin = dict(graph.origin)
    positives = Positives(origin.pop("min_rating", None))

    def ordered(log: Log) -> Interactions:
        log = Log.build(log.sources, log.targets, times.exact(log.data), graph.users, graph.items)
        return Interactions.in_log(log, positives)

    return replace(
        graph,
        train=ordered(graph.train.log),
        valid=ordered(graph.valid.log),
        test_log=in_order(times.exact(graph.test_log)),
        positives=positives,
        origin=origin,
    )


def weights_of_format_1(model: Recommender) -> Tensors:
    """DecRS worked out its groups' centres in each forward pass, and ALS kept users' vectors."""
    if isinstance(model, WMF):
        return _with_offsets(model)
    if not isinstance(model, DecRS):
        return model.weights
    centres = model.network.finish(model.exact_weights, {})["centres"]
    return model.weights | {"centres": centres.cpu()}


def tuned_of_format_1(model: Recommender) -> dict[str, Any]:
    """Its links were all by regression, and the weight of popularity stood only in the bias."""
    if not isinstance(model, LightGCN) or "link_weight" not in model.tuned:
        return model.tuned
    counts = np.log1p(column_sizes(model.graph.train.matrix))
    (slope,) = np.linalg.lstsq(counts[:, None], model.weights["item_bias"].numpy())[0]
    return model.tuned | {"task": "missing", "popularity": float(slope), "regression_share": 1.0}


def _with_offsets(model: WMF) -> Tensors:
    """What a stored vector has beyond the one that the user's history gives."""
    graph, weights = model.graph, {"items": model.weights["items"]}
    if isinstance(model, ExpoMF):
        weights["priors"] = model.first_priors(graph)
    folded = model.with_weights(weights).folded_in(graph.users.select(None), graph.train.matrix)
    return weights | {"offsets": model.weights["users"].double() - folded.cpu()}


def fixes_of_format_1(words: Sequence[str], graph: KnowledgeGraph) -> tuple[AppliedFix, ...]:
    """It names them in words. Their targets are lost, and what they removed has no holder left."""
    fixes = []
    for text in words:
        if (match := _FIX.fullmatch(text)) is None:
            raise ValueError(f"{text!r} is no fix")
        method, group, strength = match.groups()
        edits = _removed(graph) if method == "remove-causes" else ()
        fixes.append(
            AppliedFix(
                method=method, group=group, strength=float(strength), target=None, edits=edits
            )
        )
    return tuple(fixes)


def _removed(graph: KnowledgeGraph) -> tuple[dict[str, str], ...]:
    of_items = column_sizes(graph.item_attributes.matrix) + column_sizes(graph.facts.matrix)
    of_users = column_sizes(graph.user_attributes.matrix)
    edits = [
        GlobalEdit("remove", *graph.attributes[a]) for a in np.flatnonzero(of_items == 0).tolist()
    ]
    edits += [
        GlobalEdit("remove", *graph.user_vocabulary[a], "user")
        for a in np.flatnonzero(of_users == 0).tolist()
    ]
    return tuple(edit.to_dict() for edit in edits)
