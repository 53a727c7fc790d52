"""Weights from PyG's or RecBole's LightGCN, as kgcausal's plain LightGCN."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from scipy.sparse import coo_array
from torch import Tensor

from kgcausal.base.arrays import Ints
from kgcausal.base.errors import KgcausalError
from kgcausal.io.interop.scipy import Axis, axis_ids, from_scipy
from kgcausal.models.external.outputs import agree
from kgcausal.models.lightgcn.model import LightGCN

_RECBOLE = (
    "user_embedding.weight",
    "item_embedding.weight",
    "pairs",
    "user_ids",
    "item_ids",
    "layers",
)


def from_pyg_lightgcn(
    model: Any, edge_index: Tensor, user_ids: Axis, item_ids: Axis = None, **tables: Any
) -> LightGCN:
    """Take over a trained LightGCN of PyG's, which then gets the fast scorers.

    Args:
        model: It numbers its users first, and then its items.
        edge_index: The edges that it was trained on, both ways.
        user_ids, item_ids: In the model's order, or counts.
        **tables: Further tables and options, as in `KnowledgeGraph.from_tables`.

    Returns:
        A LightGCN with the same scores.

    Examples:
        >>> from torch_geometric.nn import LightGCN
        >>> edges = torch.tensor([[0, 1, 2, 3], [2, 3, 0, 1]])
        >>> kc.from_pyg_lightgcn(LightGCN(4, 8, 2), edges, 2, 2).recommend("0")["item"].tolist()
        ['1']
    """
    if not all(hasattr(model, name) for name in ("embedding", "alpha", "get_embedding")):
        raise KgcausalError(f"give torch_geometric.nn.LightGCN, not a {type(model).__name__}")
    vectors = model.embedding.weight.detach().cpu()
    count = user_ids if isinstance(user_ids, int) else len(user_ids := list(user_ids or ()))
    pairs = edge_index.cpu().numpy()
    if ((pairs[0] < count) == (pairs[1] < count)).any():
        raise KgcausalError(f"every edge must join one of the first {count:,} nodes to an item")
    pairs = pairs[:, pairs[0] < count] - np.array([[0], [count]])
    # Any equal weights of the layers are their mean, times a constant.
    vectors = vectors * float(model.alpha.sum())
    ours = _plain(
        vectors[:count], vectors[count:], pairs, user_ids, item_ids, model.num_layers, tables
    )
    with torch.no_grad():
        theirs = model.get_embedding(edge_index).double().cpu()
    users = ours.graph.users.positions(axis_ids("user", user_ids, count))
    items = ours.graph.items.positions(axis_ids("item", item_ids, len(vectors) - count))
    found = torch.cat([ours.forward.user_vectors(users), ours.forward.item_vectors[items]])
    if not agree(theirs, found.cpu()):
        raise KgcausalError(
            "this model's vectors differ from a plain LightGCN's. It needs each edge once in both "
            "directions, equal layer weights and the default normalisation; wrap takes any other"
        )
    return ours


def from_recbole_lightgcn(arrays: Mapping[str, Any], **tables: Any) -> LightGCN:
    """Take over a trained LightGCN of RecBole's, which then gets the fast scorers.

    Args:
        arrays: Those that docs/own-models.md exports, with RecBole's padding row still in them.
        **tables: Further tables and options, as in `KnowledgeGraph.from_tables`.

    Returns:
        A LightGCN with the same scores.

    Examples:
        >>> arrays = {f"{side}_embedding.weight": np.eye(3) for side in ("user", "item")}
        >>> arrays |= {"user_ids": ["[PAD]", "ann", "bo"], "item_ids": ["[PAD]", "a", "b"]}
        >>> arrays |= {"pairs": np.array([[1, 2], [1, 2]]), "layers": 2}
        >>> kc.from_recbole_lightgcn(arrays).recommend("ann")["item"].tolist()
        ['b']
    """
    for name in (name for name in _RECBOLE if name not in arrays):
        raise KgcausalError(f"the arrays lack {name!r}: they need {', '.join(_RECBOLE)}")
    users, items, pairs, user_ids, item_ids, layers = (
        np.asarray(arrays[name]) for name in _RECBOLE
    )
    vectors = torch.tensor(users[1:]), torch.tensor(items[1:])
    return _plain(*vectors, pairs - 1, user_ids[1:], item_ids[1:], int(layers), tables)


def _plain(
    users: Tensor,
    items: Tensor,
    pairs: Ints,
    user_ids: Axis,
    item_ids: Axis,
    layers: int,
    tables: Mapping[str, Any],
) -> LightGCN:
    shape = len(users), len(items)
    if pairs.ndim != 2 or len(pairs) != 2 or (pairs // np.c_[[*shape]]).any():
        raise KgcausalError(
            f"pairs must be two rows, within {shape[0]:,} users and {shape[1]:,} items"
        )
    ids = axis_ids("user", user_ids, shape[0]), axis_ids("item", item_ids, shape[1])
    graph = from_scipy(coo_array((np.ones(pairs.shape[1]), pairs), shape) > 0, *ids, **tables)
    for kind, ours, theirs in (("user", graph.users, ids[0]), ("item", graph.items, ids[1])):
        for name in ours.index.difference(theirs)[:1]:
            raise KgcausalError(f"the model has no vector for the {kind} {name!r} of the tables")
        for name in theirs.difference(ours.index)[:1]:
            raise KgcausalError(f"the {kind}s table lacks the model's {kind} {name!r}")
    model = LightGCN(plain=True, dim=users.shape[1], layers=layers)
    nothing, none = torch.zeros(0, users.shape[1]), torch.zeros(0, dtype=torch.int64)
    model.weights = {
        "user_ids": users[ids[0].get_indexer(graph.users.index)],
        "item_ids": items[ids[1].get_indexer(graph.items.index)],
        "item_bias": torch.zeros(shape[1]),
        "temperature": torch.tensor(1.0),
        **{"attributes": nothing, "user_attributes": nothing.clone()},
        **{"read_attributes": none, "read_user_attributes": none.clone()},
    }
    return model.with_graph(graph)
