"""Split a text file into columns of text."""

from __future__ import annotations

import csv
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from kgcausal.base.errors import DataError
from kgcausal.io.dialect import Dialect
from kgcausal.io.limits import MAX_COLUMNS, MAX_LINE
from kgcausal.io.text import text_blocks

SPACES = " "  # as a delimiter: any run of spaces and tabs
DELIMITERS = (",", "\t", ";", "|", "::", SPACES)
_HEADER_WITHIN = 50  # lines; a title or notes may stand above the header


@dataclass(frozen=True)
class Header:
    line: int  # 0 where the file has none
    delimiter: str
    names: list[str]


def first_lines(path: Path, encoding: str, count: int = _HEADER_WITHIN) -> dict[int, str]:
    """Those that are not blank, by number."""
    with closing(text_blocks(path, encoding)) as blocks:  # type: ignore[type-var]
        lines = next(blocks, "").split("\n", count)[:count]
    if not (filled := {n: line for n, line in enumerate(lines, start=1) if line.strip()}):
        raise DataError(f"{path} is empty: it has no header and no rows")
    return filled


def cells_of(line: str, delimiter: str) -> list[str]:
    if not _quotes_apply(delimiter):
        return line.split(None if delimiter == SPACES else delimiter)
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter))]
    except csv.Error:  # a very long cell: the line has another delimiter
        return [line]


def _quotes_apply(delimiter: str) -> bool:
    return delimiter != SPACES and len(delimiter.encode()) == 1


def find_header(path: Path, dialect: Dialect, lacks: Callable[[list[str]], int]) -> Header:
    """The first line, under any usual delimiter, that lacks the fewest of the wanted columns."""
    lines = first_lines(path, dialect.codec)
    delimiters = [dialect.delimiter] if dialect.delimiter else DELIMITERS
    if dialect.header is not None:
        names, line = list(dialect.header), next(iter(lines.values()))
        delimiter = min(delimiters, key=lambda mark: abs(len(cells_of(line, mark)) - len(names)))
        return Header(0, delimiter, names)
    headers = [
        Header(number, mark, cells_of(line, mark))
        for mark in delimiters
        for number, line in lines.items()
    ]
    if any(len(header.names) > MAX_COLUMNS for header in headers if header.delimiter != SPACES):
        raise DataError(f"{path} has over {MAX_COLUMNS:,} columns")

    def doubt(header: Header) -> tuple[int, ...]:
        # A title, such as "user item ratings" or "Export;;;", must not pass for the header.
        named = sum(map(bool, header.names))
        spaced = header.delimiter == SPACES and len(delimiters) > 1
        return lacks(header.names), spaced, named < 2, header.line, -named

    return min(headers, key=doubt)


def split_rows(path: Path, header: Header, dialect: Dialect) -> Iterator[tuple[pa.Table, pd.Index]]:
    """Blocks of the rows below the header, each with its rows' numbers."""
    split = _quoted if _quotes_apply(header.delimiter) else _unquoted
    start, skip = header.line + 1, header.line
    for block in _records(path, dialect.codec, header):
        block, skip = "".join(block.split("\n", skip)[skip:]), 0
        if block:
            table, kept, count = split(path, block, start, header, dialect)
            yield (
                table,
                pd.RangeIndex(start, start + count) if kept is None else pd.Index(start + kept),
            )
            start += count


def _records(path: Path, encoding: str, header: Header) -> Iterator[str]:
    """Blocks that end where a row does, not inside a quoted cell that has several lines."""
    mark = f"\\x{{{ord(header.delimiter[0]):x}}}"
    cell = f'("([^"]|"")*"([^"{mark}\\n][^{mark}\\n]*)?|[^"{mark}\\n][^{mark}\\n]*)?'
    cells = f"({cell}[{mark}\\n])*".replace("(", "(?:")
    complete = f"^{cells}{cell}$"
    held, line = "", 1
    for block in text_blocks(path, encoding):
        held += block
        quoted = _quotes_apply(header.delimiter) and '"' in held
        if not quoted or pc.match_substring_regex(pa.scalar(held), complete).as_py():
            yield held
            held, line = "", line + held.count("\n")
        elif len(held) > 4 * MAX_LINE:
            break
    if held:
        good = pc.extract_regex(pa.scalar(held), f"^(?P<good>{cells})")
        line += good["good"].as_py().count("\n")
        raise DataError(f"{path}, row {line}: a quote is not closed")


Split = tuple[pa.Table, np.ndarray | None, int]  # the rows, their places if some are gone, and all


def _ragged(path: Path, row: int, cells: int, header: Header, text: str) -> DataError:
    return DataError(
        f"{path}, row {row}: {cells} cells, but the header has {len(header.names)}: {text[:80]!r}"
    )


def _quoted(path: Path, block: str, start: int, header: Header, dialect: Dialect) -> Split:
    places = [str(place) for place in range(len(header.names))]
    blank: list[int] = []
    ragged: list[pyarrow.csv.InvalidRow] = []

    def on_other_width(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(f" \t{header.delimiter}"):
            ragged.append(row)
            return "error"
        blank.append(row.number - 1)
        return "skip"

    content = block.encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            # Rows have numbers only when one thread reads them.
            pyarrow.csv.ReadOptions(
                column_names=places, use_threads=False, block_size=len(content) + 1
            ),
            pyarrow.csv.ParseOptions(
                delimiter=header.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_other_width,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(places, pa.string())),
        )
    except pa.ArrowInvalid:
        for row in ragged:
            raise _ragged(
                path, start + row.number - 1, row.actual_columns, header, row.text
            ) from None
        raise
    count = len(table) + len(blank)
    return table, np.delete(np.arange(count), blank) if blank else None, count


def split_lines(block: str) -> tuple[pa.Array, np.ndarray, int]:
    """The lines that are not blank, their places, and the number of all lines."""
    lines = pc.split_pattern(pa.array([block.removesuffix("\n")]), "\n").flatten()
    lines = pc.utf8_trim_whitespace(lines)
    kept = np.flatnonzero(pc.binary_length(lines).to_numpy())
    return lines.take(kept), kept, len(lines)


def _unquoted(path: Path, block: str, start: int, header: Header, dialect: Dialect) -> Split:
    lines, kept, count = split_lines(block)
    width = len(header.names)
    if header.delimiter != SPACES:
        cells = pc.split_pattern(lines, header.delimiter)
    else:
        most = width - 1 if dialect.spaces_in else None
        cells = pc.ascii_split_whitespace(
            lines, max_splits=most, reverse=dialect.spaces_in == "first"
        )
    widths = pc.list_value_length(cells).to_numpy()
    for row in np.flatnonzero(widths != width)[:1]:
        raise _ragged(path, start + kept[row], widths[row], header, lines[row].as_py())
    columns = {str(place): pc.list_element(cells, place) for place in range(width)}
    return pa.table(columns), kept, count
