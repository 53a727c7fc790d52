"""The maps between the user's own ids and positions in arrays."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kgcausal.arrays import Ints
from kgcausal.errors import UnknownIdError

Id = str | int


def as_id(value: object) -> str:
    """50, 50.0 and "50" are one id; "007" stays "007"."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def as_ids(column: pd.Series) -> pd.Series:
    """A column as categorical ids. Missing and empty cells become NaN."""
    codes, distinct = pd.factorize(column)
    if not pd.api.types.is_string_dtype(distinct):
        distinct = [as_id(value) for value in distinct]
    names = pd.Series(distinct).astype("str")
    merged, categories = pd.factorize(names.mask(names == ""), sort=True)
    ids = pd.Categorical.from_codes(np.append(merged, -1)[codes], categories)
    return pd.Series(ids, index=column.index)


def among(terms: pd.Series, others: pd.Series | pd.Index) -> pd.Series:
    """`terms.isin(others)`, which in pandas walks over the others in Python."""
    wanted, known = (pa.array(values, pa.large_string()) for values in (terms, others))
    return pd.Series(pc.is_in(wanted, known).to_numpy(zero_copy_only=False), terms.index)


def as_list(values: Id | Iterable[Id]) -> list[str]:
    """One id or name, or several, as a list. A lone string is not a list of its letters."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [as_id(values)]
    return [as_id(value) for value in values]


class IdMap:
    """An immutable set of ids. They are sorted as text, so order by position is order by id."""

    def __init__(self, kind: str, ids: Iterable[str]) -> None:
        self.kind = kind
        self._ids = tuple(sorted(set(ids)))

    @cached_property
    def index(self) -> pd.Index:
        return pd.Index(self._ids, dtype="str")

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self._ids)}

    def __len__(self) -> int:
        return len(self._ids)

    def __iter__(self) -> Iterator[str]:
        return iter(self._ids)

    def __getitem__(self, position: int) -> str:
        return self._ids[position]

    def __contains__(self, name: object) -> bool:
        return as_id(name) in self._positions

    def __repr__(self) -> str:
        return f"IdMap({self.kind!r}, {len(self)} ids)"

    def position(self, name: object) -> int:
        try:
            return self._positions[as_id(name)]
        except KeyError:
            known = f"; it has {', '.join(map(repr, self._ids))}" if 0 < len(self) <= 20 else ""
            message = f"unknown {self.kind} {as_id(name)!r}: it is not in the graph{known}"
            raise UnknownIdError(message) from None

    def positions(self, names: Id | Iterable[Id]) -> Ints:
        return np.array([self.position(name) for name in as_list(names)], dtype=np.int64)

    def select(self, names: Id | Iterable[Id] | None) -> Ints:
        """The positions of these ids, each once, in the order given. None selects all."""
        return np.arange(len(self)) if names is None else pd.unique(self.positions(names))

    def find(self, ids: pd.Series) -> Ints:
        """The positions of a column from `as_ids`, with -1 for an unknown or missing id."""
        found = self.index.get_indexer(ids.cat.categories)
        return np.append(found, -1)[ids.cat.codes.to_numpy()]


class AttributeMap:
    """An immutable set of (relation, value) pairs, sorted by relation and then by value."""

    def __init__(self, relations: IdMap, values: IdMap, relation_of: Ints, value_of: Ints) -> None:
        self.relations = relations
        self.values = values
        self._keys = np.unique(self._key(relation_of, value_of))
        self.relation_of, self.value_of = np.divmod(self._keys, max(len(values), 1))

    def _key(self, relations: Ints | int, values: Ints | int) -> Ints:
        return np.asarray(relations, dtype=np.int64) * len(self.values) + values

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, position: int) -> tuple[str, str]:
        return self.relations[self.relation_of[position]], self.values[self.value_of[position]]

    def position(self, relation: object, value: object) -> int:
        relation_position = self.relations.position(relation)
        if value in self.values:
            key = self._key(relation_position, self.values.position(value))
            position = int(np.searchsorted(self._keys, key))
            if position < len(self) and self._keys[position] == key:
                return position
        raise UnknownIdError(f"unknown {relation} {as_id(value)!r}: it is not in the graph")

    def find(self, table: pd.DataFrame) -> Ints:
        """The positions of a table's relation and value columns, all of which are in the map."""
        keys = self._key(self.relations.find(table["relation"]), self.values.find(table["value"]))
        return np.searchsorted(self._keys, keys)

    def of_relation(self, relation: object) -> slice:
        position = self.relations.position(relation)
        start, stop = np.searchsorted(self.relation_of, [position, position + 1])
        return slice(int(start), int(stop))
