"""Walk out from the items' entities, keeping only what lies within a few hops."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

import pandas as pd

from kgcausal.base.arrays import Bools
from kgcausal.base.errors import DataError
from kgcausal.graph.ids import among
from kgcausal.io.knowledge.inverses import turned
from kgcausal.io.knowledge.naming import THEN, Names
from kgcausal.io.limits import MAX_NESTING
from kgcausal.io.manifest.spec import Knowledge
from kgcausal.io.rdf import terms
from kgcausal.io.rdf.terms import INVERSE_OF, RDF, is_blank, is_literal
from kgcausal.io.triples import Triples

_LONGEST_LITERAL = 200  # characters; longer ones are descriptions, which no two items share
_TYPE, _NIL = f"{RDF}type", f"{RDF}nil"


class Walk:
    def __init__(
        self,
        triples: Triples,
        spec: Knowledge,
        names: Names,
        items: pd.Series,
        users: pd.Series,
        interactions: Collection[str],
        language: str,
    ) -> None:
        """`items` and `users` are entities, and `interactions` the predicates that join the two."""
        self._triples, self._spec, self._names, self._language = triples, spec, names, language
        self._items, self._users = items, users[~among(users, items)]
        barred = {*interactions} - {_TYPE} | {*terms.naming_predicates(triples), INVERSE_OF}
        self._open = triples.relations - barred - {*self._predicates(spec.exclude, "exclude")}
        self.dropped: Counter[str] = Counter()
        self.folded: dict[str, str] = {}

    def _predicates(self, wanted: Collection[str], key: str) -> list[str]:
        found = terms.predicates_named(self._triples, wanted)
        for name, predicates in found.items():
            predicates += [p for p in self._triples.relations if self._names.of_relation(p) == name]
            if not predicates:
                known = ", ".join(sorted(map(self._names.of_relation, self._triples.relations)))
                files = ", ".join(self._triples.counts)
                raise DataError(
                    f"{files} has no relation {name!r}, which {key} names: it has {known[:300]}"
                )
        return [predicate for predicates in found.values() for predicate in predicates]

    def attributes(self) -> pd.DataFrame:
        """Every triple that touches an item, turned to start from it."""
        outward = self._triples.where(head=self._items, relation=self._open)
        inward = self._triples.where(tail=self._items, relation=self._open)
        inward, self.folded = turned(inward, outward, self._declared_inverses())
        rows = pd.concat([outward, inward], ignore_index=True)
        rows = self._through_blanks(
            self._without_users(rows.drop_duplicates(["head", "relation", "tail"]))
        )
        if self._triples.is_rdf:
            types = rows["tail"].where(rows["relation"] == _TYPE)
            common = types.map(types.value_counts()) == rows["head"].nunique()
            rows = self._drop(rows, common, "types that every item has")
        return self._readable(rows)

    def facts(self, attributes: pd.DataFrame) -> pd.DataFrame:
        """The triples beyond, level by level. None leads back the way that the walk came."""
        levels, visited, rows = [attributes[:0]], self._items, attributes
        for _ in range(self._spec.hops - 1):
            values = rows["tail"].drop_duplicates()
            values = values[~(among(values, visited) | (is_literal(values) & self._triples.is_rdf))]
            beyond = self._triples.where(head=values, relation=self._open)
            rows = self._readable(self._through_blanks(self._without_users(beyond)))
            rows = rows[~among(rows["tail"], visited)]
            visited = pd.concat([visited, values])
            levels.append(rows)
        return pd.concat(levels, ignore_index=True)

    def _declared_inverses(self) -> dict[str, str]:
        stated = self._triples.where(relation=[INVERSE_OF])
        return dict(zip(stated["head"], stated["tail"], strict=True)) | {
            inverse: self._predicates([relation], "inverses")[0]
            for name, relation in self._spec.inverses.items()
            for inverse in self._predicates([name], "inverses")
        }

    def _drop(self, rows: pd.DataFrame, bad: pd.Series | Bools, cause: str) -> pd.DataFrame:
        self.dropped[cause] += int(bad.sum())
        return rows[~bad]

    def _without_users(self, rows: pd.DataFrame) -> pd.DataFrame:
        """A link to a user, or to one user's review, would carry held-out pairs into the graph."""
        if not len(self._users):
            return rows
        lone = rows["tail"].drop_duplicates(keep=False)
        lone = lone[~among(lone, self._items)]
        personal = pd.concat(
            [
                self._users,
                self._triples.where(head=lone, tail=self._users)["head"],
                self._triples.where(head=self._users, tail=lone)["tail"],
            ]
        )
        return self._drop(rows, among(rows["tail"], personal), "triples that lead to a user")

    def _readable(self, rows: pd.DataFrame) -> pd.DataFrame:
        if not self._triples.is_rdf:
            return rows
        rows = rows[rows["tail"] != _NIL]
        texts = rows["tail"][is_literal(rows["tail"])]
        bad = (terms.foreignness(texts, self._language) == terms.FOREIGN) | (
            texts.str.len() > _LONGEST_LITERAL
        )
        bad = bad.reindex(rows.index, fill_value=False)
        return self._drop(rows, bad, "texts that are long or in another language")

    def _through_blanks(self, rows: pd.DataFrame) -> pd.DataFrame:
        """(film, starring, _:role) and (_:role, actor, X) become (film, starring actor, X)."""
        if not self._triples.is_rdf:
            return rows
        done, passed = [], rows[["head", "tail"]][:0]
        for _ in range(MAX_NESTING + 1):
            blank = is_blank(rows["tail"])
            if blank.any():
                blank &= ~among(rows["tail"], self._names.labels(rows["tail"][blank]).index)
            done.append(rows[~blank])
            if not blank.any():
                return pd.concat(done, ignore_index=True)
            # Blank nodes may form a ring.
            passed = pd.concat([passed, rows.loc[blank, ["head", "tail"]]])
            rows = rows[blank][~passed.duplicated().to_numpy()[-blank.sum() :]]
            onward = self._triples.where(head=rows["tail"], relation=self._open - {_TYPE})
            onward = self._without_users(onward).drop(columns="file")
            rows = rows.merge(onward.set_axis(["tail", "step", "end"], axis=1), on="tail")
            rows = rows[rows["end"] != rows["head"]]
            rows = rows.assign(relation=rows["relation"] + THEN + rows["step"], tail=rows["end"])
            rows = rows.drop(columns=["step", "end"])
        raise DataError(
            f"{', '.join(self._triples.counts)} has over {MAX_NESTING} blank nodes in a row"
        )
