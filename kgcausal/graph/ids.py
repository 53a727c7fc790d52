"""The maps between the user's own ids and positions in arrays."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kgcausal.base.arrays import Bools, Ints
from kgcausal.base.errors import UnknownIdError

Id = str | int


def as_id(value: object) -> str:
    """50, 50.0 and "50" are one id; "007" stays "007"."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def as_ids(column: pd.Series) -> pd.Series:
    """A column as categorical ids. Missing and empty cells become NaN."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, distinct = column.cat.codes.to_numpy(), column.cat.categories
        used = np.bincount(codes.astype(np.int32) + 1, minlength=len(distinct) + 1)[1:] > 0
        if distinct.dtype == "str" and used.all() and _rises(distinct.insert(0, "")):
            return column.rename(None)
    else:
        codes, distinct = pd.factorize(column)
        used = np.ones(len(distinct), dtype=bool)
    if not (pd.api.types.is_string_dtype(distinct) or pd.api.types.is_integer_dtype(distinct)):
        distinct = [as_id(value) for value in distinct]
    names = pd.Series(distinct).astype("str")
    merged, categories = pd.factorize(names.where(used & (names != "")), sort=True)
    codes = np.append(merged, -1).astype(np.int32)[codes]
    return pd.Series(pd.Categorical.from_codes(codes, categories, validate=False), column.index)


def _rises(names: pd.Index) -> bool:
    texts = pa.array(names, pa.large_string())
    return pc.all(pc.less(texts[:-1], texts[1:]), min_count=0).as_py()


def places(names: pd.Series | pd.Index, known: pd.Series | pd.Index) -> Ints:
    """Where each name is among the known ones, or -1. pandas would do this name by name."""
    if not len(names) or names.equals(known):
        return np.arange(len(names))
    wanted, given = (pa.array(values.astype("str"), pa.large_string()) for values in (names, known))
    return pc.index_in(wanted, given).fill_null(-1).to_numpy().astype(np.int64)


def among(names: pd.Series | pd.Index, known: pd.Series | pd.Index) -> Bools:
    return places(names, known) >= 0


def as_list(values: Id | Iterable[Id]) -> list[str]:
    """One id or name, or several, as a list. A lone string is not a list of its letters."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [as_id(values)]
    return [as_id(value) for value in values]


class IdMap:
    """An immutable set of ids. They are sorted as text, so order by position is order by id."""

    def __init__(self, kind: str, ids: Iterable[str]) -> None:
        self.kind = kind
        names = pd.Index(ids if isinstance(ids, pd.Index) else list(ids), dtype="str")
        self.index: pd.Index = names if _rises(names) else names.unique().sort_values()
        self._ids = tuple(self.index.tolist())

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self._ids)}

    @cached_property
    def draws(self) -> np.ndarray:
        """An odd, random-looking number for each id, which is the same in any map."""
        return pd.util.hash_array(np.array(self._ids, dtype=object), categorize=False) | 1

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
        found = places(ids.cat.categories, self.index)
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
        relation, value = self.relation_of.item(position), self.value_of.item(position)
        return self.relations[relation], self.values[value]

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

    def places_of(self, other: AttributeMap) -> Ints:
        """The positions of another map's pairs, all of which are in this one."""
        relations = places(other.relations.index, self.relations.index)[other.relation_of]
        values = places(other.values.index, self.values.index)[other.value_of]
        return np.searchsorted(self._keys, self._key(relations, values))

    def of_relation(self, relation: object) -> slice:
        position = self.relations.position(relation)
        start, stop = np.searchsorted(self.relation_of, [position, position + 1])
        return slice(int(start), int(stop))
