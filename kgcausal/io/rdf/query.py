"""SPARQL, run by rdflib on just the triples that a query can match."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pandas as pd
import rdflib
from pyoxigraph import Literal
from rdflib import paths
from rdflib.plugins.sparql import prepareQuery
from rdflib.plugins.sparql.parserutils import CompValue

from kgcausal.base.errors import DataError
from kgcausal.io.rdf.terms import is_literal, literal_text
from kgcausal.io.triples import COLUMNS, Triples
from kgcausal.runtime.progress import progress_bar


def select(triples: Triples, text: str, name: str) -> pd.DataFrame:
    """A column of terms for each variable, empty where it is unbound."""
    try:
        query = prepareQuery(text)
    except Exception as error:  # rdflib raises bare Exceptions too
        raise DataError(f"the query on {name} is not SPARQL: {str(error)[:300]}") from None
    parts = list(_parts(query.algebra))
    kinds = {part.name for part in parts if isinstance(part, CompValue)}
    if query.algebra.name != "SelectQuery":
        raise DataError(f"the query on {name} must be a SELECT")
    if kinds & {"ServiceGraphPattern", "DatasetClause", "Graph", "GraphGraphPattern"}:
        raise DataError(
            f"the query on {name} may not use SERVICE, FROM or GRAPH: "
            "it sees the files as one graph, and nothing is fetched"
        )
    iris = iris_in(text)
    rows = triples.where() if _matches_any_predicate(parts) else triples.where(relation=iris)
    try:
        result = _graph_of(rows).query(query)
        found = [[_text(term) for term in row] for row in result]  # type: ignore[union-attr]
    except Exception as error:
        raise DataError(f"the query on {name} failed: {str(error)[:300]}") from None
    if not found:
        raise DataError(f"the query on {name} matches nothing")
    table = pd.DataFrame(found, columns=[str(v) for v in result.vars or ()], dtype="str")
    return table.sort_values(list(table.columns)).set_axis(pd.RangeIndex(1, len(table) + 1))


def iris_in(query: str) -> set[str]:
    parts = _parts(prepareQuery(query).algebra)
    return {str(part) for part in parts if isinstance(part, rdflib.URIRef)}


def _parts(node: Any) -> Iterator[Any]:
    yield node
    if isinstance(node, paths.Path):
        node = vars(node)
    if isinstance(node, dict):
        node = list(node.values())
    if isinstance(node, list | tuple) or hasattr(node, "as_list"):
        for child in node:
            yield from _parts(child)


def _matches_any_predicate(parts: list[Any]) -> bool:
    blocks = [
        part["triples"] for part in parts if isinstance(part, CompValue) and "triples" in part
    ]
    predicates = [predicate for block in blocks for run in block for predicate in run[1::3]]
    negated = any(isinstance(part, paths.NegatedPath) for part in parts)
    return negated or any(isinstance(predicate, rdflib.Variable) for predicate in predicates)


def _graph_of(rows: pd.DataFrame) -> rdflib.Graph:
    distinct = pd.concat([rows[column] for column in COLUMNS]).drop_duplicates()
    literals = distinct[is_literal(distinct)]
    terms: dict[str, Any] = {
        term: rdflib.BNode(term[2:]) if term.startswith("_:") else str.__new__(rdflib.URIRef, term)
        for term in distinct[~is_literal(distinct)]
    }
    for term, text in zip(literals, literal_text(literals), strict=True):
        rest = term.rpartition('"')[2]
        terms[term] = rdflib.Literal(
            text,
            lang=rest[1:] if rest.startswith("@") else None,
            datatype=rest[3:-1] if rest.startswith("^^") else None,
            normalize=False,
        )
    graph = rdflib.Graph(store="SimpleMemory")
    with progress_bar("Indexing for the query", len(rows), "triples") as bar:
        for triple in zip(*(rows[column].tolist() for column in COLUMNS), strict=True):
            graph.add((terms[triple[0]], terms[triple[1]], terms[triple[2]]))
            bar.update()
    return graph


def _text(term: Any) -> str | None:
    if isinstance(term, rdflib.Literal):
        return str(Literal(str(term), language=term.language))
    if isinstance(term, rdflib.BNode):
        return f"_:{term}"
    return None if term is None else str(term)
