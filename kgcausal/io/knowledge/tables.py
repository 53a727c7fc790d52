"""One [knowledge] section, as the tables that a graph is built from."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from kgcausal.base.errors import DataError
from kgcausal.graph.health import SAMPLES
from kgcausal.graph.ids import among, places
from kgcausal.graph.schema import FILE
from kgcausal.io.knowledge.linking import checked_links, item_entities, user_entities
from kgcausal.io.knowledge.naming import Names
from kgcausal.io.knowledge.walk import Walk
from kgcausal.io.manifest.spec import Knowledge, Rdf
from kgcausal.io.manifest.wide import recoded
from kgcausal.io.triples import Triples


@dataclass(frozen=True)
class Context:
    """What the other tables have settled."""

    users: pd.Index
    items: pd.Index
    interactions: set[str]  # the predicates that they were read from
    rdf: Rdf


@dataclass
class Extract:
    attributes: pd.DataFrame
    facts: pd.DataFrame
    titles: pd.DataFrame
    links: dict[str, Any]
    notes: list[str] = field(default_factory=list)


def extract(
    triples: Triples, spec: Knowledge, links: pd.DataFrame | None, names: Names, context: Context
) -> Extract:
    files = ", ".join(triples.counts)
    notes = []
    if links is None:
        links = item_entities(triples, context.items, context.rdf.item_prefix)
    else:
        notes = _link_notes(links, spec, context.items)
        links = checked_links(links)
    users = user_entities(triples, context.users, context.rdf.user_prefix)
    entities = links["entity"].drop_duplicates()
    walk = Walk(triples, spec, names, entities, users, context.interactions, context.rdf.language)
    rows = walk.attributes() if spec.query is None else _selected(triples, spec.query, entities)
    if not len(rows):
        raise DataError(
            f"{files} says nothing of any item (such as {context.items[0]!r}): "
            "give links from items to its entities, or item_prefix under [rdf]"
        )
    rows = _chosen(rows, spec, names, files)
    facts = walk.facts(rows)
    facts = facts.assign(relation=_renamed(facts["relation"], names))
    notes += [f"{files}: {cause}, dropped: {n:,}" for cause, n in walk.dropped.items() if n]
    if folded := [
        f"{names.of_relation(a)} into {names.of_relation(b)}" for a, b in walk.folded.items()
    ]:
        notes.append(f"{files}: inverse relations folded: {', '.join(sorted(folded))}")
    if unused := max(sum(triples.counts.values()) - len(rows) - len(facts), 0):
        notes.append(
            f"{files}: triples that are labels, repeats or out of items' reach: {unused:,}"
        )

    called = names.of_terms(pd.concat([rows["tail"], facts["tail"]]))
    links = links[among(links["entity"], rows["head"])].sort_values("item")
    labels = names.labels(links["entity"])
    links = links.assign(title=labels.reindex(links["entity"]).array)
    rows = rows.assign(value=called.array.take(places(rows["tail"], called.index)))
    attributes = links.merge(rows, left_on="entity", right_on="head")
    attributes = attributes.rename(columns={"file": FILE})[["item", "relation", "value", FILE]]
    for column in ("head", "tail"):
        facts[column] = called.array.take(places(facts[column], called.index))
    samples = links.iloc[np.unique(np.linspace(0, len(links) - 1, SAMPLES, dtype=int))]
    pairs = zip(samples["item"], samples["title"].fillna(samples["entity"]), strict=True)
    return Extract(
        _recoded(attributes, "value", spec, files),
        _recoded(facts[["head", "relation", "tail"]], "tail", spec, files),
        links[["item", "title"]].dropna(),
        {"file": files, "items": len(links), "samples": [list(pair) for pair in pairs]},
        notes,
    )


def _link_notes(links: pd.DataFrame, spec: Knowledge, items: pd.Index) -> list[str]:
    assert spec.links is not None
    whole = links[["item", "entity"]].notna().all(axis=1).to_numpy()
    shared = links["entity"].duplicated() & ~links.duplicated(["item", "entity"])
    oddities = {
        "rows dropped for an empty cell": ~whole,
        "items that share an entity with an earlier one": whole & shared.to_numpy(),
        "items that no other table has": whole & ~among(links["item"], items),
    }
    return [
        f"{spec.links.file[0]}: {what}, first in row {links.index[odd][0]}: {odd.sum():,}"
        for what, odd in oddities.items()
        if odd.any()
    ]


def _selected(triples: Triples, query: str, entities: pd.Series) -> pd.DataFrame:
    """?item with ?relation and ?value, or with one variable for each relation."""
    from kgcausal.io.rdf.query import select

    files = ", ".join(triples.counts)
    table = select(triples, query, files)
    if "item" not in table or table.shape[1] < 2:
        raise DataError(f"the query on {files} must select ?item, and its attributes beside it")
    if {"relation", "value"} <= set(table):
        table["relation"] = table["relation"].str.strip('"')
    else:
        table = table.melt("item", var_name="relation", value_name=" ").rename(
            columns={" ": "value"}
        )
    rows = table[["item", "relation", "value"]].set_axis(["head", "relation", "tail"], axis=1)
    return rows[among(rows["head"], entities)].dropna().drop_duplicates().assign(file=files)


def _renamed(relations: pd.Series, names: Names) -> pd.Series:
    return relations.map({one: names.of_relation(one) for one in relations.unique()}).astype("str")


def _chosen(rows: pd.DataFrame, spec: Knowledge, names: Names, files: str) -> pd.DataFrame:
    rows = rows.assign(relation=_renamed(rows["relation"], names))
    if spec.relations is None:
        return rows
    wanted, known = [names.of_relation(name) for name in spec.relations], set(rows["relation"])
    for name in set(wanted) - known:
        raise DataError(
            f"no item has {name!r} in {files}: they have {', '.join(sorted(known))[:300]}"
        )
    return rows[rows["relation"].isin(wanted)]


def _recoded(rows: pd.DataFrame, column: str, spec: Knowledge, files: str) -> pd.DataFrame:
    rows = rows.set_axis(pd.RangeIndex(1, len(rows) + 1))
    rows.attrs = {"source": files}
    blocks = [rows[~rows["relation"].isin(list(spec.recode))]]
    for relation, recoding in spec.recode.items():
        values = recoded(rows[column][rows["relation"] == relation], recoding, relation, rows)
        blocks.append(rows.loc[values.index].assign(**{column: values.array}))
    return pd.concat(blocks)
