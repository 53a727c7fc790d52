"""A whole graph as RDF."""

from __future__ import annotations

from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from kgcausal.base.arrays import slices
from kgcausal.graph import KnowledgeGraph
from kgcausal.graph.times import TIME
from kgcausal.io.rdf.files import write_triples
from kgcausal.io.rdf.terms import LABEL, RDF
from kgcausal.io.rdf.vocabulary import PARTS, PREFIXES, iri, literal

if TYPE_CHECKING:
    import rdflib


_ROWS_AT_ONCE = 100_000


def _terms(kind: str | None, column: pd.Series) -> pd.Series:
    """IRIs of a kind, or with None literals."""
    codes, distinct = pd.factorize(column)
    terms = [literal(one) if kind is None else iri(kind, one) for one in distinct.tolist()]
    return pd.Series([*terms, None], dtype="str").take(codes).set_axis(column.index)


def _lines(head: pd.Series, relation: pd.Series | str, tail: pd.Series | str) -> Iterator[str]:
    lines = (head + " " + relation + " " + tail + " .\n").dropna()
    for chunk in slices(len(lines), _ROWS_AT_ONCE):
        yield "".join(lines.iloc[chunk].tolist())


def graph_triples(graph: KnowledgeGraph) -> Iterator[str]:
    tables = graph.tables()
    users, items = tables["users"], tables["items"]
    yield from _lines(_terms("user", users["user"]), f"<{RDF}type>", iri("term", "User"))
    yield from _lines(_terms("item", items["item"]), f"<{RDF}type>", iri("term", "Item"))
    yield from _lines(_terms("item", items["item"]), f"<{LABEL}>", _terms(None, items["title"]))
    values = graph.attributes.values.index.to_series()
    yield from _lines(_terms("value", values), f"<{LABEL}>", _terms(None, values))
    for column in users.columns.drop("user"):
        yield from _lines(
            _terms("user", users["user"]), iri("column", column), _terms(None, users[column])
        )
    for name, kind in (("attributes", "item"), ("triples", "value")):
        if name in tables:
            head, relation, tail = (column for _, column in tables[name].items())
            yield from _lines(
                _terms(kind, head), _terms("relation", relation), _terms("value", tail)
            )
    if "friends" in tables:
        user, friend = (_terms("user", column) for _, column in tables["friends"].items())
        yield from _lines(user, iri("term", "friend"), friend)
    for name, table in tables.get("features", {}).items():
        numbers = [" ".join(map(str, row)) for row in table.iloc[:, 1:].to_numpy()]
        yield from _lines(
            _terms("item", table["item"]),
            iri("feature", name),
            _terms(None, pd.Series(numbers, table.index)),
        )
    for part in (part for part in PARTS if part in tables):
        rows = tables[part]
        user, item = _terms("user", rows["user"]), _terms("item", rows["item"])
        first = ~rows.duplicated(["user", "item"])
        yield from _lines(user[first], iri("term", part), item[first])
        if len(others := rows.columns.drop(["user", "item"])) or not first.all():
            # RDF's own way to say more about a triple.
            nodes = f"_:{part}" + pd.Series(np.arange(len(rows)), rows.index).astype("str")
            for role, term in (
                ("subject", user),
                ("predicate", iri("term", part)),
                ("object", item),
            ):
                yield from _lines(nodes, f"<{RDF}{role}>", term)
            if not first.all() or TIME not in rows:  # their order could not be worked out
                places = pd.Series(np.arange(len(rows)), rows.index)
                yield from _lines(nodes, iri("term", "place"), _terms(None, places))
            for column in others:
                yield from _lines(nodes, iri("column", column), _terms(None, rows[column]))


def save_rdf(graph: KnowledgeGraph, path: str | PathLike[str]) -> None:
    write_triples(graph_triples(graph), Path(path), PREFIXES)


def to_rdflib(graph: KnowledgeGraph) -> rdflib.Graph:
    import rdflib

    return rdflib.Graph().parse(data="".join(graph_triples(graph)), format="nt")
