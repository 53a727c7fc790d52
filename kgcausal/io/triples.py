"""Triples spooled to a temporary file, so that memory holds only those that are asked for."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator
from typing import Any, Self

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

COLUMNS = ("head", "relation", "tail")
_ROWS_AT_ONCE = 200_000
_SCHEMA = pa.schema([(name, pa.string()) for name in COLUMNS])


class Triples:
    """In RDF an IRI is its bare text, a blank node starts with _: and a literal with a quote."""

    def __init__(self, is_rdf: bool) -> None:
        self.is_rdf = is_rdf
        self.counts: dict[str, int] = {}
        self.relations: set[str] = set()
        self._spools: dict[str, Any] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for spool in self._spools.values():
            spool.close()

    def add(self, file: str, blocks: Iterable[pa.Table]) -> None:
        spool = self._spools[file] = tempfile.TemporaryFile()  # noqa: SIM115
        self.counts[file] = 0
        options = pa.ipc.IpcWriteOptions(compression="lz4")
        with pa.ipc.new_stream(spool, _SCHEMA, options=options) as writer:
            for block in blocks:
                writer.write_table(block.cast(_SCHEMA))
                self.counts[file] += len(block)
                self.relations.update(pc.unique(block["relation"]).to_pylist())

    def _blocks(self, rows: int) -> Iterator[tuple[str, pa.Table]]:
        for file, spool in self._spools.items():
            spool.seek(0)
            held: list[pa.RecordBatch] = []
            for batch in pa.ipc.open_stream(spool):
                held.append(batch)
                if sum(map(len, held)) >= rows:
                    yield file, pa.Table.from_batches(held)
                    held = []
            yield file, pa.Table.from_batches(held, _SCHEMA)

    def distinct(self, column: str, prefix: str = "") -> Iterator[pd.Series]:
        """A column's terms that have the prefix, in blocks. A term may be in several blocks."""
        for _, block in self._blocks(_ROWS_AT_ONCE):
            terms = block[column]
            yield pc.unique(terms.filter(pc.starts_with(terms, prefix))).to_pandas()

    def where(self, **allowed: Iterable[str]) -> pd.DataFrame:
        """The triples whose named columns all hold one of the given values, with their files."""
        wanted = {
            column: pc.unique(pa.array(values, pa.string())) for column, values in allowed.items()
        }
        sizes = [len(values) for values in wanted.values()]
        found = [_SCHEMA.append(pa.field("file", pa.string())).empty_table()]
        # Each block hashes the values anew, so blocks are no smaller than they are.
        for file, rows in self._blocks(max([_ROWS_AT_ONCE, *sizes])) if all(sizes) else ():
            for column, values in wanted.items():
                rows = rows.filter(pc.is_in(rows[column], values))
            found.append(rows.append_column("file", pa.repeat(file, len(rows))))
        return pa.concat_tables(found).to_pandas()
