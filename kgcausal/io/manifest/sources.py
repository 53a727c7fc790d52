"""Open the files that a manifest names, whatever their form, and keep count of what was read."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from kgcausal.base.errors import DataError
from kgcausal.graph.schema import Schema, conform
from kgcausal.io import arrays
from kgcausal.io.dialect import Conventions
from kgcausal.io.knowledge.linking import prefix_of
from kgcausal.io.knowledge.naming import Names
from kgcausal.io.manifest.spec import Interactions, Manifest, Source
from kgcausal.io.rdf import terms
from kgcausal.io.rdf.files import is_rdf, read_triples
from kgcausal.io.tables import labelled, read_table, renamed
from kgcausal.io.text import suffix_of
from kgcausal.io.triples import COLUMNS, Triples

_TRIPLES = Schema(("head", "relation"), ("tail",))


class Sources(ExitStack):
    def __init__(self, manifest: Manifest, folder: Path, overrides: Conventions) -> None:
        super().__init__()
        self.files: list[dict[str, Any]] = []
        self.predicates: set[str] = set()  # those that tables were read from
        self.ids: Callable[[str], pd.Index] | None = None  # once the interactions are read
        self._manifest, self._folder, self._overrides = manifest, folder, overrides
        self._triples: dict[tuple[str, ...], Triples] = {}

    def _settled(self, source: Source) -> Any:
        """The caller's conventions come first, then the section's, then the manifest's."""
        chosen = {
            name: value
            for level in (self._manifest, source, self._overrides)
            for name in Conventions.model_fields
            if (value := getattr(level, name)) is not None
        }
        return source.model_copy(update=chosen)

    def _count(self, file: str, name: str, rows: int) -> None:
        self.files.append({"file": file, "table": name, "rows": rows})

    def table(self, source: Source, schema: Schema, name: str) -> pd.DataFrame:
        table = conform(self._read(self._settled(source), schema), schema, name)
        self._count(", ".join(source.file), name, len(table))
        return table

    def _read(self, source: Source, schema: Schema) -> pd.DataFrame:
        path = self._folder / source.file[0]
        if is_rdf(path):
            return labelled(self._from_rdf(source, schema, path), path, source)
        if len(source.file) > 1 or source.query or source.predicate:
            raise DataError(f"{path} is not RDF, so it takes no query, predicate or other files")
        if suffix_of(path) == ".npy":
            return labelled(arrays.read_npy_features(path), path, source)
        if not isinstance(source, Interactions) or source.format == "table":
            return read_table(path, schema, source)
        if source.format == "lists":
            return labelled(arrays.read_item_lists(path, source.codec), path, source)
        propensities = self._folder / source.propensities if source.propensities else None
        return labelled(arrays.read_ratings_matrix(path, propensities, source.codec), path, source)

    def triples(self, source: Source) -> Triples:
        if source.file not in self._triples:
            source, paths = self._settled(source), [self._folder / file for file in source.file]
            if len(kinds := {is_rdf(path) for path in paths}) > 1:
                raise DataError(f"{', '.join(source.file)}: give RDF and tables a section each")
            triples = self._triples[source.file] = self.enter_context(Triples(kinds.pop()))
            for scope, (file, path) in enumerate(zip(source.file, paths, strict=True)):
                if triples.is_rdf:
                    triples.add(file, read_triples(path, source.codec, scope))
                else:
                    table = conform(read_table(path, _TRIPLES, source), _TRIPLES, file)
                    rows = table[list(COLUMNS)].dropna().astype("str")
                    triples.add(file, [pa.Table.from_pandas(rows, preserve_index=False)])
                self._count(file, "triples", triples.counts[file])
        return self._triples[source.file]

    def _from_rdf(self, source: Source, schema: Schema, path: Path) -> pd.DataFrame:
        triples = self.triples(source)
        if source.query is not None:
            from kgcausal.io.rdf.query import iris_in, select

            table = select(triples, source.query, str(path))
            self.predicates |= iris_in(source.query)
        elif source.predicate and len(schema.required) == 2:
            named = terms.predicates_named(triples, source.predicate)
            for name in (name for name, found in named.items() if not found):
                raise DataError(f"{path} has no predicate {name!r}")
            predicates = {iri for found in named.values() for iri in found}
            self.predicates |= predicates
            table = triples.where(relation=predicates)[["head", "tail"]]
            table = table.set_axis(list(schema.required), axis=1).set_axis(table.index + 1)
        else:
            ways = "a predicate or a query" if len(schema.required) == 2 else "a query"
            raise DataError(f"{path} is RDF: give {ways} to choose this table's rows")
        table, names = renamed(table, path, schema, source.columns), None
        for column in table:
            kind = {"friend": "user"}.get(role := schema.column_for(column), role)
            if kind in ("user", "item"):
                prefix = getattr(self._manifest.rdf, f"{kind}_prefix")
                if prefix is None and self.ids is not None:
                    prefix = prefix_of([table[column].dropna()], self.ids(kind), kind)
                table[column] = terms.without_prefix(table[column], prefix)
            elif kind != "entity":
                names = names or Names(triples, self._manifest.rdf.language)
                table[column] = names.of_terms(table[column]).reindex(table[column]).array
        return table
