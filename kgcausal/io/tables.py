"""Read one table from a file. Cells stay text, so ids such as 007 and NA survive."""

from __future__ import annotations

import csv
import io
import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from kgcausal.errors import DataError
from kgcausal.graph.schema import Schema, missing_column

_TABLE_FILE = re.compile(r"(.+)\.(csv|tsv|parquet)(\.gz)?", re.IGNORECASE)
_DELIMITERS = ",\t;|"
_HEADER_WITHIN = 50  # lines; a title or notes may stand above the header


def table_name(path: Path) -> str | None:
    """`train` for train.csv.gz; None for a file that is no table."""
    match = _TABLE_FILE.fullmatch(path.name)
    return match[1] if match else None


def read_table(path: Path, schema: Schema, encoding: str = "utf-8") -> pd.DataFrame:
    """The table, indexed by the row numbers that a spreadsheet would show."""
    try:
        is_parquet = path.name.lower().removesuffix(".gz").endswith(".parquet")
        table = _read_parquet(path) if is_parquet else _read_text(path, schema, encoding)
    except UnicodeError:
        raise DataError(
            f"{path} is not {encoding} text: save it as UTF-8, or name its encoding "
            "(--encoding cp1252)"
        ) from None
    except (OSError, LookupError, csv.Error, pa.ArrowException) as error:
        raise DataError(f"{path} cannot be read: {error}") from None
    if not len(table):
        raise DataError(f"{path} is empty: it has no rows")
    table.attrs = {"source": str(path)}
    return table


def _open(path: Path) -> pa.NativeFile:
    return pa.input_stream(path, compression="gzip" if path.suffix.lower() == ".gz" else None)


def _read_parquet(path: Path) -> pd.DataFrame:
    with _open(path) as stream:
        table = pyarrow.parquet.read_table(pa.BufferReader(stream.read_buffer()))
    frame = table.to_pandas()
    frame = frame.reset_index(drop=frame.index.names == [None])
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


@dataclass(frozen=True)
class _Header:
    line: int
    delimiter: str
    names: list[str]


def _find_header(path: Path, schema: Schema, encoding: str) -> _Header:
    """The first line that names the required columns, under any usual delimiter."""
    with io.TextIOWrapper(_open(path), encoding=encoding) as text:
        lines = [line.removeprefix("\ufeff") for line in islice(text, _HEADER_WITHIN)]
    headers = [
        _Header(number, delimiter, next(csv.reader([line], delimiter=delimiter)))
        for number, line in enumerate(lines, start=1)
        if line.strip()
        for delimiter in _DELIMITERS
    ]
    if not headers:
        raise DataError(f"{path} is empty: it has no header and no rows")

    def missing(header: _Header) -> list[str]:
        columns = set(map(schema.column_for, header.names))
        return [column for column in schema.required if column not in columns]

    best = min(headers, key=lambda header: (len(missing(header)), header.line, -len(header.names)))
    if missing(best):
        raise missing_column(str(path), missing(best)[0], schema, best.names)
    if len(lines) == best.line < _HEADER_WITHIN:
        raise DataError(f"{path} is empty: it has no rows")
    return best


def _read_text(path: Path, schema: Schema, encoding: str) -> pd.DataFrame:
    header = _find_header(path, schema, encoding)
    table, rows = _parse(path, header, encoding)
    # A column without a name is a saved index, or what a trailing delimiter leaves.
    named = [
        pc.utf8_trim_whitespace(column).to_pandas().rename(name.strip())
        for name, column in zip(header.names, table.columns, strict=True)
        if name.strip() and not name.startswith("Unnamed: ")
    ]
    frame = pd.concat(named, axis=1).set_axis(rows)
    # A stray quote swallows the rows after it: up to the next one, or to the end of the file.
    for column in named:
        broken = np.flatnonzero(column.str.contains("\n", regex=False))
        is_id = schema.column_for(column.name) in schema.required
        if len(broken) and (is_id or (broken[-1] == len(rows) - 1 and _has_open_quote(path))):
            row = rows[broken[0] if is_id else -1]
            raise DataError(
                f"{path}, row {row}: a quote in {column.name} is not closed on its line"
            )
    filled = (frame != "").any(axis=1)
    return frame if filled.all() else frame[filled]


def _has_open_quote(path: Path) -> bool:
    with _open(path) as stream:
        return stream.read().count(b'"') % 2 == 1


def _parse(path: Path, header: _Header, encoding: str) -> tuple[pa.Table, pd.Index]:
    """The rows below the header, and their numbers."""
    places = [str(place) for place in range(len(header.names))]
    blank: list[int] = []
    ragged: list[pyarrow.csv.InvalidRow] = []

    def on_other_width(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(f" \t{header.delimiter}"):
            ragged.append(row)
            return "error"
        blank.append(row.number)
        return "skip"

    try:
        with _open(path) as stream:
            table = pyarrow.csv.read_csv(
                stream,
                # Rows have numbers only when one thread reads them.
                pyarrow.csv.ReadOptions(
                    skip_rows=header.line, column_names=places, encoding=encoding, use_threads=False
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=header.delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=on_other_width,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(places, pa.large_string())),
            )
    except pa.ArrowInvalid as error:
        if ragged:
            raise DataError(
                f"{path}, row {ragged[0].number}: {ragged[0].actual_columns} cells, "
                f"but the header has {len(places)}: {ragged[0].text[:80]!r}"
            ) from None
        if "UTF8" in str(error):
            raise UnicodeError from None
        raise
    rows = pd.RangeIndex(len(table) + len(blank)) + header.line + 1
    return table, rows.drop(blank) if blank else rows
