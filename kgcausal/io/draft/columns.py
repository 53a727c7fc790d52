"""Guess what a column is, from its name and its first cells."""

from __future__ import annotations

import re
from typing import Any

import pandas as pd

from kgcausal.graph import cells
from kgcausal.graph.cells import NO, YES

_NAMES = {
    "user": "user customer member client account reader viewer listener player visitor uid u",
    "item": "item movie film product book article song track album artist game anime recipe "
    "business video course sku isbn asin iid i",
    "rating": "rating stars score bookrating overall",
    "timestamp": "timestamp time date datetime when createdat ts",
    "propensity": "propensity propensityscore",
    "position": "position slot",
    "title": "title name booktitle movietitle productname itemname",
    "friend": "friend trustee followee follows",
    "head": "head subject source h s",
    "relation": "relation predicate property attribute r p",
    "tail": "tail object target t o",
    "value": "value",
    "entity": "entity uri iri",
    "label": "label name",
}
_SEPARATORS = ("|", ";", ",")
_FEW_VALUES = 12  # a column of numbers with no more stays as it is
_BINS = 5


def column_for(role: str, table: pd.DataFrame) -> str | None:
    squeezed = {re.sub(r"[\W_]", "", name.lower()): name for name in reversed(table.columns)}
    endings = ("id", "", "no", "number", "code", "key")
    options = (squeezed.get(word + end) for word in _NAMES[role].split() for end in endings)
    return next(filter(None, options), None)


def is_named_for(role: str, file: str) -> bool:
    return any(word in file.lower() for word in _NAMES[role].split() if len(word) > 3)


def attributes_of(table: pd.DataFrame, several: bool) -> tuple[dict[str, Any], list[str]]:
    """How to read each column of a wide table, and the columns that no two rows share."""
    attributes: dict[str, Any] = {}
    flags, unshared = [], []
    for name, column in table.astype("str").items():
        filled = column[column.notna() & (column != "")]
        numbers = (
            cells.try_numbers(filled.to_frame(), name) if table[name].dtype != object else None
        )
        separator = _separator(filled) if several and numbers is None else None
        if several and len(filled) and filled.str.lower().isin([*YES, *NO]).all():
            flags.append(name)
        elif numbers is not None and numbers.nunique() > _FEW_VALUES and not _is_code(name):
            is_year = (numbers.dropna().between(1500, 2200) & (numbers.dropna() % 1 == 0)).all()
            attributes[name] = {"width": 10} if is_year else {"bins": _BINS}
        elif len(filled) and filled.str.match(r"\d{4}-\d\d-\d\d").all():
            attributes[name] = {"pattern": r"^(\d{4})"}
        elif separator:
            attributes[name] = {"split": separator}
        elif (
            table[name].dtype == object
            or filled.duplicated().any()
            or 0 < len(filled) <= _FEW_VALUES
        ):
            attributes[name] = {}
        else:
            unshared.append(name)
    for name in flags:
        stem = re.split(r"[_:=]", name)[0]
        shared = stem != name and sum(other.startswith(stem) for other in flags) > 1
        attributes.setdefault(stem if shared else "tag", {}).setdefault("flags", []).append(name)
    return attributes, unshared


def _is_code(name: str) -> bool:
    return bool(re.search(r"(?i:(^|[\W_])id$|code|zip)|[a-z]I[dD]$", name))


def _separator(filled: pd.Series) -> str | None:
    """One that leaves fewer values than there were cells, so that "Smith, John" stays whole."""
    for mark in _SEPARATORS:
        joined = filled.str.contains(mark, regex=False)
        if joined.any():
            parts = filled.str.split(mark, regex=False).explode().str.strip()
            alone = parts[joined[parts.index]].isin(filled[~joined]).mean() > 0.5
            if mark == "|" or alone or parts.nunique() < filled.nunique() / 2:
                return mark
    return None
