"""Explain many users' lists in batches, on several cores once that pays."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from typing import Any, TypeVar

import torch

from kgcausal.arrays import Ints, slices
from kgcausal.progress import progress_bar

Result = TypeVar("Result")

# A forked worker starts at once and shares the model's memory. Elsewhere a worker imports torch
# and the caller's main module again, so workers are started only when asked for.
_CAN_FORK = sys.platform == "linux"
_WORTH_FORKING = 0.5  # seconds of work that are left
_BATCHES_AHEAD = 2  # for each worker

_work: Callable[[Ints], Any]


def in_batches(
    work: Callable[[Ints], Result], users: Ints, batch_size: int, jobs: int | None, on_cpu: bool
) -> Iterator[Result]:
    """`work` for each batch of users, in order. Only a few batches are held at a time."""
    batches = [users[chunk] for chunk in slices(len(users), batch_size)]
    with progress_bar("Explaining", len(users), "users") as bar:
        for batch, result in zip(batches, _results(work, batches, jobs, on_cpu), strict=True):
            bar.update(len(batch))
            yield result


def _results(
    work: Callable[[Ints], Result], batches: Sequence[Ints], jobs: int | None, on_cpu: bool
) -> Iterator[Result]:
    if not batches:
        return
    # The first batch also fills the caches that forked workers then share.
    start = time.perf_counter()
    first = work(batches[0])
    remaining = (time.perf_counter() - start) * (len(batches) - 1)
    yield first
    fork = _CAN_FORK and on_cpu and not multiprocessing.current_process().daemon
    if jobs is None:
        jobs = len(os.sched_getaffinity(0)) if fork and remaining > _WORTH_FORKING else 1
    jobs = min(jobs, len(batches) - 1)
    if jobs <= 1:
        yield from map(work, batches[1:])
        return
    context = multiprocessing.get_context("fork" if fork else "spawn")
    pool = ProcessPoolExecutor(jobs, context, _start_worker, (work,))
    try:
        pending: deque[Future[Result]] = deque()
        for batch in batches[1:]:
            with warnings.catch_warnings():
                # Workers use none of the parent's threads, as with torch's own data loaders.
                warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
                pending.append(pool.submit(_run, batch))
            if len(pending) > _BATCHES_AHEAD * jobs:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(work: Callable[[Ints], Any]) -> None:
    global _work
    _work = work
    torch.set_num_threads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_leave_with_parent, daemon=True).start()


def _leave_with_parent() -> None:
    """A killed parent cannot shut its pool down."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _run(batch: Ints) -> Any:
    return _work(batch)
