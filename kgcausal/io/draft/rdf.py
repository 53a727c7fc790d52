"""Guess what a folder's RDF files are for."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import pandas as pd

from kgcausal.io.rdf.files import read_triples
from kgcausal.io.rdf.terms import local_names, namespaces
from kgcausal.io.triples import Triples

_INTERACTING = (
    r"like|watch|bought|buy|purchas|rated|listen|plays|played|reads?$|view|interact|click"
)


def guess_rdf(paths: list[Path], encoding: str, needs_interactions: bool) -> dict[str, Any]:
    files = [path.name for path in paths]
    sections: dict[str, Any] = {"knowledge": [{"file": files}]}
    if not needs_interactions:
        return sections
    with Triples(is_rdf=True) as triples:
        for scope, path in enumerate(paths):
            triples.add(path.name, read_triples(path, encoding, scope))
        known = pd.Series(sorted(triples.relations), dtype="str")
        likely = known[local_names(known).str.contains(_INTERACTING, case=False)]
        rows = triples.where(relation=likely)
    if not len(rows):
        return sections
    predicate = rows["relation"].mode()[0]
    rows = rows[rows["relation"] == predicate]
    prefixes = {
        f"{kind}_prefix": namespaces(rows[column]).mode()[0]
        for kind, column in (("user", "head"), ("item", "tail"))
    }
    return {"interactions": {"file": files, "predicate": predicate}, **sections, "rdf": prefixes}
