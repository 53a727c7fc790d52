"""RDF terms as the text that people read."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from urllib.parse import unquote

import pandas as pd

from kgcausal.io.triples import Triples

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
LABEL = "http://www.w3.org/2000/01/rdf-schema#label"
INVERSE_OF = "http://www.w3.org/2002/07/owl#inverseOf"
FOREIGN = 3
_NAMESPACE = r"^(.*[/#]|urn:.*:)[^/#]"
_NAMING = ("prefLabel", "label", "name", "title", "type.object.name")  # the best first


def is_literal(terms: pd.Series) -> pd.Series:
    return terms.str.startswith('"')


def is_blank(terms: pd.Series) -> pd.Series:
    return terms.str.startswith("_:")


def namespaces(iris: pd.Series) -> pd.Series:
    return iris.str.extract(_NAMESPACE, expand=False).astype("str").fillna("")


def _changed(
    text: pd.Series, which: pd.Series, change: Callable[[pd.Series], pd.Series]
) -> pd.Series:
    if not (marks := which.to_numpy()).any():
        return text
    text = text.copy()
    text.iloc[marks] = change(text[marks]).array
    return text


def decoded(text: pd.Series) -> pd.Series:
    """Without percent escapes."""
    return _changed(text, text.str.contains("%", regex=False), lambda some: some.map(unquote))


def local_names(iris: pd.Series) -> pd.Series:
    """What follows the last / or #, or in a URN the last colon."""
    return decoded(iris.str.replace(_NAMESPACE.replace("[^/#]", "([^/#])"), r"\2", regex=True))


def literal_text(literals: pd.Series) -> pd.Series:
    text = literals.str.replace(r'^"(.*)"[^"]*$', r"\1", regex=True)
    # The escapes of canonical N-Triples are all JSON's too.
    escaped = text.str.contains("\\", regex=False)
    return _changed(text, escaped, lambda some: ('"' + some + '"').map(json.loads))


def foreignness(literals: pd.Series, language: str) -> pd.Series:
    """0 in the language, 1 in a variant of it, 2 in none, FOREIGN in another."""
    tags = literals.str.replace(r'^.*"(\^\^.*|@)?', "", regex=True).str.lower()
    language = language.lower()
    variant = tags.str.replace(r"-.*", "", regex=True) == language.partition("-")[0]
    return (
        FOREIGN
        - (tags == "").astype(int)
        - 2 * variant.astype(int)
        - (tags == language).astype(int)
    )


def without_prefix(terms: pd.Series, prefix: str | None) -> pd.Series:
    """Terms as ids: a literal is its text, and an IRI what follows the prefix."""
    ids = _changed(terms, is_literal(terms), literal_text)
    if not prefix:
        return ids
    inside = terms.str.startswith(prefix)
    return _changed(ids, inside, lambda some: decoded(some.str.slice(len(prefix))))


def predicates_named(triples: Triples, names: Iterable[str]) -> dict[str, list[str]]:
    """For each name, the relations that have it as their IRI or its last part."""
    known = pd.Series(sorted(triples.relations), dtype="str")
    local = local_names(known) if triples.is_rdf else known
    return {name: known[(known == name) | (local == name)].tolist() for name in names}


def naming_predicates(triples: Triples) -> list[str]:
    named = predicates_named(triples, _NAMING if triples.is_rdf else ())
    return [iri for iris in named.values() for iri in iris]


def labels_of(triples: Triples, entities: pd.Series, language: str) -> pd.Series:
    """One label for each entity that has any: by language first, then by predicate."""
    naming = naming_predicates(triples)
    rows = triples.where(head=entities, relation=naming)
    rows = rows[is_literal(rows["tail"]) & ~rows["tail"].str.startswith('""')]
    rows = rows.assign(
        foreign=foreignness(rows["tail"], language),
        place=pd.Index(naming).get_indexer(rows["relation"]),
    )
    best = rows.sort_values(["foreign", "place", "tail"]).drop_duplicates("head")
    return (
        literal_text(best["tail"])
        .str.replace(r"\s+", " ", regex=True)
        .str.strip()
        .set_axis(best["head"])
    )
