"""Data-parallel training under torchrun: processes share each batch, and average gradients."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor, distributed

_PLACE = ContextVar("place", default=(0, 1))  # this process's rank, and how many there are


@contextmanager
def data_parallel() -> Iterator[bool]:
    """Train with all of torchrun's processes. Without torchrun it does nothing.

    Returns:
        A context in which all processes make the same calls to `fit`. It gives True in the one that
        should save the model.

    Examples:
        >>> with kc.data_parallel() as first:
        ...     model = kc.LightGCN(steps=20).fit(graph)
        >>> first
        True
    """
    joins = not distributed.is_initialized() and int(os.environ.get("WORLD_SIZE", 1)) > 1
    if joins:
        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
        has_own_gpu = int(os.environ.get("LOCAL_WORLD_SIZE", 1)) <= torch.cuda.device_count()
        distributed.init_process_group("cpu:gloo,cuda:nccl" if has_own_gpu else "gloo")
    joined = distributed.is_initialized()
    place = (distributed.get_rank(), distributed.get_world_size()) if joined else (0, 1)
    token = _PLACE.set(place)
    try:
        yield place[0] == 0
    finally:
        _PLACE.reset(token)
        if joins:
            distributed.destroy_process_group()


@contextmanager
def alone() -> Iterator[None]:
    """For training that the other processes take no part in."""
    token = _PLACE.set((0, 1))
    try:
        yield
    finally:
        _PLACE.reset(token)


def own_share(size: int) -> slice:
    """Of a batch that every process has drawn alike. Too small a one is not shared."""
    rank, processes = _PLACE.get()
    return slice(rank, None, processes) if size >= processes > 1 else slice(None)


def average(tensors: Sequence[Tensor]) -> None:
    """In place, over the processes."""
    if (processes := _PLACE.get()[1]) > 1:
        for values in tensors:
            distributed.all_reduce(values)
            values /= processes


def agreed(value: float, device: torch.device) -> float:
    """One figure for all processes, so that they stop at the same step."""
    if _PLACE.get()[1] == 1:
        return value
    average([values := torch.tensor(value, dtype=torch.float64, device=device)])
    return float(values)
