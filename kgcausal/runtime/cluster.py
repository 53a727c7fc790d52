"""Send shards to a Ray cluster. It needs the extra `ray`."""

from __future__ import annotations

import logging
import pickle
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

import torch

from kgcausal.base.arrays import Ints
from kgcausal.base.errors import KgcausalError, WorkerError, needing_extra
from kgcausal.runtime.shards import CLUSTER, in_order

_KEPT = 3  # functions, each with its model; an audit goes back and forth between a few
_RETRIES = 8


@contextmanager
def on_ray(address: str = "auto") -> Iterator[None]:
    """Run bulk `recommend`, explaining and `audit` on a Ray cluster, with equal results.

    Args:
        address: Of the cluster's head. A process that has joined a cluster already stays in that
            one.

    Returns:
        A context for that work.

    Examples:
        >>> with kc.on_ray():  # doctest: +SKIP
        ...     kc.Explainer(model).export("why.parquet")
    """
    with needing_extra("ray"):
        import ray

    if joins := not ray.is_initialized():
        try:
            _knock(address)
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except (OSError, ValueError) as error:
            raise KgcausalError(f"cannot reach Ray at {address}: {error}") from None
    token = CLUSTER.set(_Ray(ray))
    try:
        yield
    finally:
        CLUSTER.reset(token)
        if joins:
            ray.shutdown()


def _knock(address: str) -> None:
    """Ray itself would keep trying a wrong address for minutes."""
    parts = urlsplit(address if "://" in address else f"//{address}")
    if parts.port:
        socket.create_connection((parts.hostname, parts.port), timeout=10).close()


class _Ray:
    def __init__(self, ray: Any) -> None:
        self._ray, self._task = ray, ray.remote(max_retries=_RETRIES)(_run)
        self._stored = lru_cache(_KEPT)(lambda work: ray.put(ray.cloudpickle.dumps(work)))

    def map(self, work: Callable[..., Any], shards: Sequence[Ints], *more: Any) -> Iterator[Any]:
        # In a list, the reference reaches the worker as it is, not as what it refers to.
        stored, workers = [self._stored(work)], int(self._ray.cluster_resources().get("CPU", 1))
        futures = (self._task.remote(stored, shard, *more).future() for shard in shards)
        try:
            yield from in_order(futures, workers)
        except self._ray.exceptions.RayTaskError as error:
            raise error.cause from error
        except self._ray.exceptions.RayError as error:
            raise WorkerError(f"the Ray cluster could not finish: {error}") from error


@lru_cache(_KEPT)
def _fetched(reference: Any) -> Callable[..., Any]:
    """Once in each worker, so that the model's caches last from shard to shard."""
    import ray

    torch.set_num_threads(1)
    return pickle.loads(ray.get(reference))


def _run(stored: list[Any], *arguments: Any) -> Any:
    return _fetched(stored[0])(*arguments)
