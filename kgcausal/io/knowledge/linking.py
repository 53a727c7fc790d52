"""Which entity stands for which item, or for a user."""

from __future__ import annotations

from collections.abc import Iterable

import pandas as pd

from kgcausal.base.errors import DataError
from kgcausal.graph.ids import among
from kgcausal.graph.schema import fail_at
from kgcausal.io.rdf.terms import is_blank, is_literal, local_names, namespaces, without_prefix
from kgcausal.io.triples import Triples

_USERS_FOUND = 0.1  # a smaller share of users among the entities is a coincidence of names


def checked_links(links: pd.DataFrame) -> pd.DataFrame:
    """An item has one entity. An entity may stand for several items, such as two releases."""
    links = links[["item", "entity"]].dropna().astype("str").drop_duplicates()
    if (clashes := links["item"].duplicated()).any():
        fail_at(links, clashes, "item", "is already linked to another entity")
    return links


def prefix_of(iris: Iterable[pd.Series], ids: pd.Index, kind: str) -> str | None:
    """What stands before these ids in the IRIs that end in them: "" if nothing, None if none do."""
    counts = _prefix_counts(iris, ids)
    if "" in counts.index or not len(counts):
        return "" if len(counts) else None
    if len(counts) > 1:
        options = ", ".join(f"{prefix} ({count:,})" for prefix, count in counts[:5].items())
        raise DataError(
            f"{kind} ids end the IRIs of several namespaces: {options}. "
            f"Say which in graph.toml, as {kind}_prefix under [rdf]"
        )
    return counts.index[0]


def _prefix_counts(iris: Iterable[pd.Series], ids: pd.Index) -> pd.Series:
    found = [pd.Series([], dtype="str")]
    for terms in iris:
        terms = terms[~(is_literal(terms) | is_blank(terms))]
        found.append(terms[among(terms, ids) | among(local_names(terms), ids)])
    terms = pd.concat(found).drop_duplicates()
    return namespaces(terms).mask(among(terms, ids), "").value_counts()


def item_entities(triples: Triples, items: pd.Index, prefix: str | None) -> pd.DataFrame:
    """Links by id: the entity is the item's id, or an IRI that ends in it."""
    for column in ("head", "tail") if triples.is_rdf else ():
        if prefix is None:
            prefix = prefix_of(triples.distinct(column), items, "item")
    return _named(triples, items, prefix or "").rename(columns={"id": "item"})


def user_entities(triples: Triples, users: pd.Index, prefix: str | None) -> pd.Series:
    """Without a prefix, ids that are numbers are not sought: any entity might have that number."""
    if prefix is not None:
        return _named(triples, users, prefix)["entity"]
    named = users[~users.str.isdigit()]
    if len(named) and triples.is_rdf:
        terms = (block for column in ("head", "tail") for block in triples.distinct(column))
        prefix = next(iter(_prefix_counts(terms, named).index), None)
    found = _named(triples, named, prefix or "")["entity"]
    return found if len(found) >= _USERS_FOUND * len(users) else found[:0]


def _named(triples: Triples, ids: pd.Index, prefix: str) -> pd.DataFrame:
    found = [pd.DataFrame(columns=["id", "entity"], dtype="str")]
    for column in ("head", "tail") if len(ids) else ():
        for terms in triples.distinct(column, prefix):
            names = without_prefix(terms, prefix) if prefix else terms
            found.append(pd.DataFrame({"id": names, "entity": terms})[among(names, ids)])
    return pd.concat(found).drop_duplicates()
