"""Read one table from a file. Cells stay text, so ids such as 007 and NA survive."""

from __future__ import annotations

import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from kgcausal.base.errors import DataError, NoRowsError
from kgcausal.graph.schema import Schema, missing_column
from kgcausal.io.delimited import find_header, split_rows
from kgcausal.io.dialect import ROW_NUMBER, Dialect
from kgcausal.io.limits import MAX_ROWS, MAX_TABLE_BYTES
from kgcausal.io.text import BLOCK, check_unpacked, open_bytes, reading, suffix_of

_TABLE_FILE = re.compile(r"(.+)\.(csv|tsv|parquet)(\.gz)?", re.IGNORECASE)
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


def table_name(path: Path) -> str | None:
    """`train` for train.csv.gz; None for a file that is no table."""
    match = _TABLE_FILE.fullmatch(path.name)
    return match[1] if match else None


def read_table(path: Path, schema: Schema, dialect: Dialect) -> pd.DataFrame:
    """The table, indexed by the row numbers that a spreadsheet would show."""
    with reading(path, dialect.codec):
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise DataError(f"{path} is over the limit of {MAX_TABLE_BYTES >> 30} GB for a table")
        is_parquet = suffix_of(path) == ".parquet"
        table = _read_parquet(path) if is_parquet else _read_text(path, schema, dialect)
    return labelled(renamed(table, path, schema, dialect.columns), path, dialect)


def labelled(table: pd.DataFrame, path: Path, dialect: Dialect) -> pd.DataFrame:
    """With what later checks on its cells need to know."""
    if not len(table):
        raise NoRowsError(f"{path} is empty: it has no rows")
    table.attrs = {"source": str(path), "day_first": dialect.day_first, "decimal": dialect.decimal}
    return table


def renamed(
    table: pd.DataFrame, path: Path, schema: Schema, columns: Mapping[str, str]
) -> pd.DataFrame:
    """With our names for the mapped columns. Another that goes by such a name steps aside."""
    names = [str(name) for name in table.columns]
    table = table.set_axis(names, axis=1)
    for name in table.columns[table.columns.duplicated()]:
        raise DataError(f"{path} has two columns for {name!r}")
    for ours, theirs in columns.items():
        if theirs not in (*names, ROW_NUMBER):
            has = ", ".join(names)[:200]
            raise DataError(f"{path} has no column {theirs!r} to read as {ours}: it has {has}")
    mapped = {
        ours: np.arange(len(table)) if theirs == ROW_NUMBER else table[theirs]
        for ours, theirs in columns.items()
    }
    rest = table.drop(columns=list(columns.values()), errors="ignore")
    aside = {name: f"{name} (unmapped)" for name in rest if schema.column_for(name) in columns}
    return rest.rename(columns=aside).assign(**mapped)


def _read_parquet(path: Path) -> pd.DataFrame:
    content = bytearray()
    with open_bytes(path) as stream:
        while block := stream.read(BLOCK):
            content += block
            check_unpacked(path, len(content))
    file = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
    if file.metadata.num_rows > MAX_ROWS:
        raise DataError(f"{path} is over the limit of {MAX_ROWS:,} rows")
    table = file.read()
    table.validate(full=True)
    # pandas' own metadata is not trusted. It names a saved index that had no name in this way.
    kept = [name for name in table.column_names if not name.startswith("__index_level_")]
    frame = table.select(kept).replace_schema_metadata().to_pandas(integer_object_nulls=True)
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def _read_text(path: Path, schema: Schema, dialect: Dialect) -> pd.DataFrame:
    def lacking(names: list[str]) -> list[str]:
        found = {*map(schema.column_for, names), *dialect.columns}
        unmapped = [name for name in dialect.columns.values() if name not in (*names, ROW_NUMBER)]
        return [name for name in schema.required if name not in found] + unmapped

    header = find_header(path, dialect, lambda names: len(lacking(names)))
    for column in lacking(header.names):
        if column in schema.required:
            raise missing_column(str(path), column, schema, header.names)
    # A column without a name is a saved index, or what a trailing delimiter leaves.
    names = {
        place: name
        for place, name in enumerate(header.names)
        if name and not name.startswith("Unnamed: ")
    }
    ours = {theirs: ours for ours, theirs in dialect.columns.items()}
    is_id = [schema.column_for(ours.get(name, name)) in schema.required for name in names.values()]
    blocks, numbers = [], []
    for block, rows in split_rows(path, header, dialect) if names else ():
        columns = [pc.utf8_trim_whitespace(block.column(place)) for place in names]
        for column, name, check in zip(columns, names.values(), is_id, strict=True):
            # A stray quote swallows the rows up to the next one.
            if check and (row := pc.index(pc.match_substring(column, "\n"), True).as_py()) >= 0:
                raise DataError(
                    f"{path}, row {rows[row]}: a quote in {name} is not closed on its line"
                )
        filled = sum(pc.binary_length(column).to_numpy() for column in columns) > 0
        block = pa.table(columns, names=list(map(str, names)))
        blocks.append(block if np.all(filled) else block.filter(filled))
        numbers.append(rows if np.all(filled) else rows[filled])
    if not blocks:
        raise NoRowsError(f"{path} is empty: it has no rows")
    table = pa.concat_tables(blocks)
    blocks.clear()

    def converted(place: str, encode: bool) -> pd.Series:
        return (_encoded(table[place]) if encode else table[place]).to_pandas()

    with ThreadPoolExecutor() as pool:
        cells = dict(enumerate(pool.map(converted, table.column_names, is_id)))
    table = None
    pa.default_memory_pool().release_unused()
    frame = pd.DataFrame(cells, copy=False).set_axis(list(names.values()), axis=1)
    frame = frame.set_axis(numbers[0].append(numbers[1:]))
    first = frame.iloc[:, 0]
    if (
        len(frame) > 1
        and _TOTAL.fullmatch(str(first.iloc[-1]))
        and (first == first.iloc[-1]).sum() == 1
    ):
        raise DataError(
            f"{path}, row {frame.index[-1]}: this looks like a row of totals: delete it"
        )
    return frame


def _encoded(ids: pa.ChunkedArray) -> pa.ChunkedArray:
    """Plain numbers hash several times faster as numbers. 007 is not plain."""
    lengths = pc.binary_length(ids)
    padded = pc.and_(pc.starts_with(ids, "0"), pc.greater(lengths, 1))
    plain = pc.and_not(pc.ascii_is_decimal(ids), padded)
    if pc.all(plain).as_py() and pc.max(lengths).as_py() < 19:
        ids = ids.cast(pa.int64())
    return ids.dictionary_encode()
