"""Gather the requests for explanations that arrive while the workers are busy.

The solver takes little longer for a batch than for one case. No request waits for others to come.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable

from kgcausal.server.answers import Reply
from kgcausal.server.requests import Explain

_MOST = 16


class Batcher:
    def __init__(self, solve: Callable[[list[Explain]], Awaitable[Reply]], workers: int) -> None:
        """`solve` gives a line for each request."""
        self._solve, self._workers = solve, asyncio.Semaphore(workers)
        self._waiting: dict[str, tuple[list[Explain], asyncio.Future[list[str]]]] = {}

    async def run(self, request: Explain) -> Reply:
        options = request.model_dump_json(exclude={"user", "item"})
        if options not in self._waiting:
            batch: list[Explain] = []
            self._waiting[options] = batch, asyncio.ensure_future(self._lines(options, batch))
        batch, lines = self._waiting[options]
        batch.append(request)
        if (count := len(batch)) == _MOST:
            del self._waiting[options]
        return Reply((await asyncio.shield(lines))[count - 1])

    async def _lines(self, options: str, batch: list[Explain]) -> list[str]:
        async with self._workers:
            if len(batch) < _MOST:
                del self._waiting[options]
            return (await self._solve(batch)).text.split("\n")
