"""A graph with more rows, and with the users, items and attributes that they bring."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from kgcausal.arrays import Floats, Ints, row_sizes
from kgcausal.errors import DataError
from kgcausal.graph.edges import Edges
from kgcausal.graph.ids import AttributeMap, IdMap, places
from kgcausal.graph.knowledge_graph import KnowledgeGraph


@dataclass(frozen=True)
class Moves:
    """Where each of a graph's positions lies in the grown graph. Order is kept."""

    users: Ints
    items: Ints
    attributes: Ints
    values: Ints
    user_vocabulary: Ints
    modality_names: Ints


@dataclass(frozen=True)
class Growth:
    graph: KnowledgeGraph
    old: Moves
    new_rows: Edges  # the interactions that were added, in the grown graph's positions


_ENDS = {
    "train": ("users", "items"),
    "valid": ("users", "items"),
    "seen": ("users", "items"),
    "friends": ("users", "users"),
    "item_attributes": ("items", "attributes"),
    "user_attributes": ("users", "user_vocabulary"),
    "facts": ("values", "attributes"),
    "modalities": ("items", "modality_names"),
}


def grow(old: KnowledgeGraph, new: KnowledgeGraph) -> Growth:
    """Where both speak of one pair, title, feature or user's cell, the new graph wins."""
    ids = {
        name: _joined(getattr(old, name), getattr(new, name))
        for name in ("users", "items", "modality_names")
    }
    pairs = {
        name: _joined_pairs(getattr(old, name), getattr(new, name))
        for name in ("attributes", "user_vocabulary")
    }
    sizes = {name: len(one) for name, one in (ids | pairs).items()} | {
        "values": len(pairs["attributes"].values)
    }
    moves = [
        Moves(
            **{name: places(getattr(graph, name).index, one.index) for name, one in ids.items()},
            **{name: one.places_of(getattr(graph, name)) for name, one in pairs.items()},
            values=places(graph.attributes.values.index, pairs["attributes"].values.index),
        )
        for graph in (old, new)
    ]
    parts = {
        name: [
            Edges(
                moved(
                    edges.matrix,
                    getattr(move, start),
                    getattr(move, end),
                    (sizes[start], sizes[end]),
                ),
                edges.data,
            )
            for edges, move in zip((getattr(old, name), getattr(new, name)), moves, strict=True)
        ]
        for name, (start, end) in _ENDS.items()
    }
    cells = parts["user_attributes"]
    cells[0] = _not_restated(cells[0], cells[1], pairs["user_vocabulary"])
    seen = parts.pop("seen")
    edges = {name: before.union(after) for name, (before, after) in parts.items()}
    new_rows = parts["train"][1]
    if (threshold := old.origin.get("min_rating")) is not None:
        if "rating" not in new_rows.data or new_rows.data["rating"].isna().any():
            raise DataError(f"the new rows need a rating each, since min_rating was {threshold:g}")
        edges["train"], new_rows = (
            e.select(~(e.data["rating"] < threshold).to_numpy()) for e in (edges["train"], new_rows)
        )
    titles = np.array(ids["items"].index, dtype=object)
    for graph, move in zip((old, new), moves, strict=True):
        given = np.array(graph.titles, dtype=object)
        titled = given != np.array(graph.items.index, dtype=object)
        titles[move.items[titled]] = given[titled]
    graph = replace(
        old,
        **ids,  # type: ignore[arg-type]
        **pairs,  # type: ignore[arg-type]
        **edges,  # type: ignore[arg-type]
        seen=seen[0].pairs_with(new_rows.pairs_with(parts["valid"][1])),
        features={
            name: _features(name, old, new, moves, sizes["items"]) for name in ids["modality_names"]
        },
        titles=tuple(titles),
        test=new.test if len(new.test) else old.test,
        notes=(*old.notes, *new.notes),
    )
    return Growth(graph, moves[0], new_rows)


def moved(matrix: csr_array, rows: Ints, columns: Ints, shape: tuple[int, int]) -> csr_array:
    sizes = np.zeros(shape[0] + 1, dtype=np.int32)
    sizes[rows + 1] = row_sizes(matrix)
    return csr_array(
        (matrix.data, columns.astype(np.int32)[matrix.indices], sizes.cumsum(dtype=np.int32)), shape
    )


def _joined(old: IdMap, new: IdMap) -> IdMap:
    return IdMap(old.kind, old.index.append(new.index))


def _joined_pairs(old: AttributeMap, new: AttributeMap) -> AttributeMap:
    relations, values = _joined(old.relations, new.relations), _joined(old.values, new.values)
    return AttributeMap(
        relations,
        values,
        np.concatenate(
            [places(one.relations.index, relations.index)[one.relation_of] for one in (old, new)]
        ),
        np.concatenate(
            [places(one.values.index, values.index)[one.value_of] for one in (old, new)]
        ),
    )


def _not_restated(old: Edges, new: Edges, vocabulary: AttributeMap) -> Edges:
    before, after = (
        pd.MultiIndex.from_arrays([e.sources, vocabulary.relation_of[e.targets]])
        for e in (old, new)
    )
    return old.select(~before.isin(after)) if len(new) else old


def _features(
    name: str, old: KnowledgeGraph, new: KnowledgeGraph, moves: list[Moves], items: int
) -> Floats:
    given = [
        (g.features[name], m) for g, m in zip((old, new), moves, strict=True) if name in g.features
    ]
    if len(widths := [values.shape[1] for values, _ in given]) != widths.count(widths[0]):
        raise DataError(f"the new {name} features have {widths[1]} columns, not {widths[0]}")
    joined = np.full((items, widths[0]), np.nan, dtype=np.float32)
    for values, move in given:
        has = ~np.isnan(values[:, 0])
        joined[move.items[has]] = values[has]
    return joined
