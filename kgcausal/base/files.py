"""Write a file so that readers see the old one or the new one, and never over an input."""

import os
import secrets
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from kgcausal.base.errors import KgcausalError

_LOCK = ".kgcausal-lock"  # beside a draft; if nobody holds it, the writer was killed
_INPUTS: ContextVar[set[Path] | None] = ContextVar("inputs", default=None)
_OUTPUTS: ContextVar[set[Path] | None] = ContextVar("outputs", default=None)


@contextmanager
def protecting_inputs() -> Iterator[None]:
    """Within it, no file is both read and written. That fails as soon as both are known."""
    tokens = _INPUTS.set(set()), _OUTPUTS.set(set())
    try:
        yield
    finally:
        _INPUTS.reset(tokens[0])
        _OUTPUTS.reset(tokens[1])


def note_input(path: Path) -> None:
    """Every reader calls this before it opens a file."""
    if (inputs := _INPUTS.get()) is not None:
        inputs.add(path)
        _check_apart([path], _OUTPUTS.get() or ())


def _check_apart(inputs: Collection[Path], outputs: Collection[Path]) -> None:
    for output in filter(Path.exists, outputs):
        if any(path.exists() and output.samefile(path) for path in inputs):
            raise KgcausalError(f"cannot write {output}: it is one of this command's inputs")


def check_destination(path: Path) -> None:
    """Fail now, before long work, if the result could not be written."""
    if (outputs := _OUTPUTS.get()) is not None:
        outputs.add(path)
        _check_apart(_INPUTS.get() or (), [path])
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
    (_OUTPUTS.get() or set()).discard(path)  # once written, it may be read
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned(path.parent)
    draft = path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.tmp")
    with _drafting(draft):
        with draft.open("xb") as stream:
            if path.exists():
                shutil.copymode(path, draft)  # a private file stays private
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)


@contextmanager
def _drafting(draft: Path, timeout: float = -1) -> Iterator[None]:
    """Hold the draft's lock, and then leave neither behind."""
    from filelock import FileLock  # it would double the time that --help takes

    lock = draft.with_suffix(_LOCK)
    with FileLock(lock, timeout=timeout):
        try:
            yield
        finally:
            draft.unlink(missing_ok=True)
            with suppress(PermissionError):  # Windows removes it on release
                lock.unlink(missing_ok=True)


def _remove_abandoned(folder: Path) -> None:
    for lock in folder.glob(f".*{_LOCK}"):
        with suppress(OSError), _drafting(lock.with_suffix(".tmp"), timeout=0):
            pass
