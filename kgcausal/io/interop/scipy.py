"""A sparse matrix of users by items, as implicit and scikit-learn have them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import pandas as pd
from scipy.sparse import csr_array, issparse

from kgcausal.base.errors import DataError
from kgcausal.graph import KnowledgeGraph
from kgcausal.graph.ids import Id, as_list

Axis = Iterable[Id] | int | None  # ids in the order of the rows; or a count, for ids from 0


def axis_ids(kind: str, given: Axis, size: int) -> pd.Index:
    given = range(size if given is None else given) if isinstance(given, int | None) else given
    ids = pd.Index(as_list(given.tolist() if hasattr(given, "tolist") else given), dtype="str")
    if len(ids) != size:
        raise DataError(f"there are {size:,} {kind}s, but {len(ids):,} ids for them")
    if not ids.is_unique:
        raise DataError(f"the {kind} id {ids[ids.duplicated()][0]!r} is given twice")
    return ids


def from_scipy(
    matrix: Any, user_ids: Axis = None, item_ids: Axis = None, **tables: Any
) -> KnowledgeGraph:
    """Build a graph from a users x items matrix.

    Args:
        matrix: Entries other than 0 are interactions, and their values ratings unless all are 1.
        user_ids, item_ids: By default, a row's or a column's number is its id.
        **tables: Further tables and options, as in `KnowledgeGraph.from_tables`.

    Returns:
        The graph.

    Examples:
        >>> copy = kc.from_scipy(graph.to_scipy(), graph.users, graph.items)
        >>> copy.history("7") == graph.history("7")
        True
    """
    if not issparse(matrix) or matrix.ndim != 2:
        raise DataError(f"give a sparse matrix of users by items, not a {type(matrix).__name__}")
    entries = csr_array(matrix, copy=True)
    entries.sum_duplicates()
    entries.eliminate_zeros()
    rows, columns = entries.tocoo().coords
    ids = {
        "user": axis_ids("user", user_ids, matrix.shape[0]),
        "item": axis_ids("item", item_ids, matrix.shape[1]),
    }
    train = pd.DataFrame(
        {
            "user": pd.Categorical.from_codes(rows, ids["user"]),
            "item": pd.Categorical.from_codes(columns, ids["item"]),
        }
    )
    if (entries.data != 1).any():
        train["rating"] = entries.data
    everyone = {f"{kind}s": pd.DataFrame({kind: names}) for kind, names in ids.items()}
    return KnowledgeGraph.from_tables(train, **everyone | tables)
