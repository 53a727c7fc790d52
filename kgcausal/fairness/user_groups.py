"""Groups of users, from columns of the users table. They are fixed before any edit."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from kgcausal.base.arrays import Bools, Ints, row_sizes
from kgcausal.base.errors import KgcausalError
from kgcausal.graph import KnowledgeGraph
from kgcausal.graph.bins import even_edges, spelt

MISSING = "(missing)"
MAX_GROUPS = 200
MIN_GROUP = 30  # by default, a group with fewer tested users is listed and not judged
_MOST_UNBINNED = 25  # numbers with more values are binned; fewer may be codes, such as occupations
_BINS = 4

Grouping = str | Sequence[str]


@dataclass(frozen=True)
class UserGroups:
    name: str
    columns: tuple[str, ...]
    labels: list[str]
    of_user: Ints
    labelled: Bools  # the users who have a value in every column

    @classmethod
    def by(cls, graph: KnowledgeGraph, grouping: Grouping) -> UserGroups:
        """`gender`; `age:25,40` to bin at these edges; `gender*age` or a tuple to cross them."""
        if not isinstance(grouping, str):
            parts = list(grouping)
        else:
            parts = (
                [grouping] if grouping in graph.user_vocabulary.relations else grouping.split("*")
            )
        if not parts:
            raise KgcausalError("a user group needs at least one column")
        columns, labels, codes = zip(*(_column(graph, part) for part in parts), strict=True)
        used, of_user = np.unique(np.column_stack(codes), axis=0, return_inverse=True)
        name = "*".join(parts)
        if len(used) > MAX_GROUPS:
            raise KgcausalError(
                f"{name!r} makes {len(used):,} groups; an audit compares up to {MAX_GROUPS}"
            )
        names = [" & ".join(of[code] for of, code in zip(labels, row, strict=True)) for row in used]
        known = [column < len(of) - 1 for column, of in zip(codes, labels, strict=True)]
        return cls(name, columns, distinct(names), of_user.ravel(), np.all(known, axis=0))


def groupings_of(graph: KnowledgeGraph, given: str | Iterable[Grouping] | None) -> list[UserGroups]:
    """One grouping or several, each once."""
    found = (
        UserGroups.by(graph, one) for one in ([given] if isinstance(given, str) else given or ())
    )
    return list({groups.name: groups for groups in found}.values())


def distinct(labels: Sequence[str]) -> list[str]:
    """Figures are keyed by label, and a value may read like MISSING, a bin or a crossed pair."""
    taken: dict[str, None] = {}
    for label in reversed(labels):
        while label in taken:
            label = f'"{label}"'
        taken[label] = None
    return list(reversed(taken))


def _column(graph: KnowledgeGraph, part: str) -> tuple[str, list[str], Ints]:
    """The column's name, its labels with MISSING last, and each user's label."""
    vocabulary = graph.user_vocabulary
    column, _, edges = (
        (part, "", "") if part in vocabulary.relations else part.strip().partition(":")
    )
    block = vocabulary.of_relation(column)
    held = graph.user_attributes.matrix[:, block]
    if (row_sizes(held) > 1).any():
        raise KgcausalError(f"an edit has given some user two values for {column!r}: use replace")
    labels = [vocabulary[attribute][1] for attribute in range(block.start, block.stop)]
    codes = np.full(len(graph.users), len(labels))
    codes[row_sizes(held) == 1] = held.indices
    numbers = pd.to_numeric(pd.Series(labels), errors="coerce").to_numpy(dtype=np.float64)
    is_number = np.isfinite(numbers)
    if not edges and not (is_number.sum() > _MOST_UNBINNED and is_number.mean() > 0.8):
        return column, [*labels, MISSING], codes
    if not is_number.any():
        raise KgcausalError(f"user column {column!r} holds no numbers to bin")
    values = np.append(numbers, np.nan)[codes]
    try:
        cuts = np.unique(
            [float(edge) for edge in edges.split(",")]
            if edges
            else even_edges(values[np.isfinite(values)], _BINS)
        )
    except ValueError:
        raise KgcausalError(f"bins are given as {column}:25,40, not as {part}") from None
    spans = [f"{spelt(low)} to under {spelt(high)}" for low, high in pairwise(map(float, cuts))]
    bins = [f"under {spelt(cuts[0])}", *spans, f"{spelt(cuts[-1])} and over"]
    # Words among the numbers, such as "unknown", stay groups of their own.
    words = [label for label, number in zip(labels, is_number, strict=True) if not number]
    places = np.where(
        is_number, np.searchsorted(cuts, numbers, "right"), (~is_number).cumsum() + len(cuts)
    )
    return column, [*bins, *words, MISSING], np.append(places, len(bins) + len(words))[codes]
