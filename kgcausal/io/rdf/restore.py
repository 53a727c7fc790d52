"""A graph back from the RDF that export.py writes."""

from __future__ import annotations

from pathlib import Path

import pandas as pd

from kgcausal.base.errors import DataError
from kgcausal.graph import KnowledgeGraph
from kgcausal.graph.build import build_graph
from kgcausal.io.rdf.files import read_triples
from kgcausal.io.rdf.terms import LABEL, RDF, without_prefix
from kgcausal.io.rdf.vocabulary import PARTS, PREFIXES, iri


def read_own_rdf(path: Path, encoding: str, min_rating: float | None) -> KnowledgeGraph:
    blocks = [block.to_pandas() for block in read_triples(path, encoding)]
    rows = pd.concat(blocks, ignore_index=True) if blocks else None
    if rows is None or not (rows["relation"] == iri("term", "train")[1:-1]).any():
        raise DataError(
            f"{path} is RDF that kgcausal did not write, so a graph.toml has to say which triples "
            f"are interactions. To draft one, run: kgcausal init {path.parent}"
        )
    tables = {name: table for name, table in _OwnRdf(rows, path).tables().items() if len(table)}
    for table in tables.values():
        table.attrs = {"source": str(path)}
    return build_graph(
        tables,
        min_rating,
        origin={"files": [{"file": path.name, "table": "triples", "rows": len(rows)}]},
    )


class _OwnRdf:
    def __init__(self, rows: pd.DataFrame, path: Path) -> None:
        self._rows, self._path = rows, path

    def _match(self, **columns: str) -> pd.DataFrame:
        """The triples whose three terms start so, under these names and without those starts."""
        starts = [PREFIXES.get(start, start) for start in columns.values()]
        rows = self._rows
        for column, start in zip(rows.columns, starts, strict=True):
            rows = rows[rows[column].str.startswith(start)]
        parts = [without_prefix(rows[c], s.strip('"')) for c, s in zip(rows, starts, strict=True)]
        return pd.DataFrame(dict(zip(columns, parts, strict=True)))

    def _wide(self, kind: str) -> pd.DataFrame:
        cells = self._match(node=kind, column="column", cell='"').drop_duplicates(
            ["node", "column"]
        )
        return cells.pivot(index="node", columns="column", values="cell")

    def tables(self) -> dict[str, pd.DataFrame]:
        term = PREFIXES["term"]
        users = self._match(user="user", _=f"{RDF}type", __=f"{term}User")[["user"]]
        items = self._match(item="item", _=f"{RDF}type", __=f"{term}Item")[["item"]]
        titles = self._match(item="item", _=LABEL, title='"').drop(columns="_")
        columns = self._wide("user").drop(columns="user", errors="ignore")
        tables = {
            "users": users.merge(columns.rename_axis("user").reset_index(), how="left"),
            "items": items.merge(titles, how="left"),
            "attributes": self._match(item="item", relation="relation", value="value"),
            "triples": self._match(head="value", relation="relation", tail="value"),
            "friends": self._match(user="user", _=f"{term}friend", friend="user"),
        }
        for name, rows in self._match(item="item", name="feature", text='"').groupby("name"):
            tables[f"features/{name}"] = pd.concat(
                [rows["item"], rows["text"].str.split(expand=True)], axis=1
            )
        nodes = self._match(node="_:", _=f"{RDF}subject", __="user")[["node"]].drop_duplicates()
        cells = self._wide("_:").drop(columns=["user", "item", "node"], errors="ignore")
        places = self._match(node="_:", _=f"{term}place", place='"').drop_duplicates("node")
        places = pd.to_numeric(places.set_index("node")["place"], errors="coerce")
        about = nodes.join(cells, on="node").sort_values(
            "node", key=lambda names: names.map(places), kind="stable"
        )
        for role, kind in (("subject", "user"), ("object", "item"), ("predicate", "term")):
            ends = self._match(node="_:", _=f"{RDF}{role}", end=kind).drop_duplicates("node")
            about[kind if kind != "term" else "_part"] = (
                about["node"].map(ends.set_index("node")["end"]).astype("str")
            )
        for part in PARTS:
            rows = self._match(user="user", _=f"{term}{part}", item="item").drop(columns="_")
            rows = rows.drop_duplicates()
            more = (
                about[about["_part"] == part]
                .drop(columns=["node", "_part"])
                .dropna(axis=1, how="all")
            )
            tables[part] = rows.merge(more, how="left", on=["user", "item"]) if len(more) else rows
        return tables
