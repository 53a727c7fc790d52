"""A graph with more rows, and with the users, items and attributes that they bring."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from kgcausal.base.arrays import Floats, Ints, row_sizes
from kgcausal.base.errors import DataError
from kgcausal.graph.edges import Edges, EdgeType
from kgcausal.graph.ids import AttributeMap, IdMap, among, as_ids, places
from kgcausal.graph.interactions import Interactions
from kgcausal.graph.knowledge_graph import KnowledgeGraph
from kgcausal.graph.leaks import restated
from kgcausal.graph.log import Log, joined
from kgcausal.graph.positives import Positives
from kgcausal.graph.unbuild import attribute_rows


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
    has_attributes: bool  # whether any came with them


_ENDS = {
    "seen": ("users", "items"),
    "friends": ("users", "users"),
    "item_attributes": ("items", "attributes"),
    "user_attributes": ("users", "user_vocabulary"),
    "facts": ("values", "attributes"),
    "modalities": ("items", "modality_names"),
}


def grow(old: KnowledgeGraph, new: KnowledgeGraph, retire: bool = False) -> Growth:
    """The graph of the old and the new tables together.

    New values of an item's or a user's relation replace the old ones, as new titles and features
    do. With `retire`, or if there are new test rows, the old ones become training rows.
    """
    retire = retire or len(new.test_log) > 0
    retired = old.test_log if retire else old.test_log[:0]
    ids = {
        name: _joined(getattr(old, name), getattr(new, name), *more)
        for name, *more in (
            ("users", retired["user"]),
            ("items", retired["item"]),
            ("modality_names",),
        )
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
    for name in ("item_attributes", "user_attributes"):
        before, after = parts[name]
        parts[name][0] = _not_replaced(before, after, pairs[_ENDS[name][1]])
    parts["item_attributes"][1] = _numbered_on(*parts["item_attributes"])
    edges = {name: before.union(after) for name, (before, after) in parts.items()}

    def log_of(*tables: pd.DataFrame) -> Log:
        sources, targets = (
            np.concatenate([ids[f"{kind}s"].find(table[kind]) for table in tables])
            for kind in ("user", "item")
        )
        data = joined([table.drop(columns=["user", "item"]) for table in tables])
        return Log.build(sources, targets, data, ids["users"], ids["items"])

    trains, valids = (
        [getattr(graph, part).log.table(graph.users, graph.items) for graph in (old, new)]
        for part in ("train", "valid")
    )
    _check_ratings(old.positives, trains[1], valids[1], new.test_log)
    logs = log_of(trains[0], retired, trains[1]), log_of(*valids)
    test_log = new.test_log if retire else old.test_log
    positives = Positives.of([*(log.data for log in logs), test_log], old.positives.min_rating)
    train, valid = (Interactions.in_log(log, positives) for log in logs)
    if not len(train):
        raise DataError("the new rows leave no positive interaction to train on")
    added = Interactions.in_log(log_of(retired, trains[1]), positives).matrix
    new_rows = Edges(train.matrix, train.data).select(added[train.sources, train.targets] > 0)
    edges["seen"] = edges["seen"].pairs_with(train.logged)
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
        train=train,
        valid=valid,
        features={
            name: _features(name, old, new, moves, sizes["items"]) for name in ids["modality_names"]
        },
        titles=tuple(titles),
        test_log=test_log,
        positives=positives,
        unrepeatable=None,
        notes=(*old.notes, *new.notes),
    )
    has_attributes = any(map(len, (new.item_attributes, new.facts, new.user_attributes)))
    return Growth(
        _without_leaks(graph).with_repeats(old.repeats), moves[0], new_rows, has_attributes
    )


def with_all_in_train(graph: KnowledgeGraph) -> Growth:
    """The graph with its valid and test rows among the training rows."""
    merged = graph.with_valid_in_train()
    nothing = replace(merged.without_test(), train=merged.valid, notes=())
    return grow(merged, nothing, retire=True)


def _check_ratings(positives: Positives, *tables: pd.DataFrame) -> None:
    for table in tables if positives.min_rating is not None else ():
        if len(table) and ("rating" not in table or table["rating"].isna().any()):
            raise DataError(
                f"the new rows need a rating each, since min_rating was {positives.min_rating:g}"
            )


def _without_leaks(graph: KnowledgeGraph) -> KnowledgeGraph:
    """An old attribute may restate a new interaction, and a new one an old."""
    if not among(graph.attributes.values.index, graph.users.index).any():
        return graph
    rows = attribute_rows(graph, EdgeType.ITEM_ATTRIBUTES, "item", "value").apply(as_ids)
    leaks = restated(rows, graph.users, graph.items, graph.seen, graph.test_log)
    return replace(graph, item_attributes=graph.item_attributes.select(~leaks))


def _numbered_on(old: Edges, new: Edges) -> Edges:
    """The new attribute rows, as if they followed the old ones in one table."""
    if "row" not in old.data or "row" not in new.data or not len(old):
        return new
    return Edges(new.matrix, new.data.assign(row=new.data["row"] + old.data["row"].max() + 1))


def moved(matrix: csr_array, rows: Ints, columns: Ints, shape: tuple[int, int]) -> csr_array:
    sizes = np.zeros(shape[0] + 1, dtype=np.int32)
    sizes[rows + 1] = row_sizes(matrix)
    return csr_array(
        (matrix.data, columns.astype(np.int32)[matrix.indices], sizes.cumsum(dtype=np.int32)), shape
    )


def _joined(old: IdMap, new: IdMap, *more: pd.Series) -> IdMap:
    names = [as_ids(column).cat.categories.astype("str") for column in more]
    return IdMap(old.kind, old.index.append([new.index, *names]))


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


def _not_replaced(old: Edges, new: Edges, vocabulary: AttributeMap) -> Edges:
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
