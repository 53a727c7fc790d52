"""What `only=` and `exclude=` name: items, attributes, and pairs of a user and an item."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from kgcausal.base.errors import KgcausalError, UnknownIdError
from kgcausal.graph.ids import Id, among, as_id, as_list
from kgcausal.graph.knowledge_graph import KnowledgeGraph
from kgcausal.graph.schema import ITEMS, PAIRS, Schema, conform

type Items = Id | Mapping[str, Any] | pd.DataFrame | Iterable[Any]
Attribute = tuple[str, str]

_ATTRIBUTES = Schema(("relation", "value"))


@dataclass(frozen=True)
class Selection:
    """It is in ids, so that it also holds for the items that a later update brings."""

    keeps: bool  # True for `only`, False for `exclude`
    items: tuple[str, ...] = ()
    attributes: tuple[Attribute, ...] = ()
    pair_users: tuple[str, ...] = ()
    pair_items: tuple[str, ...] = ()

    @classmethod
    def of(cls, given: Items, keeps: bool, graph: KnowledgeGraph) -> Selection:
        """A stock list may hold items that the graph lacks. To hold only such is a slip."""
        name = "only" if keeps else "exclude"
        found: dict[str, list[Any]] = {field: [] for field in cls.__dataclass_fields__}
        for field, values in _parts(given, name, graph):
            found[field] += values
        for attribute in found["attributes"]:
            graph.attributes.position(*attribute)
        for ids, known, matters in (
            (found["items"] + found["pair_items"], graph.items, not found["attributes"]),
            (found["pair_users"], graph.users, True),
        ):
            if matters and ids and not among(pd.Index(ids), known.index).any():
                others = f", nor is any other that {name} names" * (len(set(ids)) > 1)
                raise UnknownIdError(
                    f"unknown {known.kind} {ids[0]!r}: it is not in the graph{others}"
                )
        return cls.restored(found | {"keeps": keeps})

    @classmethod
    def restored(cls, saved: Mapping[str, Any]) -> Selection:
        return cls(
            saved["keeps"],
            tuple(dict.fromkeys(saved["items"])),
            tuple(dict.fromkeys((relation, value) for relation, value in saved["attributes"])),
            tuple(saved["pair_users"]),
            tuple(saved["pair_items"]),
        )

    def __str__(self) -> str:
        parts = [f'{relation} "{value}"' for relation, value in self.attributes[:3]]
        if len(self.attributes) > 3:
            parts[2:] = [f"{len(self.attributes) - 2:,} more attributes"]
        if count := len(self.items):
            parts.append(f"{count:,} named item{'s' * (count > 1)}")
        if self.pair_users:
            parts.append("the items named for each user")
        return f"{'with only' if self.keeps else 'without'} {' or '.join(parts) or 'no items'}"


def _parts(given: Items, name: str, graph: KnowledgeGraph) -> Iterator[tuple[str, list[Any]]]:
    """The fields of a Selection, in pieces."""
    if isinstance(given, pd.DataFrame):
        yield from _table_parts(given, name)
    elif isinstance(given, Mapping) and set(given) == {"relation", "value"}:
        yield "attributes", [(as_id(given["relation"]), as_id(given["value"]))]
    elif isinstance(given, Mapping):
        yield "attributes", [(as_id(r), v) for r, values in given.items() for v in as_list(values)]
    elif isinstance(given, str) or not isinstance(given, Iterable):
        if isinstance(given, bool | np.bool_) or pd.isna(given):
            raise KgcausalError(f"{name} takes item ids, attributes or a table, not {given!r}")
        relation, equals, value = (text := as_id(given)).partition("=")
        if equals and text not in graph.items and _is_relation(relation, graph):
            yield "attributes", [(relation, value)]
        else:
            yield "items", [text]
    elif _is_attribute(given, graph):
        yield "attributes", [tuple(as_list(given))]
    else:
        for entry in given:
            yield from _parts(entry, name, graph)


def _is_relation(name: str, graph: KnowledgeGraph) -> bool:
    """A mistyped one must not pass for an unknown id, unless ids look like that too."""
    return name in graph.attributes.relations or not graph.items.index.str.contains("=").any()


def _is_attribute(given: object, graph: KnowledgeGraph) -> bool:
    """A pair, as `attributes_of` gives them."""
    if not (isinstance(given, tuple | list) and len(given) == 2 and isinstance(given[0], str)):
        return False
    return given[0] in graph.attributes.relations and given[0] not in graph.items


def _table_parts(table: pd.DataFrame, name: str) -> Iterator[tuple[str, list[Any]]]:
    schema = next((one for one in (PAIRS, ITEMS, _ATTRIBUTES) if one.fits(table)), ITEMS)
    if schema is _ATTRIBUTES and "user" in map(PAIRS.column_for, table.columns):
        raise KgcausalError(
            f"{name} takes a user's items, not a user's attributes: give user and item"
        )
    rows = conform(table, schema, name)
    columns = [rows[column].tolist() for column in schema.ids]
    if schema is PAIRS:
        yield from zip(("pair_users", "pair_items"), columns, strict=True)
    elif schema is ITEMS:
        yield "items", columns[0]
    else:
        yield "attributes", list(zip(*columns, strict=True))
