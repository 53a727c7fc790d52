"""What a method needs of the data, or an error that says so."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, triu

from kgcausal.base.arrays import Floats
from kgcausal.base.errors import DataError
from kgcausal.graph import KnowledgeGraph


def column(rows: pd.DataFrame, name: str, model: str) -> Floats:
    if not len(rows):
        return np.empty(0)
    if name not in rows or not pd.api.types.is_numeric_dtype(rows[name]) or rows[name].isna().any():
        raise DataError(f"{model} needs a {name} column, with a number in every interaction")
    return rows[name].to_numpy(dtype=np.float64)


def flags(rows: pd.DataFrame, name: str, model: str) -> Floats:
    if not np.isin(values := column(rows, name, model), (0, 1)).all():
        raise DataError(f"{model} needs 0 or 1 in the {name} column")
    return values


def given_propensities(rows: pd.DataFrame, model: str) -> Floats:
    probabilities = column(rows, "propensity", model)
    for bad in probabilities[(probabilities <= 0) | (probabilities > 1)][:1]:
        raise DataError(f"every propensity must be above 0 and at most 1, and one is {bad:g}")
    return probabilities


def friends_of(graph: KnowledgeGraph, model: str) -> csr_array:
    """Both ways, and without anyone's link to themselves."""
    upper = triu(graph.friends.matrix.maximum(graph.friends.reverse), k=1, format="csr")
    if not upper.nnz:
        raise DataError(f"{model} needs a friends table")
    return upper + upper.T


def check_attributes(graph: KnowledgeGraph, model: str) -> None:
    if not len(graph.item_attributes):
        raise DataError(f"{model} needs item attributes; without them, use lightgcn")
