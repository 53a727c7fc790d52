"""Batches whose rows differ in length, in torch, so that they never have to leave the device."""

from __future__ import annotations

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.graph.changes import NONE


def sent(values: np.ndarray, device: torch.device) -> Tensor:
    """On the device, as float64, int64 or bool."""
    dtype = {"f": np.float64, "b": np.bool_}.get(values.dtype.kind, np.int64)
    return torch.from_numpy(np.ascontiguousarray(values, dtype)).to(device)


def at_once(on_cpu: int, device: torch.device) -> int:
    """A chunk's size. A processor wants it in its cache, and a GPU wants few calls."""
    return max(on_cpu, 1) * (1 if device.type == "cpu" else 16)


def positions(count: int, like: Tensor) -> Tensor:
    return torch.arange(count, device=like.device)


def where(mask: Tensor) -> Tensor:
    return mask.nonzero()[:, 0]


def ranges(starts: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
    """Join the ranges [start, start + size): for each value, its range's number and the value."""
    owners = torch.repeat_interleave(sizes)
    return owners, positions(len(owners), sizes) + (starts - sizes.cumsum(0) + sizes)[owners]


def places_in_runs(owners: Tensor) -> Tensor:
    """For sorted owners: 0 for each one's first entry, 1 for its second, and so on."""
    return positions(len(owners), owners) - torch.searchsorted(owners, owners)


def slots_of(columns: Tensor, size: int) -> Tensor:
    """For each of `size` positions, and for NONE: its place among the columns, or their number."""
    slots = columns.new_full([size + 1], len(columns))
    return slots.index_put_((columns,), positions(len(columns), columns))


def lexsort(*keys: Tensor) -> Tensor:
    """A stable order by the first key, then the next."""
    order = keys[-1].argsort(stable=True)
    for key in keys[-2::-1]:
        order = order[key[order].argsort(stable=True)]
    return order


def best_first(scores: Tensor) -> Tensor:
    """Along the last axis. Round-off depends on the batch, so it must not decide the order."""
    return scores.round(decimals=9).argsort(dim=-1, descending=True, stable=True)


class Rows:
    """A sparse matrix on the device, to read rows from."""

    def __init__(self, matrix: csr_array, device: torch.device) -> None:
        parts = matrix.indptr, matrix.indices, matrix.data
        self._starts, self.columns, self.values = (sent(part, device) for part in parts)

    def entries(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """For each entry of these rows, its place in `rows` and in `columns`. NONE has none."""
        starts = self._starts[rows]
        return ranges(starts, (self._starts[rows + 1] - starts).clip(min=0))

    def heads(self, rows: Tensor, width: int) -> Tensor:
        """The first columns of each row, and then NONE."""
        entries = self._starts[rows, None] + positions(width, rows)
        beyond = entries >= self._starts[rows + 1, None]
        return self.columns[entries.masked_fill(beyond, 0)].masked_fill_(beyond, NONE)

    def block(self, rows: Tensor, columns: Tensor, width: int) -> Tensor:
        """Dense, for distinct columns out of `width`."""
        owners, entries = self.entries(rows)
        cells = owners, slots_of(columns, width)[self.columns[entries]]
        block = self.values.new_zeros(len(rows), len(columns) + 1)
        return block.index_put_(cells, self.values[entries])[:, :-1]
