"""Write a file so that readers see the old one or the new one, never a part."""

import os
import secrets
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from kgcausal.errors import KgcausalError


def check_destination(path: Path) -> None:
    """Fail now, before long work, if the result could not be written."""
    if path.is_dir():
        raise KgcausalError(f"cannot write {path}: it is a folder")
    if path.exists() and not path.is_file():
        raise KgcausalError(f"cannot write {path}: it is not a regular file")
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise KgcausalError(f"cannot write {path}: {folder} is not a writable folder")


def check_output(path: Path, suffixes: Collection[str], advice: str) -> None:
    """As `check_destination`, for a result that only some kinds of file can hold."""
    if path.suffix.lower() not in suffixes:
        raise KgcausalError(f"cannot write {path}: {advice}")
    check_destination(path)


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    check_destination(path)
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as stream:
            if path.exists():
                shutil.copymode(path, draft)  # a private file stays private
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
