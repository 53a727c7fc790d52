"""PyG's HeteroData. docs/interop.md says which attributes are read and written."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from kgcausal.base.arrays import Bools, Ints
from kgcausal.base.errors import DataError
from kgcausal.graph import KnowledgeGraph
from kgcausal.graph.ids import as_list
from kgcausal.io.interop.correspondence import Correspondence
from kgcausal.io.interop.typed import EdgeKey, TypedGraph, typed_graph

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData

_RENAMED = {"time": "timestamp", "edge_label": "rating"}  # PyG's customary names


def to_pyg(graph: KnowledgeGraph) -> HeteroData:
    from torch_geometric.data import HeteroData

    typed, data = typed_graph(graph), HeteroData()
    for kind, ids in typed.ids.items():
        nodes = data[kind]
        nodes.num_nodes, nodes.node_id, nodes.ids = len(ids), torch.arange(len(ids)), ids.tolist()
        nodes.update(_stored(typed.node_columns.get(kind, {})))
        for name, values in typed.features.get(kind, {}).items():
            nodes["x" if name == "x" else f"x_{name}"] = torch.from_numpy(values)
    for key, pairs in typed.edges.items():
        data[key].edge_index = torch.from_numpy(pairs)
        data[key].update(_stored(typed.edge_columns.get(key, {})))
    if typed.held_out:
        data.held_out = {
            name: {column: cells.to_numpy() for column, cells in table.items()}
            for name, table in typed.held_out.items()
        }
    return data


def _stored(columns: Mapping[str, pd.Series]) -> dict[str, Any]:
    for name in {"x", "ids", "node_id", "num_nodes", "edge_index"} & {*columns}:
        raise DataError(f"rename the column {name!r}: PyG's graph uses that name")
    return {
        name: torch.tensor(cells.to_numpy(None if isinstance(cells.dtype, np.dtype) else float))
        if pd.api.types.is_numeric_dtype(cells)
        else cells.to_numpy(object, na_value=None).tolist()
        for name, cells in columns.items()
    }


def from_pyg(
    data: HeteroData, interaction: Sequence[str] | None = None, **tables: Any
) -> KnowledgeGraph:
    """Build a graph from PyTorch Geometric. See docs/interop.md.

    Args:
        data: A node's id is its entry in the store's `ids`, or else its number.
        interaction: The edge type from users to items, such as ("user", "rates", "movie").
        **tables: Further tables and options, as in `KnowledgeGraph.from_tables`.

    Returns:
        The graph.

    Examples:
        >>> len(kc.from_pyg(graph.to_pyg()).items)
        300
    """
    return Correspondence(typed_from_pyg(data), interaction, **tables).graph


def typed_from_pyg(data: HeteroData) -> TypedGraph:
    if not hasattr(data, "edge_types"):
        raise DataError(f"give a HeteroData, not a {type(data).__name__}")
    typed = TypedGraph({})
    for key, edges in data.edge_items():
        if "edge_index" not in edges or edges.edge_index.shape[:-1] != (2,):
            raise DataError(f"the edges {key} have no edge_index of two rows")
        typed.edges[key] = edges.edge_index.cpu().numpy().astype(np.int64)
        skipped = ("edge_label",) if "edge_label_index" in edges else ()
        columns = _columns(edges, edges.num_edges, *skipped)
        typed.edge_columns[key] = columns.rename(
            columns={a: b for a, b in _RENAMED.items() if b not in columns}
        )
    stores = dict(data.node_items())
    for kind in dict.fromkeys([*stores, *(end for key in typed.edges for end in key[::2])]):
        nodes = stores.get(kind, {})
        if "ids" in nodes:
            ids = as_list(_plain(nodes["ids"]))
        elif {"num_nodes", "x", "node_id"} & {*nodes}:
            ids = as_list(
                range(
                    nodes["num_nodes"]
                    if "num_nodes" in nodes
                    else len(nodes.get("x", nodes.get("node_id")))
                )
            )
        else:
            ends = (
                pairs[e].max(initial=-1)
                for key, pairs in typed.edges.items()
                for e in (0, 1)
                if key[2 * e] == kind
            )
            ids = as_list(range(max(ends, default=-1) + 1))
        typed.ids[kind] = pd.Index(ids, dtype="str")
        typed.node_columns[kind] = _columns(nodes, len(ids), "ids", "node_id", "n_id", "x")
        typed.features[kind] = {
            name.removeprefix("x_"): values.detach().cpu().float().numpy()
            for name, values in nodes.items()
            if (name == "x" or name.startswith("x_")) and isinstance(values, Tensor)
            if values.layout == torch.strided
            and values.ndim == 2
            and len(values) == len(ids)
            and values.numel()
        }
    typed.held_out = {
        name: pd.DataFrame(rows) for name, rows in getattr(data, "held_out", {}).items()
    }
    return typed


def _plain(values: Any) -> Any:
    return values.detach().cpu().numpy() if isinstance(values, Tensor) else values


def _columns(store: Mapping[str, Any], size: int, *skipped: str) -> pd.DataFrame:
    """The attributes that hold one plain value for each node or edge."""
    columns = {
        name: _plain(values)
        for name, values in store.items()
        if name not in skipped and isinstance(values, list | Tensor | np.ndarray)
        if getattr(values, "ndim", 1) == 1 and len(values) == size
    }
    return pd.DataFrame(columns, index=range(size))


def edited(data: HeteroData, differences: Mapping[EdgeKey, tuple[Bools, Ints]]) -> HeteroData:
    """A shallow copy with edges removed and added. An added edge has its type's mean attributes."""
    data = copy.copy(data)
    for key, (stay, added) in differences.items():
        edges, device = data[key], data[key].edge_index.device
        kept, new = torch.from_numpy(stay).to(device), torch.from_numpy(added.copy()).to(device)
        for name, values in list(edges.items()):
            is_label = name.startswith("edge_label") and "edge_label_index" in edges
            if name == "edge_index":
                edges[name] = torch.cat([values[:, kept], new.to(values.dtype)], dim=1)
            elif isinstance(values, Tensor) and values.shape[:1] == kept.shape and not is_label:
                mean = values.double().mean(dim=0, keepdim=True).to(values.dtype)
                edges[name] = torch.cat(
                    [values[kept], mean.expand(new.shape[1], *values.shape[1:])]
                )
    return data
