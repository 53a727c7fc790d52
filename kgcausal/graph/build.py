"""Tables in, graph out. Whatever is merged or dropped on the way is counted in its notes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from kgcausal.base.arrays import Bools, Floats
from kgcausal.base.errors import DataError
from kgcausal.graph import cells
from kgcausal.graph.edges import Edges
from kgcausal.graph.ids import AttributeMap, IdMap, among, as_ids
from kgcausal.graph.interactions import Interactions
from kgcausal.graph.knowledge_graph import KnowledgeGraph
from kgcausal.graph.leaks import known_pairs, restated
from kgcausal.graph.log import Log, in_order
from kgcausal.graph.positives import RESPONSES, VERDICTS, Positives
from kgcausal.graph.schema import FILE, NUMBERS, SCHEMAS, conform, fail_at, source_of

_PARTS = ("train", "valid", "test")


def build_graph(
    tables: Mapping[str, pd.DataFrame],
    min_rating: float | None,
    notes: Sequence[str] = (),
    origin: Mapping[str, Any] | None = None,
    day_first: bool | None = None,
    addition: bool = False,
) -> KnowledgeGraph:
    """`tables` is keyed by the names in SCHEMAS, and by features/NAME.

    An `addition` to another graph need not stand by itself, so it may have no interactions.
    """
    builder = _Builder(tables, min_rating, addition)
    builder.notes += notes
    for table in builder.tables.values():
        table.attrs.setdefault("day_first", day_first)
    return builder.build(origin or {})


def named_tables(tables: Mapping[str, Any]) -> dict[str, pd.DataFrame]:
    """From keywords as `from_tables` takes them, to the keys of `build_graph`."""
    features = {f"features/{name}": rows for name, rows in (tables.get("features") or {}).items()}
    named = {name: rows for name, rows in tables.items() if name != "features"} | features
    return {name: rows for name, rows in named.items() if rows is not None}


def _ids(kind: str, *columns: pd.Series) -> IdMap:
    names = [column.cat.categories.astype("str") for column in columns]
    return IdMap(kind, names[0].append(names[1:]))


def _attribute_map(kind: str, tables: list[pd.DataFrame], *heads: pd.Series) -> AttributeMap:
    relations = _ids(kind, *(table["relation"] for table in tables))
    values = _ids("attribute value", *(table["value"] for table in tables), *heads)
    return AttributeMap(
        relations,
        values,
        np.concatenate([relations.find(table["relation"]) for table in tables]),
        np.concatenate([values.find(table["value"]) for table in tables]),
    )


def _without(rows: pd.DataFrame, dropped: Bools) -> pd.DataFrame:
    if not dropped.any():
        return rows
    rows = rows[~dropped]
    return rows.assign(relation=as_ids(rows["relation"]), value=as_ids(rows["value"]))


class _Builder:
    def __init__(
        self, tables: Mapping[str, pd.DataFrame], min_rating: float | None, addition: bool
    ) -> None:
        self.notes: list[str] = []
        self.min_rating, self.addition = min_rating, addition
        self.tables = {
            name: conform(pd.DataFrame(columns=list(schema.required)), schema, name)
            for name, schema in SCHEMAS.items()
        }
        for name, given in tables.items():
            if addition and isinstance(given, pd.DataFrame) and not len(given):
                continue
            table = conform(given, SCHEMAS[name.partition("/")[0]], name)
            if name in ("interactions", "train") and not len(table):
                raise DataError(f"{source_of(table)} is empty: it has no rows")
            if not len(table):
                self.notes.append(f"{source_of(table)} is empty")
            self.tables["train" if name == "interactions" else name] = table
        self.features = {
            name.removeprefix("features/"): table
            for name, table in sorted(self.tables.items())
            if name.startswith("features/")
        }
        self.users = _ids("user", *self._columns("user"), self.tables["friends"]["friend"])
        self.items = _ids("item", *self._columns("item"))

    def _columns(self, column: str) -> list[pd.Series]:
        """A column of ids from every table that has it, but for test."""
        return [
            table[column]
            for name, table in self.tables.items()
            if name != "test" and column in SCHEMAS[name.partition("/")[0]].ids
        ]

    def _note(self, table: pd.DataFrame, count: int, what: str) -> None:
        if count:
            self.notes.append(f"{PurePath(source_of(table)).name}: {what}: {count:,}")

    def build(self, origin: Mapping[str, Any]) -> KnowledgeGraph:
        parsed = {part: self._parsed(self.tables[part]) for part in _PARTS}
        positives = Positives.of(list(parsed.values()), self.min_rating)
        train, valid = (self._interactions(parsed[part], positives) for part in _PARTS[:2])
        test = in_order(parsed["test"])
        self._note_negatives(parsed["test"], positives)
        seen = train.logged.pairs_with(valid.logged)
        seen = seen.pairs_with(known_pairs(self.tables["left_out"], self.users, self.items))
        if not self.addition:
            self._check_parts(train, valid, test, seen, positives)
            self._note_strangers()

        rows, facts = self._labelled("attributes", "value"), self._labelled("triples", "tail")
        leaks = restated(rows, self.users, self.items, seen, test)
        self._note(
            rows, int(leaks.sum()), "rows dropped that name a user and repeat an interaction"
        )
        rows = _without(rows, leaks)
        self._note_item_facts(rows, facts)
        attributes = _attribute_map("relation", [rows, facts], facts["head"])
        user_rows = self._user_rows()
        user_vocabulary = _attribute_map("user column", [user_rows])
        features = {name: self._features(table) for name, table in self.features.items()}
        has_features = np.array([~np.isnan(values[:, 0]) for values in features.values()])
        has_features = has_features.reshape(len(features), len(self.items)).T
        having, had = np.nonzero(has_features)
        return KnowledgeGraph(
            users=self.users,
            items=self.items,
            attributes=attributes,
            user_vocabulary=user_vocabulary,
            modality_names=IdMap("modality", features),
            train=train,
            valid=valid,
            seen=seen,
            item_attributes=self._edges(rows, "item", self.items, attributes),
            user_attributes=self._edges(user_rows, "user", self.users, user_vocabulary),
            facts=self._edges(facts, "head", attributes.values, attributes),
            friends=self._edges(self.tables["friends"], "user", self.users, self.users),
            modalities=Edges.build(having, had, has_features.shape),
            features=features,
            titles=self._titles(),
            test_log=test,
            positives=positives,
            notes=tuple(self.notes),
            origin=origin,
        )

    def _note_strangers(self) -> None:
        """Ids that are spelt differently in two tables would otherwise pass as new nodes."""
        for name, column in (("attributes", "item"), ("items", "item"), ("users", "user")):
            names = self.tables[name][column].cat.categories
            if len(names) and not among(names, self.tables["train"][column].cat.categories).any():
                self._note(self.tables[name], len(names), f"{column}s, not one of them in train")

    def _note_item_facts(self, rows: pd.DataFrame, facts: pd.DataFrame) -> None:
        heads = facts["head"].cat.categories
        values = rows["value"].cat.categories.append(facts["value"].cat.categories)
        lost = among(heads, self.items.index) & ~among(heads, values)
        cause = "heads that are items, not values (make them attributes, or use [knowledge])"
        self._note(facts, int(lost.sum()), cause)

    def _parsed(self, table: pd.DataFrame) -> pd.DataFrame:
        table = table.copy(deep=False)
        for column in table.columns.drop(["user", "item"]):
            if column == "timestamp":
                table[column] = cells.timestamps(table, column)
            elif column in NUMBERS:
                table[column] = cells.numbers(table, column)
            elif column.lower() in RESPONSES + VERDICTS:
                table[column] = cells.flags(table, column)
            else:
                table[column] = cells.numbers_or_text(table, column)
        if self.min_rating is not None and len(table):
            if "rating" not in table:
                raise DataError(f"{source_of(table)} has no 'rating' column to apply min_rating to")
            if table["rating"].isna().any():
                fail_at(table, table["rating"].isna(), "rating", "is empty, and min_rating is set")
        return table

    def _interactions(self, table: pd.DataFrame, positives: Positives) -> Interactions:
        rows = Interactions.in_log(Log.of_table(table, self.users, self.items), positives)
        self._note(table, len(table) - len(rows.logged), "rows repeat a pair, which counts once")
        self._note_negatives(table, positives)
        return rows

    def _note_negatives(self, table: pd.DataFrame, positives: Positives) -> None:
        low, no = int((~positives.rated_high(table)).sum()), int(positives.says_no(table).sum())
        self._note(table, low, f"rows rated under {self.min_rating or 0:g}, which are no positives")
        self._note(table, no, f"rows with a {positives.flag} of 0 or less, which are no positives")

    def _check_parts(
        self,
        train: Interactions,
        valid: Interactions,
        test: pd.DataFrame,
        seen: Edges,
        positives: Positives,
    ) -> None:
        if not len(train):
            wanted = f"a rating of at least {self.min_rating}"
            wanted = f"a {positives.flag} above 0" if self.min_rating is None else wanted
            raise DataError(f"{source_of(self.tables['train'])} has no row with {wanted}")
        repeats = (valid.matrix * train.logged.matrix).nnz if len(valid) else 0
        self._note(self.tables["valid"], repeats, "rows also in train, which validation skips")
        if not len(test):
            return
        given, known = self.tables["test"], known_pairs(test, self.users, self.items)
        unknown = (self.users.find(test["user"]) < 0) | (self.items.find(test["item"]) < 0)
        self._note(given, int(unknown.sum()), "rows with an unknown user or item, scored as misses")
        repeats = (known.matrix * seen.matrix).nnz
        self._note(given, repeats, "rows also in train or valid, which evaluation skips")

    def _labelled(self, name: str, column: str) -> pd.DataFrame:
        """The rows of a table that have a value, in a column named so."""
        table = self.tables[name]
        self._note(table, int(table[column].isna().sum()), f"rows dropped for an empty {column}")
        return table.assign(value=table[column]).dropna(subset="value")

    def _edges(
        self, table: pd.DataFrame, column: str, sources: IdMap, targets: AttributeMap | IdMap
    ) -> Edges:
        found = targets.find(table["friend"] if isinstance(targets, IdMap) else table)
        data = None
        if column == "item":  # for the placebo test, which says where a join went wrong
            data = pd.DataFrame({"row": np.arange(len(table), dtype=np.int32)})
            data = data.assign(file=as_ids(table[FILE]).array) if FILE in table else data
        edges = Edges.build(sources.find(table[column]), found, (len(sources), len(targets)), data)
        self._note(table, len(table) - len(edges), "repeated rows merged")
        return edges

    def _one_row_each(self, table: pd.DataFrame, key: str) -> pd.DataFrame:
        if not table[key].duplicated().any():
            return table
        distinct = table.drop_duplicates()
        if (clashes := distinct[key].duplicated()).any():
            fail_at(distinct, clashes, key, "has an earlier row with other values")
        self._note(table, len(table) - len(distinct), "repeated rows merged")
        return distinct

    def _user_rows(self) -> pd.DataFrame:
        """The users table, one row for each cell that is filled."""
        table = self._one_row_each(self.tables["users"], "user")
        labels = {name: as_ids(table[name]).astype("str") for name in table.columns.drop("user")}
        columns = [
            pd.DataFrame({"user": table["user"], "relation": name, "value": values}).dropna()
            for name, values in labels.items()
        ]
        empty = pd.DataFrame(columns=["user", "relation", "value"])
        rows = pd.concat(columns or [empty], ignore_index=True)
        rows = pd.DataFrame({name: as_ids(rows[name]) for name in rows})
        rows.attrs = table.attrs
        return rows

    def _titles(self) -> tuple[str, ...]:
        titles = np.array(list(self.items), dtype=object)
        if "title" in (table := self.tables["items"]):
            table = table[["item"]].assign(title=as_ids(table["title"])).dropna()
            table = self._one_row_each(table, "item")
            titles[self.items.find(table["item"])] = table["title"].to_numpy(dtype=object)
        return tuple(titles)

    def _features(self, table: pd.DataFrame) -> Floats:
        table = self._one_row_each(table, "item")
        columns = table.columns.drop("item")
        if not len(columns):
            raise DataError(f"{source_of(table)} has no columns of numbers after 'item'")
        values = np.full((len(self.items), len(columns)), np.nan, dtype=np.float32)
        rows = self.items.find(table["item"])
        if all(pd.api.types.is_float_dtype(dtype) for dtype in table.dtypes[columns]):
            values[rows] = table[columns].to_numpy()
            columns = columns.where(~np.isfinite(values[rows]).all(axis=0))
        for place in np.flatnonzero(columns.notna()):
            column = columns[place]
            parsed = cells.numbers(table, column)
            if parsed.isna().any():
                fail_at(table, parsed.isna(), column, "is empty")
            values[rows, place] = parsed
        return values
