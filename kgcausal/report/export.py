"""Stream explanations to a file, so that a run that was killed can go on where it stopped."""

from __future__ import annotations

import glob
import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from filelock import FileLock, Timeout

from kgcausal.base.arrays import Ints
from kgcausal.base.errors import KgcausalError
from kgcausal.base.files import atomic_write, check_destination
from kgcausal.base.reports import write_text
from kgcausal.explain import Explainer, Explanation
from kgcausal.explain.question import Question
from kgcausal.io.lists import spreadsheet_csv
from kgcausal.io.rdf.explanations import explanation_triples
from kgcausal.io.rdf.files import is_rdf, write_triples
from kgcausal.io.rdf.vocabulary import PREFIXES
from kgcausal.store import fingerprint

_SUFFIXES = (".jsonl", ".ndjson", ".parquet", ".csv", ".html")
_CSV_COLUMNS = (
    "user item rank kind status minimality new_rank replacement text edits scope summary p_value"
)
_ROWS_PER_GROUP = 8192


def _texts(names: str) -> list[tuple[str, pa.DataType]]:
    return [(name, pa.string()) for name in names.split()]


_CHAIN = pa.list_(pa.list_(pa.string()))
_PATH = [
    *_texts("user history_item relation value item"),
    ("history_via", _CHAIN),
    ("item_via", _CHAIN),
]
_FIELDS = [
    *_texts(
        "user item question kind status minimality replacement text summary search reason scope"
        " filter"
    ),
    *((name, pa.int64()) for name in ("k", "rank", "new_rank", "evaluations", "proof_evaluations")),
    *((name, pa.float64()) for name in ("cost", "p_value")),
    ("attributes", pa.list_(pa.struct(_texts("relation value")))),
    (
        "popularity",
        pa.struct({"share": pa.float64(), "users": pa.int64(), "without_history": pa.bool_()}),
    ),
    ("trending", pa.bool_()),
    ("attribute_signal", pa.bool_()),
    ("edits", pa.list_(pa.struct(_texts("op user item head relation value new_value modality")))),
    ("paths", pa.list_(pa.struct(_PATH))),
    ("counterfactual", pa.struct(_texts("item relation value"))),
]
_SCHEMA = pa.schema([*_FIELDS, ("alternatives", pa.list_(pa.struct(_FIELDS)))])


def json_line(why: Explanation) -> str:
    return json.dumps(why.to_dict())


def check_export(path: Path, users: int) -> None:
    if _is_page(path) and users != 1:
        raise KgcausalError(f"cannot write {path}: a page is for one user, so name one (--user)")
    if path.suffix.lower() not in _SUFFIXES and not is_rdf(path, surely=True):
        raise KgcausalError(
            f"cannot write {path}: explanations go to .jsonl, .parquet, .csv, .html or RDF (.ttl)"
        )
    check_destination(path)


def _is_page(path: Path) -> bool:
    return path.suffix.lower() == ".html"


def write_explanations(explanations: Sequence[Explanation], path: Path) -> None:
    check_export(path, len({why.user for why in explanations}) or 1)
    if _is_page(path):
        from kgcausal.report.pages import page

        write_text(page("explanations", explanations), path)
    else:
        _write(map(json_line, explanations), path)


def export_lists(
    explainer: Explainer, path: Path, users: Ints, question: Question, **bulk: Any
) -> dict[str, int]:
    """Explain these users' lists into `path`, and count the results by status.

    They gather in a file beside it, whose name ties it to the model, users and question.
    """
    check_export(path, len(users))
    if _is_page(path):
        (explanations,) = explainer.batches(users, question, **bulk)
        write_explanations(explanations, path)
        return dict(Counter(why.status for why in explanations))
    path.parent.mkdir(parents=True, exist_ok=True)
    explainer.prepare(question)
    job = (
        fingerprint(explainer.model).encode()
        + (question.model_dump_json() + explainer.wording.model_dump_json()).encode()
        + users.tobytes()
    )
    partial = path.with_name(f"{path.name}.{hashlib.sha256(job).hexdigest()[:16]}.partial")
    with _alone(path):
        with partial.open("a+b") as stream:
            last_user, counts = _rewind(stream)
            if last_user is not None:
                users = users[
                    users.tolist().index(explainer.model.graph.users.position(last_user)) :
                ]
            for batch in explainer.batches(users, question, **bulk):
                stream.write("".join(f"{json_line(why)}\n" for why in batch).encode())
                stream.flush()
                counts.update(why.status for why in batch)
            os.fsync(stream.fileno())
        with partial.open(encoding="utf-8") as lines:
            _write((line.rstrip("\n") for line in lines), path)
        for stale in path.parent.glob(f"{glob.escape(path.name)}.{'[0-9a-f]' * 16}.partial"):
            stale.unlink()
    return dict(counts)


@contextmanager
def _alone(path: Path) -> Iterator[None]:
    lock_file = path.with_name(f".{path.name}.lock")
    lock = FileLock(lock_file)
    try:
        lock.acquire(timeout=2)  # the workers of a killed run take a moment to go
    except Timeout:
        raise KgcausalError(f"cannot write {path}: another run is writing it") from None
    try:
        yield
    finally:
        lock.release()
        lock_file.unlink(missing_ok=True)


def _rewind(stream: BinaryIO) -> tuple[str | None, Counter[str]]:
    """Cut off the last user, who may be unfinished. Returns that user, and the counts before."""
    stream.seek(0)
    counts: Counter[str] = Counter()
    statuses: list[str] = []
    user, start, offset = None, 0, 0
    for line in stream:
        try:
            row = json.loads(line)
        except ValueError:
            break
        if row["user"] != user:
            counts.update(statuses)
            user, statuses, start = row["user"], [], offset
        statuses.append(row["status"])
        offset += len(line)
    stream.seek(start)
    stream.truncate()
    return user, counts


def _write(lines: Iterator[str], path: Path) -> None:
    if is_rdf(path, surely=True):
        write_triples(explanation_triples(map(json.loads, lines)), path, PREFIXES)
        return
    groups = iter(lambda: [json.loads(line) for line in islice(lines, _ROWS_PER_GROUP)], [])
    with atomic_write(path) as stream:
        match path.suffix.lower():
            case ".parquet":
                with pyarrow.parquet.ParquetWriter(stream, _SCHEMA) as writer:
                    for rows in groups:
                        writer.write_table(pa.Table.from_pylist(rows, _SCHEMA))
            case ".csv":
                stream.write(_csv([], header=True))
                stream.writelines(map(_csv, groups))
            case _:
                stream.writelines(f"{line}\n".encode() for line in lines)


def _csv(rows: list[dict[str, Any]], header: bool = False) -> bytes:
    table = pd.DataFrame(rows, columns=_CSV_COLUMNS.split()).astype({"new_rank": "Int64"})
    table["edits"] = [json.dumps(edits, ensure_ascii=False) for edits in table["edits"]]
    return spreadsheet_csv(table, header=header).encode()
