"""A LightGCN's weights, carried over to a grown graph."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from kgcausal.base.arrays import Ints
from kgcausal.graph import EdgeType
from kgcausal.graph.growth import Growth, moved
from kgcausal.models import LightGCN
from kgcausal.models.backbone.encoders import vocabulary
from kgcausal.models.lightgcn.terms import TREND
from kgcausal.models.sparse import sparse_weights, stored_matrix
from kgcausal.models.state import Tensors


def carried(model: LightGCN, growth: Growth) -> Tensors:
    """Whatever is new starts from zero."""
    graph, old, weights = growth.graph, growth.old, dict(model.weights)
    users, items = len(graph.users), len(graph.items)
    for name in weights.keys() & {"item_ids", "item_bias", TREND}:
        weights[name] = _spread(weights[name], old.items, items)
    if len(weights["user_ids"]):
        weights["user_ids"] = _spread(weights["user_ids"], old.users, users)
    reads = EdgeType.ITEM_ATTRIBUTES in model.responds_to and growth.has_attributes
    fresh = vocabulary(graph, model.settings.hops, model.user_columns) if reads else None
    for name, moves in (("attributes", old.attributes), ("user_attributes", old.user_vocabulary)):
        known = moves[weights[f"read_{name}"].numpy()]
        read = known if fresh is None else np.union1d(known, fresh[f"read_{name}"])
        weights[name] = _spread(weights[name], np.searchsorted(read, known), len(read))
        weights[f"read_{name}"] = torch.from_numpy(read)
    for name, rows, size in (("link", old.items, items), ("strength", old.users, users)):
        if f"{name}_values" in weights:
            matrix = stored_matrix(weights, name, (len(rows), len(old.items)))
            weights |= sparse_weights(name, moved(matrix, rows, old.items, (size, items)))
    return weights


def _spread(values: Tensor, places: Ints, size: int) -> Tensor:
    return values.new_zeros(size, *values.shape[1:]).index_copy_(
        0, torch.from_numpy(places), values
    )
