"""Worker processes that each hold one function, and with it the model."""

from __future__ import annotations

import gc
import multiprocessing
import os
import pickle
import signal
import stat
import sys
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from loky import ProcessPoolExecutor
from threadpoolctl import threadpool_limits

# A forked worker starts at once and shares the model's memory. Elsewhere a worker imports torch
# and the caller's main module again.
_CAN_FORK = sys.platform == "linux"

_work: Callable[..., Any]


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def can_fork() -> bool:
    daemon = multiprocessing.current_process().daemon
    return _CAN_FORK and not daemon and not torch.cuda.is_initialized()


class Pool:
    def __init__(self, work: Callable[..., Any], size: int) -> None:
        context = multiprocessing.get_context("fork" if can_fork() else "spawn")
        # multiprocessing's own pickler would move tensors to shared memory, from under the arrays
        # that look into them.
        sent = work if can_fork() else pickle.dumps(work)
        self._executor = ProcessPoolExecutor(
            size, context=context, initializer=_start, initargs=(sent,)
        )

    def submit(self, *arguments: Any) -> Future[Any]:
        with warnings.catch_warnings():
            # Workers use none of the parent's threads, as with torch's own data loaders.
            warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
            return self._executor.submit(_run, *arguments)

    def close(self) -> None:
        """Without waiting for work whose result nobody wants any more."""
        self._executor.shutdown(kill_workers=True)


def _start(work: Callable[..., Any] | bytes) -> None:
    global _work
    _work = pickle.loads(work) if isinstance(work, bytes) else work
    if not isinstance(work, bytes):
        _let_go_of_sockets()
        gc.freeze()  # a collection would write to, and so copy, all of the parent's objects
    torch.set_num_threads(1)
    threadpool_limits(1)  # after a fork, any library's OpenMP would wait for threads that are gone
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_leave_with_parent, daemon=True).start()


def _let_go_of_sockets() -> None:
    """A connection that the parent closes would stay open, unanswered, while a fork holds it.

    The numbers stay taken, since objects of the parent's may yet close them.
    """
    signal.set_wakeup_fd(-1)
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in (int(path.name) for path in Path("/proc/self/fd").iterdir()):
        with suppress(OSError):  # the listing's own descriptor is closed by now
            if descriptor > 2 and stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                os.dup2(nothing, descriptor)


def _leave_with_parent() -> None:
    """A killed parent cannot shut its pool down."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _run(*arguments: Any) -> Any:
    return _work(*arguments)
