"""Explanations as RDF."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from kgcausal.io.rdf.terms import RDF
from kgcausal.io.rdf.vocabulary import iri, literal

_REFERENCES = {"user": "user", "item": "item", "history_item": "item", "replacement": "item"}
_REFERENCES |= {"relation": "relation", "value": "value", "new_value": "value", "head": "value"}


def explanation_triples(explanations: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    """Each key is a predicate. Users, items and attributes have the IRIs of the graph's export."""
    for number, why in enumerate(explanations):
        node = f"_:why{number}"
        yield "".join(
            [f"{node} <{RDF}type> {iri('term', 'Explanation')} .\n", *_described(node, why)]
        )


def _described(node: str, fields: Mapping[str, Any]) -> Iterator[str]:
    for key, value in fields.items():
        for place, one in enumerate(value if isinstance(value, list) else [value]):
            if isinstance(one, list):  # a step on the way to a fact
                one = {"place": place, "relation": one[0], "value": one[1]}
            if isinstance(one, dict):
                term = f"{node}-{key}{place}"
                yield from _described(term, one)
            else:
                term = iri(_REFERENCES[key], one) if key in _REFERENCES else literal(one)
            if one is not None:
                yield f"{node} {iri('term', key)} {term} .\n"
