"""Names for entities and relations. Different things never end up with one name."""

from __future__ import annotations

import pandas as pd

from kgcausal.graph.ids import among
from kgcausal.io.rdf.terms import RDF, is_blank, is_literal, labels_of, literal_text, local_names
from kgcausal.io.triples import Triples

# A relation may be a path of predicates, through blank nodes, and a step may run backwards.
THEN, BACKWARDS = "\x1f", "\x1e"
_NO_LABELS = pd.Series([], index=pd.Index([], dtype="str"), dtype="str")


class Names:
    def __init__(
        self,
        triples: Triples,
        language: str,
        labels: pd.Series | None = None,
        relation_labels: pd.Series | None = None,
    ) -> None:
        self._triples, self._language = triples, language
        self._labels = _NO_LABELS if labels is None else labels
        predicates = pd.Series(sorted(triples.relations), dtype="str")
        given = self.labels(predicates) if triples.is_rdf else _NO_LABELS
        if relation_labels is not None:
            given = relation_labels.combine_first(given)
        given = given[~given.duplicated(keep=False)]
        self._predicates = self._distinct(predicates, given).to_dict()

    def labels(self, entities: pd.Series) -> pd.Series:
        """Indexed by the entities that have one."""
        given = self._labels[among(self._labels.index, entities)]
        if not self._triples.is_rdf:
            return given
        own = labels_of(self._triples, entities, self._language)
        return pd.concat([given, own[~among(own.index, given.index)]])

    def of_terms(self, terms: pd.Series) -> pd.Series:
        """Indexed by the distinct terms."""
        terms = terms.dropna().drop_duplicates()
        literal = is_literal(terms) & self._triples.is_rdf
        entities = self._distinct(terms[~literal], self.labels(terms[~literal]))
        return pd.concat([entities, literal_text(terms[literal]).set_axis(terms[literal])])

    def of_relation(self, relation: str) -> str:
        steps = [step for step in relation.split(THEN) if not _is_plumbing(step)] or [relation]
        return " ".join(
            self._predicates.get(step.removeprefix(BACKWARDS), step.removeprefix(BACKWARDS))
            + " of" * step.startswith(BACKWARDS)
            for step in steps
        )

    def _distinct(self, entities: pd.Series, labels: pd.Series) -> pd.Series:
        entities = entities.set_axis(entities)
        short = local_names(entities) if self._triples.is_rdf else entities
        names = plain = labels.reindex(entities.index).astype("str").fillna(short)
        # A blank node has no identity but its description, so those of one label are one.
        named = ~is_blank(entities)
        for tag in (short, entities):
            clashes = names.where(named).duplicated(keep=False) & named & (plain != tag)
            if clashes.any():
                names = names.mask(clashes, plain + " (" + tag + ")")
        return names


def _is_plumbing(step: str) -> bool:
    """The links of RDF's lists and containers."""
    return step.startswith((f"{RDF}first", f"{RDF}rest", f"{RDF}value", f"{RDF}_"))
