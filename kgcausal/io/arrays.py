"""Files that hold a matrix in some form, read as tables."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kgcausal.base.arrays import Floats
from kgcausal.base.errors import DataError
from kgcausal.graph.unbuild import feature_table
from kgcausal.io.delimited import split_lines
from kgcausal.io.text import reading, text_blocks


def read_item_lists(path: Path, encoding: str) -> pd.DataFrame:
    """Lines of `user item item ...`. A user may have no items."""
    blocks, start = [pd.DataFrame(columns=["user", "item"], dtype="str")], 1
    with reading(path, encoding):
        for block in text_blocks(path, encoding):
            lines, places, count = split_lines(block)
            cells = pc.ascii_split_whitespace(lines)
            items = pc.list_slice(cells, 1)
            line = pc.list_parent_indices(items).to_numpy()
            pairs = pa.table(
                {"user": pc.list_element(cells, 0).take(line), "item": items.flatten()}
            )
            blocks.append(pairs.to_pandas().set_axis(start + places[line]))
            start += count
    return pd.concat(blocks)


def read_ratings_matrix(path: Path, propensities: Path | None, encoding: str) -> pd.DataFrame:
    """A row for each user and a column for each item, numbered from 0. A 0 is no rating."""
    ratings = _matrix(path, encoding)
    users, items = np.nonzero(ratings)
    table = pd.DataFrame({"user": users, "item": items, "rating": ratings[users, items]}, users + 1)
    if propensities is not None:
        if (chances := _matrix(propensities, encoding)).shape != ratings.shape:
            raise DataError(f"{propensities} has the shape {chances.shape}, not {ratings.shape}")
        table["propensity"] = chances[users, items]
    return table


def _matrix(path: Path, encoding: str) -> Floats:
    with reading(path, encoding):
        lines = [line for block in text_blocks(path, encoding) for line in block.split("\n")]
    if not any(line.strip() for line in lines):
        raise DataError(f"{path} is empty: it has no rows")
    try:
        return np.loadtxt(lines, ndmin=2, comments=None)
    except ValueError as error:
        cause = str(error).partition(";")[0]
        raise DataError(f"{path} is no matrix of numbers: {cause}") from None


def _open_npy(path: Path) -> np.ndarray:
    """Mapped, not read, so that a header cannot claim more than the file holds."""
    with reading(path):
        try:
            values = np.lib.format.open_memmap(path, mode="r")
        except Exception as error:  # numpy evaluates the header, which can fail in many ways
            raise DataError(f"{path} is no .npy array of numbers: {error}") from None
    if values.ndim != 2 or values.dtype.kind not in "fiub" or not values.size:
        raise DataError(
            f"{path} must hold numbers in rows and columns, not {values.dtype}{values.shape}"
        )
    return values


def read_npy_features(path: Path) -> pd.DataFrame:
    """Row n describes the item whose id is n."""
    values = _open_npy(path)
    with np.errstate(over="ignore", invalid="ignore"):  # what is not finite is refused later
        return feature_table(range(len(values)), np.asarray(values))
