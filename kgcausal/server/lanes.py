"""Run answers in worker processes, so that a slow request holds up no other.

A request starts in the quick lane. If it overruns there, it starts again in the slow lane, which
has workers of its own. Audits have a third.
"""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from functools import lru_cache, partial

from starlette.exceptions import HTTPException

from kgcausal.base.errors import KgcausalError
from kgcausal.explain import Wording
from kgcausal.models import Recommender
from kgcausal.models.external.histories import HistoryFunction
from kgcausal.runtime.deadline import OutOfTime
from kgcausal.runtime.processes import Pool
from kgcausal.server import requests
from kgcausal.server.answers import Answer, Answers, Reply
from kgcausal.server.batches import Batcher
from kgcausal.whatif import Evaluator

QUICK_SECONDS, SLOW_SECONDS, AUDIT_SECONDS = 0.5, 60.0, 1800.0
_QUICK_WAITING, _SLOW_WAITING, _AUDITS_WAITING = 1024, 32, 4
_AUDITS_KEPT = 16


class Lane:
    def __init__(self, answers: Answers, workers: int, seconds: float, most_waiting: int) -> None:
        self._answers, self._workers, self.seconds = answers, workers, seconds
        self._room = most_waiting
        self._pool = Pool(answers, workers)
        # Workers are forked at the first request, and no caller should wait for that.
        self._pool.submit(Answers.model, None, seconds).result()

    @contextmanager
    def place(self) -> Iterator[None]:
        """Among those who wait."""
        if not self._room:
            raise HTTPException(429, "too many requests are waiting", {"Retry-After": "5"})
        self._room -= 1
        try:
            yield
        finally:
            self._room += 1

    async def run(self, answer: Answer, request: requests.Request) -> Reply:
        with self.place():
            return await self.compute(answer, request)

    async def compute(self, answer: Answer, request: object) -> Reply:
        try:
            return await self._attempt(answer, request)
        except BrokenProcessPool:
            return await self._attempt(answer, request)

    async def _attempt(self, answer: Answer, request: object) -> Reply:
        pool = self._pool
        try:
            return await asyncio.wrap_future(pool.submit(answer, request, self.seconds))
        except BrokenProcessPool:
            if pool is self._pool:
                self._pool = Pool(self._answers, self._workers)
            raise

    def close(self) -> None:
        self._pool.close()


class Lanes:
    def __init__(self, model: Recommender, workers: int, wording: Wording | None = None) -> None:
        answers = Answers(model, wording)
        # A forward pass cannot be stopped halfway.
        self._edits_are_slow = answers.warm_up() > QUICK_SECONDS
        # Starting again would repeat an outside model's calls.
        if isinstance(model.structure, HistoryFunction):
            self._quick = self._slow = Lane(answers, workers, SLOW_SECONDS, _QUICK_WAITING)
        else:
            self._quick = Lane(answers, workers, QUICK_SECONDS, _QUICK_WAITING)
            self._slow = Lane(answers, 2, SLOW_SECONDS, _SLOW_WAITING)
        self._audits = Lane(answers, 1, AUDIT_SECONDS, _AUDITS_WAITING)
        together = partial(self._quick.compute, Answers.explain_together)
        self._batcher = Batcher(together, workers) if Evaluator(model).is_fast else None
        self._kept = lru_cache(_AUDITS_KEPT)(self._new_slot)

    async def run(self, answer: Answer, request: requests.Request) -> Reply:
        is_slow = self._edits_are_slow and getattr(request, "edits", None)
        if self._quick is not self._slow and not is_slow:
            try:
                return await self._quick.run(answer, request)
            except OutOfTime:
                pass
        return await _last_try(self._slow, answer, request)

    async def explain(self, request: requests.Explain) -> Reply:
        """If its batch fails, it goes alone, so that no request suffers for another's fault."""
        if self._batcher is not None:
            with self._quick.place(), suppress(KgcausalError, OutOfTime):
                return await self._batcher.run(request)
        return await self.run(Answers.explain, request)

    @staticmethod
    def _new_slot(_: str) -> list[asyncio.Future[Reply]]:
        return []

    async def report(self, answer: Answer, request: requests.Report) -> Reply:
        """Those who ask for the same report share one run, and its result is kept."""
        slot = self._kept(answer.__name__ + request.model_dump_json(exclude={"format"}))
        if not slot or (slot[0].done() and slot[0].exception()):
            slot[:] = [asyncio.ensure_future(_last_try(self._audits, answer, request))]
        return await asyncio.shield(slot[0])

    def close(self) -> None:
        for lane in {self._quick, self._slow, self._audits}:
            lane.close()


async def _last_try(lane: Lane, answer: Answer, request: requests.Request) -> Reply:
    try:
        return await lane.run(answer, request)
    except OutOfTime:
        advice = "ask for less, such as a smaller budget, or use the library"
        raise HTTPException(422, f"this takes over {lane.seconds:g} s: {advice}") from None
