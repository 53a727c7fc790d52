"""The text of a file, gzipped or not, in blocks."""

from __future__ import annotations

import csv
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from kgcausal.base.errors import DataError
from kgcausal.base.files import note_input
from kgcausal.io.limits import FREELY_UNPACKED, MAX_LINE, MAX_UNPACKING
from kgcausal.runtime.progress import progress_bar

BLOCK = 1 << 22


def suffix_of(path: Path) -> str:
    """.csv for train.CSV.gz"""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def reading(path: Path, encoding: str = "utf-8") -> Iterator[None]:
    """Turn what libraries raise about a file into one message."""
    if not path.is_file():
        raise DataError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
    note_input(path)
    try:
        yield
    except UnicodeError:
        raise DataError(
            f"{path} is not {encoding} text: save it as UTF-8, or name its encoding "
            "(--encoding cp1252)"
        ) from None
    except (OSError, EOFError, LookupError, csv.Error, zlib.error, pa.ArrowException) as error:
        raise DataError(f"{path} cannot be read: {error}") from None


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedIOBase]:
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
        yield stream


def check_unpacked(path: Path, size: int) -> None:
    if size > max(FREELY_UNPACKED, MAX_UNPACKING * path.stat().st_size):
        raise DataError(f"{path} unpacks to over {MAX_UNPACKING} times its size: unpack it first")


def text_blocks(path: Path, encoding: str, whole_lines: bool = True) -> Iterator[str]:
    """Without a byte-order mark, and with \\n for every line end."""
    size = None if path.suffix.lower() == ".gz" else path.stat().st_size >> 20
    with (
        open_bytes(path) as stream,
        io.TextIOWrapper(stream, encoding) as text,  # type: ignore[type-var]
        progress_bar(f"Reading {path.name}", size, "MB") as bar,
    ):
        block = text.read(BLOCK).removeprefix("\ufeff")
        while block:
            if len(rest := text.readline(MAX_LINE if whole_lines else 0)) == MAX_LINE:
                raise DataError(f"{path} has a line of over {MAX_LINE:,} characters")
            check_unpacked(path, stream.tell())
            bar.update(BLOCK >> 20)
            yield block + rest
            block = text.read(BLOCK)


class BlockStream(io.RawIOBase):
    """Blocks of bytes as a file, for parsers that pull their input."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._rest = blocks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        self._rest = self._rest or memoryview(next(self._blocks, b""))
        size = len(self._rest) if size < 0 else size
        taken, self._rest = self._rest[:size], self._rest[size:]
        return bytes(taken)
