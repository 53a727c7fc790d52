"""networkx's graphs. docs/interop.md says which attributes are read and written."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from kgcausal.base.errors import DataError
from kgcausal.graph import KnowledgeGraph
from kgcausal.graph.ids import as_id
from kgcausal.io.interop.correspondence import Correspondence
from kgcausal.io.interop.typed import EdgeKey, TypedGraph, typed_graph

_SIDES = {0: "user", 1: "item"}  # of networkx's `bipartite` attribute
_OURS = ("type", "id", "bipartite", "relation")


def to_networkx(graph: KnowledgeGraph) -> nx.MultiDiGraph:
    """Nodes are (type, id) pairs, since a user and an item may have the same id."""
    typed = typed_graph(graph)
    network: nx.MultiDiGraph = nx.MultiDiGraph()
    nodes = {kind: [(kind, name) for name in ids.tolist()] for kind, ids in typed.ids.items()}
    for kind, own in nodes.items():
        cells = _records(typed.node_columns.get(kind), len(own))
        network.add_nodes_from(
            (node, {**more, "type": kind, "id": node[1]})
            for node, more in zip(own, cells, strict=True)
        )
        for name, values in typed.features.get(kind, {}).items():
            for place in np.flatnonzero(~np.isnan(values[:, 0])):
                network.nodes[own[place]][name] = values[place]
    for key, pairs in typed.edges.items():
        cells = _records(typed.edge_columns.get(key), pairs.shape[1])
        network.add_edges_from(
            (nodes[key[0]][source], nodes[key[2]][target], key[1], {**more, "relation": key[1]})
            for source, target, more in zip(*pairs.tolist(), cells, strict=True)
        )
    if typed.held_out:
        network.graph["held_out"] = typed.held_out
    return network


def _records(table: pd.DataFrame | None, size: int) -> Iterator[dict[str, Any]]:
    if table is None or not table.shape[1]:
        return iter([{}] * size)
    for name in table.columns.intersection(_OURS):
        raise DataError(f"rename the column {name!r}: the networkx graph uses that name")
    # NaN is the one value that differs from itself.
    return ({k: v for k, v in row.items() if v == v} for row in table.to_dict("records"))


def from_networkx(
    network: nx.Graph, interaction: Sequence[str] | None = None, **tables: Any
) -> KnowledgeGraph:
    """Build a graph from NetworkX. See docs/interop.md.

    Args:
        network: Its nodes need a `type`. An edge's `relation` is by default the type that it leads
            to.
        interaction: The types of users and items, and if need be the relation between: ("customer",
            "book") or ("customer", "bought", "book").
        **tables: Further tables and options, as in `KnowledgeGraph.from_tables`.

    Returns:
        The graph.

    Examples:
        >>> len(kc.from_networkx(graph.to_networkx()).items)
        300
    """
    if not isinstance(network, nx.Graph):
        raise DataError(f"give a networkx graph, not a {type(network).__name__}")
    places: dict[Any, tuple[str, int]] = {}
    cells: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for node, given in network.nodes(data=True):
        if (kind := given.get("type", _SIDES.get(given.get("bipartite")))) is None:
            raise DataError(
                f"the node {node!r} has no 'type' attribute, such as user, item or genre"
            )
        places[node] = str(kind), len(cells[str(kind)])
        is_pair = isinstance(node, tuple) and len(node) == 2 and node[0] == kind
        cells[str(kind)].append(
            {**given, "id": as_id(given.get("id", node[1] if is_pair else node))}
        )
    typed = TypedGraph(
        {kind: pd.Index([c["id"] for c in own], dtype="str") for kind, own in cells.items()}
    )
    for kind, own in cells.items():
        typed.node_columns[kind], typed.features[kind] = _plain_cells(own), _vectors(own, kind)
    user, item = (interaction[0], interaction[-1]) if interaction else ("user", "item")
    first = {user: 0, item: 1}
    edges: dict[EdgeKey, list[tuple[int, int, Mapping[str, Any]]]] = defaultdict(list)
    for one, other, given in network.edges(data=True):
        ends = [places[one], places[other]]
        if not network.is_directed():
            ends.sort(key=lambda end: (first.get(end[0], 2), end[0]))
        (source_type, source), (target_type, target) = ends
        named = source_type if target_type == item and source_type != user else target_type
        key = source_type, str(given.get("relation", named)), target_type
        edges[key].append((source, target, given))
        if not network.is_directed() and source_type == target_type:
            edges[key].append((target, source, given))
    for key, rows in edges.items():
        typed.edges[key] = np.array([row[:2] for row in rows], dtype=np.int64).T
        typed.edge_columns[key] = _plain_cells([row[2] for row in rows])
    typed.held_out = dict(network.graph.get("held_out", {}))
    return Correspondence(typed, interaction, **tables).graph


def _plain_cells(rows: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    kept = [
        {k: v for k, v in row.items() if k not in _OURS and pd.api.types.is_scalar(v)}
        for row in rows
    ]
    return pd.DataFrame(kept, index=range(len(rows)))


def _vectors(rows: Sequence[Mapping[str, Any]], kind: str) -> dict[str, Any]:
    vectors: dict[str, Any] = {}
    for place, row in enumerate(rows):
        for name, value in row.items():
            if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in "fiub":
                if name not in vectors:
                    vectors[name] = np.full((len(rows), len(value)), np.nan, dtype=np.float32)
                if len(value) != vectors[name].shape[1]:
                    raise DataError(f"the {kind} {row['id']!r} has a {name} of another length")
                vectors[name][place] = value
    return vectors
