"""Guess which of a folder's files is which table."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from kgcausal.base.errors import DataError
from kgcausal.graph.schema import NUMBERS, SCHEMAS, Schema
from kgcausal.io.delimited import DELIMITERS, cells_of, first_lines
from kgcausal.io.dialect import Conventions, Dialect
from kgcausal.io.draft.columns import attributes_of, column_for, is_named_for
from kgcausal.io.draft.rdf import guess_rdf
from kgcausal.io.layouts.own import files_in
from kgcausal.io.rdf.files import is_rdf
from kgcausal.io.tables import read_table
from kgcausal.io.text import reading, suffix_of

_SUFFIXES = (".csv", ".tsv", ".parquet", ".txt", ".dat")
_ROWS_LOOKED_AT = 200_000
_ANY = Schema(())
_HEADERLESS = ["user", "item", "rating", "timestamp"]


@dataclass
class _File:
    section: dict[str, Any]
    table: pd.DataFrame

    @property
    def name(self) -> str:
        return self.section["file"]

    def columns(self, *roles: str) -> dict[str, str] | None:
        """For each role its column, if all have one."""
        found = {role: name for role in roles if (name := column_for(role, self.table))}
        return found if len(set(found.values())) == len(roles) else None

    def mapped(self, columns: dict[str, str], schema: Schema = _ANY) -> dict[str, Any]:
        needed = {a: b for a, b in columns.items() if schema.column_for(b) != a}
        return self.section | ({"columns": needed} if needed else {})


class Guess:
    def __init__(self, folder: Path, given: Conventions, known: dict[str, Any]) -> None:
        self.manifest: dict[str, Any] = {}
        self.comments: list[str] = []
        self._ids: dict[str, pd.Series] = {}
        paths = files_in(folder)
        files = [self._open(path, given) for path in paths if suffix_of(path) in _SUFFIXES]
        rest = self._interactions([file for file in files if file])
        if rdf := [path for path in paths if is_rdf(path, surely=True)]:
            self.manifest |= guess_rdf(rdf, given.codec, needs_interactions=not self._ids)
        if not self.manifest.keys() & {"interactions", "train"}:
            raise DataError(
                f"no file in {folder} looks like interactions, with a column of users and one of "
                f"items. {' '.join(self.comments)}"
            )
        # Triples first: links and labels attach to them.
        for file in sorted(rest, key=lambda file: not file.columns("head", "relation", "tail")):
            if not (self._knowledge(file, known) or self._side_table(file)):
                self.comments.append(f"Left out {file.name}, with {', '.join(file.table)[:150]}.")
        if "features" in known:
            self.manifest["features"] = known["features"]

    def _open(self, path: Path, given: Conventions) -> _File | None:
        section: dict[str, Any] = {"file": path.name}
        try:
            if suffix_of(path) != ".parquet":
                with reading(path, given.codec):
                    section |= _shape(list(first_lines(path, given.codec).values()))
            dialect = given.model_dump() | {k: v for k, v in section.items() if k != "file"}
            table = read_table(path, _ANY, Dialect(**dialect))
        except DataError as error:
            self.comments.append(f"Left out: {error}.")
            return None
        if "header" not in section:
            section = {"file": path.name}
        return _File(section, table.iloc[:_ROWS_LOOKED_AT])

    def _interactions(self, files: list[_File]) -> list[_File]:
        """The largest table of users and items, or one for each split. Returns the others."""
        rest = []
        for file in sorted(files, key=lambda file: -len(file.table)):
            part = re.search(r"train|val|test|$", file.name.lower())[0]  # type: ignore[index]
            name = {"": "interactions", "val": "valid"}.get(part, part)
            taken = {"interactions", "train"} if name in ("interactions", "train") else {name}
            if not (columns := file.columns("user", "item")) or taken & self.manifest.keys():
                rest.append(file)
                continue
            if not self._ids or name in taken & {"interactions", "train"}:
                self._ids = {kind: file.table[columns[kind]].astype("str") for kind in columns}
            for role in NUMBERS:
                columns |= file.columns(role) or {}
            self.manifest[name] = file.mapped(columns, SCHEMAS["train"])
            if "rating" in columns and "interactions" in taken:
                self.comments.append(
                    "Every row is a positive. For a threshold, add: min_rating = 4"
                )
        return rest

    def _key(self, file: _File, kind: str) -> str | None:
        """The column of users or items: by name, or else the first if it holds their ids."""
        if name := column_for(kind, file.table):
            return name
        first, named = file.table.columns[0], is_named_for(kind, file.name)
        if kind in self._ids and not column_for("user" if kind == "item" else "item", file.table):
            shares = {
                k: ids.isin(set(file.table[first].astype("str"))).mean()
                for k, ids in self._ids.items()
            }
            if shares[kind] > 0.5 and (named or min(shares.values()) < 0.5):
                return first
        return None

    def _knowledge(self, file: _File, known: dict[str, Any]) -> bool:
        if columns := file.columns("head", "relation", "tail"):
            section = file.mapped(columns, SCHEMAS["triples"])
            if known.get("triples", {}).get("file") == file.name and "attributes" in known:
                self.manifest["triples"] = section
            else:
                self.manifest.setdefault("knowledge", []).append(section)
            return True
        for key, roles in (("links", ("item", "entity")), ("labels", ("entity", "label"))):
            if "knowledge" in self.manifest and (columns := file.columns(*roles)):
                self.manifest["knowledge"][-1][key] = file.mapped(columns)
                return True
        return False

    def _side_table(self, file: _File) -> bool:
        user, item = self._key(file, "user"), self._key(file, "item")
        if columns := file.columns("user", "friend"):
            self.manifest["friends"] = file.mapped(columns, SCHEMAS["friends"])
        elif item and (columns := file.columns("relation", "value")):
            section = file.mapped({"item": item, **columns}, SCHEMAS["attributes"])
            self.manifest.setdefault("attributes", []).append(section)
        elif item and not user:
            columns = {"item": item} | (file.columns("title") or {})
            self.manifest.setdefault("items", []).append(self._wide(file, columns, "items"))
        elif user and not item and "users" not in self.manifest and file.table[user].is_unique:
            self.manifest["users"] = self._wide(file, {"user": user}, "users")
        else:
            return False
        return True

    def _wide(self, file: _File, columns: dict[str, str], name: str) -> dict[str, Any]:
        others = file.table.drop(columns=list(columns.values()))
        attributes, unshared = attributes_of(others, several=name == "items")
        if unshared:
            self.comments.append(
                f"Left out of {file.name}, as no two rows agree: {', '.join(unshared)}."
            )
        return file.mapped(columns, SCHEMAS[name]) | {"attributes": attributes}


def _shape(lines: list[str]) -> dict[str, Any]:
    """The delimiter that splits most lines alike, and names if the first is all numbers."""

    def evenness(mark: str) -> int:
        widths = Counter(len(cells_of(line, mark)) for line in lines)
        return max(count * (width > 1) for width, count in widths.items())

    delimiter = max(DELIMITERS, key=evenness)
    first = cells_of(lines[0], delimiter)
    if len(first) < 2 or not all(re.fullmatch(r"[-+]?[\d.]+", cell) for cell in first):
        return {"delimiter": delimiter}
    names = [*_HEADERLESS, *(f"column{n}" for n in range(len(_HEADERLESS), len(first)))]
    return {"delimiter": delimiter, "header": names[: len(first)]}
