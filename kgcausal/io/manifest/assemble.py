"""Follow a manifest from its files to a graph."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from kgcausal.base.errors import DataError, NoRowsError
from kgcausal.graph import KnowledgeGraph
from kgcausal.graph.build import build_graph
from kgcausal.graph.ids import among, as_ids
from kgcausal.graph.schema import FILE, SCHEMAS, Schema, fail_at, source_of
from kgcausal.io.dialect import Conventions
from kgcausal.io.knowledge.naming import Names
from kgcausal.io.knowledge.tables import Context, extract
from kgcausal.io.manifest.sources import Sources
from kgcausal.io.manifest.spec import Knowledge, Manifest, Source, Split, Wide
from kgcausal.io.manifest.wide import columns_of, long_rows

LINKS = Schema((), ("entity", "item"))
LABELS = Schema(("entity",), ("label",))
_RELATION_LABELS = Schema(("relation",), ("label",))
_PARTS = ("train", "valid", "test")


def assemble(
    manifest: Manifest,
    folder: Path,
    conventions: Conventions,
    min_rating: float | None = None,
    notes: Sequence[str] = (),
    addition: bool = False,
) -> KnowledgeGraph:
    if manifest.interactions is None and manifest.train is None and not addition:
        raise DataError(f"the manifest of {folder}: give either [interactions] or [train]")
    with Sources(manifest, folder, conventions) as sources:
        assembly = _Assembly(manifest, sources, addition)
        tables = assembly.tables()
    origin = {"files": sources.files, "links": assembly.links}
    min_rating = manifest.min_rating if min_rating is None else min_rating
    return build_graph(tables, min_rating, [*notes, *assembly.notes], origin, addition=addition)


class _Assembly:
    def __init__(self, manifest: Manifest, sources: Sources, addition: bool) -> None:
        self._manifest, self._sources, self._addition = manifest, sources, addition
        self._tables: dict[str, pd.DataFrame] = {}
        self._pieces: dict[str, list[pd.DataFrame]] = {"attributes": [], "triples": [], "items": []}
        self.notes: list[str] = []
        self.links: list[dict[str, Any]] = []

    def tables(self) -> dict[str, pd.DataFrame]:
        manifest = self._manifest
        self._interactions()
        interactions = set(self._sources.predicates)
        self._sources.ids = self._ids
        for items in manifest.items:
            self._items(items)
        if manifest.users is not None:
            self._tables["users"] = self._users(manifest.users)
        for name in ("friends", "left_out"):
            if (source := getattr(manifest, name)) is not None:
                self._tables[name] = self._read(source, name)
        for name, source in manifest.features.items():
            self._tables[f"features/{name}"] = self._read(source, f"features/{name}")
        for source in manifest.attributes:
            self._add_attributes(self._read(source, "attributes"), source)
        if manifest.triples is not None:
            self._pieces["triples"].append(self._read(manifest.triples, "triples"))
        if manifest.knowledge:
            context = Context(self._ids("user"), self._ids("item"), interactions, manifest.rdf)
            for knowledge in manifest.knowledge:
                self._knowledge(knowledge, context)
        return self._tables | {
            name: _joined(parts) for name, parts in self._pieces.items() if parts
        }

    def _read(self, source: Source, name: str) -> pd.DataFrame:
        return self._sources.table(source, SCHEMAS[name.partition("/")[0]], name)

    def _ids(self, kind: str) -> pd.Index:
        """From the tables that have been read so far, but for test."""
        tables = [table for name, table in self._tables.items() if name != "test"]
        tables += [*self._pieces["items"], *self._pieces["attributes"]]
        found = [as_ids(table[kind]).cat.categories for table in tables if kind in table]
        return pd.Index([], dtype="str").append(found).unique()

    def _interactions(self) -> None:
        for name in ("interactions", *_PARTS):
            if (source := getattr(self._manifest, name)) is None:
                continue
            try:
                table = self._read(source, name)
            except NoRowsError:
                if self._addition:
                    continue
                raise
            whole = {"train" if name == "interactions" else name: table}
            for part, rows in (_split(table, source.split) if source.split else whole).items():
                if part in self._tables:
                    both = f"{source_of(rows)} and {source_of(self._tables[part])}"
                    raise DataError(f"{both} both give {part} rows")
                self._tables[part] = rows

    def _add_attributes(self, rows: pd.DataFrame, source: Source) -> None:
        rows = rows[["item", "relation", "value"]].assign(**{FILE: ", ".join(source.file)})
        self._pieces["attributes"].append(rows)

    def _note_unread(self, table: pd.DataFrame, source: Wide, *read: str) -> None:
        used = {
            c for name, a in (source.attributes or {}).items() for c in columns_of(table, name, a)
        }
        if unread := [c for c in table if c not in (*read, *used) and not c.startswith("_")]:
            self.notes.append(
                f"{source.file[0]}: columns that no graph.toml maps: {', '.join(unread)[:200]}"
            )

    def _items(self, source: Wide) -> None:
        table = self._read(source, "items")
        self._note_unread(table, source, "item", "title")
        self._add_titles(table[table.columns.intersection(["item", "title"])])
        if source.attributes:
            self._add_attributes(long_rows(table, "item", source.attributes), source)

    def _add_titles(self, table: pd.DataFrame) -> None:
        """An item keeps the title that an earlier source gave it."""
        for earlier in self._pieces["items"]:
            if "title" in earlier and "title" in table:
                titled = earlier["item"][as_ids(earlier["title"]).notna()].astype("str")
                table = table.assign(title=table["title"].mask(among(table["item"], titled)))
        self._pieces["items"].append(table)

    def _users(self, source: Wide) -> pd.DataFrame:
        table = self._read(source, "users")
        if source.attributes is None:
            return table
        self._note_unread(table, source, "user")
        rows, wide = long_rows(table, "user", source.attributes), table[["user"]].copy()
        for relation, own in rows.groupby("relation"):
            if (again := own.index.duplicated()).any():
                fail_at(own, pd.Series(again), "user", f"has several values for {relation}")
            wide[relation] = own["value"]
        return wide

    def _labels(self, source: Source | None, schema: Schema) -> pd.Series | None:
        if source is None:
            return None
        table = self._sources.table(source, schema, "labels")[list(schema.required)].dropna()
        table = table.astype("str").drop_duplicates(schema.ids[0])
        return table.set_index(schema.ids[0])["label"]

    def _knowledge(self, spec: Knowledge, context: Context) -> None:
        if spec.predicate:
            raise DataError("[knowledge] takes no predicate: choose with relations or query")
        triples = self._sources.triples(spec)
        links = spec.links and self._sources.table(spec.links, LINKS, "links")
        labels = (
            self._labels(spec.labels, LABELS),
            self._labels(spec.relation_labels, _RELATION_LABELS),
        )
        found = extract(
            triples, spec, links, Names(triples, context.rdf.language, *labels), context
        )
        found.titles.attrs = found.facts.attrs = found.attributes.attrs = {
            "source": found.links["file"]
        }
        self._pieces["attributes"].append(found.attributes)
        self._pieces["triples"] += [found.facts] if len(found.facts) else []
        if len(found.titles):
            self._add_titles(found.titles)
        self.links.append(found.links)
        self.notes += found.notes


def _split(table: pd.DataFrame, split: Split) -> dict[str, pd.DataFrame]:
    if split.column not in table:
        raise DataError(f"{source_of(table)} has no column {split.column!r} to split by")
    marks, wanted = as_ids(table[split.column]), {part: getattr(split, part) for part in _PARTS}
    if (bad := ~marks.isin(list(wanted.values()))).any():
        fail_at(table, bad, split.column, f"is none of {', '.join(wanted.values())}")
    parts = {part: table[marks == mark].drop(columns=split.column) for part, mark in wanted.items()}
    return {part: rows for part, rows in parts.items() if len(rows) or part == "train"}


def _joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    joined = pd.concat(tables)
    joined.attrs = {"source": ", ".join(dict.fromkeys(map(source_of, tables)))}
    return joined
