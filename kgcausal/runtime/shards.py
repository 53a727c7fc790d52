"""Work on many users in shards, in order: here, on several cores, or on a Ray cluster."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from contextvars import ContextVar
from typing import Any, Protocol

from kgcausal.base.arrays import Ints, slices
from kgcausal.base.errors import WorkerError
from kgcausal.runtime.processes import Pool, can_fork, cores
from kgcausal.runtime.progress import progress_bar

type Work[Result] = Callable[..., Result]

_WORTH_FORKING = 0.5  # seconds of work that are left
_SHARDS_AHEAD = 2  # for each worker


class Cluster(Protocol):
    def map[Result](
        self, work: Work[Result], shards: Sequence[Ints], *more: Any
    ) -> Iterator[Result]: ...


CLUSTER: ContextVar[Cluster | None] = ContextVar("cluster", default=None)


def in_shards[Result](
    work: Work[Result],
    users: Ints,
    size: int,
    description: str | None,
    *more: Any,
    jobs: int | None = 1,
) -> Iterator[Result]:
    """`work(shard, *more)` for each. Without `jobs`, on all cores once the work is long enough."""
    shards, cluster = [users[chunk] for chunk in slices(len(users), size)], CLUSTER.get()
    remote = cluster is not None and len(shards) > 1
    results = (
        cluster.map(work, shards, *more) if cluster and remote else _local(work, shards, more, jobs)
    )
    with progress_bar(description, len(users), "users") as bar:
        for shard, result in zip(shards, results, strict=True):
            bar.update(len(shard))
            yield result


def in_order(futures: Iterable[Future[Any]], workers: int) -> Iterator[Any]:
    """Draws on `futures` only as far as keeps the workers busy, so few results are held."""
    pending: deque[Future[Any]] = deque()
    for future in futures:
        pending.append(future)
        if len(pending) > _SHARDS_AHEAD * workers:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def _local[Result](
    work: Work[Result], shards: Sequence[Ints], more: tuple, jobs: int | None
) -> Iterator[Result]:
    if not shards:
        return
    # The first shard also fills the caches that forked workers then share.
    start = time.perf_counter()
    first = work(shards[0], *more)
    remaining = (time.perf_counter() - start) * (len(shards) - 1)
    yield first
    if jobs is None:
        jobs = cores() if can_fork() and remaining > _WORTH_FORKING else 1
    if (jobs := min(jobs, len(shards) - 1)) <= 1:
        yield from (work(shard, *more) for shard in shards[1:])
        return
    with closing(Pool(work, jobs)) as pool:
        try:
            yield from in_order((pool.submit(shard, *more) for shard in shards[1:]), jobs)
        except BrokenProcessPool as error:
            raise WorkerError(
                "a worker process was killed, perhaps for want of memory: run it again, with "
                "fewer jobs (--jobs) if need be"
            ) from error
