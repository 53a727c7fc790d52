"""Fold relations that say the same thing in opposite directions into one."""

from __future__ import annotations

from collections.abc import Mapping

import pandas as pd

from kgcausal.io.knowledge.naming import BACKWARDS

_OVERLAP = 0.8  # of the smaller relation's pairs


def turned(
    inward: pd.DataFrame, outward: pd.DataFrame, declared: Mapping[str, str]
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Triples that point at items, as triples from them; and the relations that were folded."""
    rows = inward.rename(columns={"head": "tail", "tail": "head"})
    folded = _mirrored(rows, outward) | {b: a for a, b in declared.items()} | dict(declared)
    relations = {r: folded.get(r, BACKWARDS + r) for r in rows["relation"].unique()}
    used = {r: folded[r] for r in relations if folded.get(r, r) != r}
    return rows.assign(relation=rows["relation"].map(relations).astype("str")), used


def _mirrored(turned_rows: pd.DataFrame, outward: pd.DataFrame) -> dict[str, str]:
    if not (len(turned_rows) and len(outward)):
        return {}
    back, forth = (
        rows[["head", "relation", "tail"]].drop_duplicates() for rows in (turned_rows, outward)
    )
    both = back.merge(forth, on=["head", "tail"]).value_counts(["relation_x", "relation_y"])
    back_sizes, forth_sizes = back["relation"].value_counts(), forth["relation"].value_counts()
    matches = sorted(
        (shared / (back_sizes[inverse] + forth_sizes[relation] - shared), inverse, relation)
        for (inverse, relation), shared in both.items()
        if shared >= _OVERLAP * min(back_sizes[inverse], forth_sizes[relation])
        # One pair that goes both ways says little about a large relation.
        if shared >= min(3, _OVERLAP * max(back_sizes[inverse], forth_sizes[relation]))
    )
    return {inverse: relation for _, inverse, relation in matches}  # the closest match is last
