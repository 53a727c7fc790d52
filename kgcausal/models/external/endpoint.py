"""A model behind an HTTP address."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cache
from typing import Any

import urllib3

from kgcausal.base.errors import EndpointError, KgcausalError, ScoreError, check_count
from kgcausal.graph import KnowledgeGraph
from kgcausal.models.external.function import from_function
from kgcausal.models.external.history_model import HistoryModel

_PASSING_FAULTS = (408, 429, 500, 502, 503, 504)
_BACKOFF = 0.25  # seconds, doubled with each further try


def from_endpoint(
    url: str,
    graph: KnowledgeGraph,
    *,
    headers: Mapping[str, str] | None = None,
    batch_size: int = 64,
    timeout: float = 30.0,
    retries: int = 3,
    max_calls: int | None = None,
    reads_order: bool | None = None,
) -> HistoryModel:
    """Explain, audit and fix a recommender that is served over HTTP. See docs/own-models.md.

    Args:
        url: It is sent `{"histories": [["50", "181"], ...]}` by POST. It answers with
            `{"items": [...]}`, each history's ranked ids, or `{"scores": [...]}`, a row for each.
        graph: The histories, and the attributes, which the model need not read.
        headers: Sent with each request, such as a token. No redirect is followed.
        batch_size: The most histories in one request.
        timeout: The seconds to wait for a connection, and for an answer.
        retries: How often a request is tried again after a timeout, a 429 or a server's error.
        max_calls: After so many requests, retries aside, any further one is an error.
        reads_order: As in `from_function`.

    Returns:
        A fitted model.

    Examples:
        >>> kc.from_endpoint("recommender:8000", graph)
        Traceback (most recent call last):
        kgcausal.base.errors.KgcausalError: an endpoint's address starts with http:// or https://
    """
    if not str(url).lower().startswith(("http://", "https://")):
        raise KgcausalError("an endpoint's address starts with http:// or https://")
    check_count("retries", retries, minimum=0)
    if not timeout > 0:
        raise KgcausalError(f"timeout must be a positive number of seconds, not {timeout!r}")
    endpoint = _Endpoint(url, dict(headers or {}), timeout, retries)
    return from_function(
        endpoint, graph, batch_size=batch_size, max_calls=max_calls, reads_order=reads_order
    )


@cache
def _connections(process: int) -> urllib3.PoolManager:
    """A forked worker must not use its parent's."""
    return urllib3.PoolManager()


class _Endpoint:
    def __init__(self, url: str, headers: dict[str, str], timeout: float, retries: int) -> None:
        self._url, self._headers, self._timeout = url, headers, timeout
        self._retry = urllib3.Retry(
            retries,
            allowed_methods=None,
            status_forcelist=_PASSING_FAULTS,
            backoff_factor=_BACKOFF,
            raise_on_status=False,
            retry_after_max=int(timeout) + 1,
        )

    def __call__(self, histories: list[list[str]]) -> Any:
        """Errors leave out the address: it may hold a key, and the server passes them on."""
        try:
            response = _connections(os.getpid()).request(
                "POST",
                self._url,
                json={"histories": histories},
                headers=self._headers,
                timeout=self._timeout,
                retries=self._retry,
                redirect=False,
            )
        except urllib3.exceptions.HTTPError as error:
            cause = type(getattr(error, "reason", error)).__name__
            raise EndpointError(f"the model's endpoint gives no answer ({cause})") from error
        if response.status != 200:
            raise EndpointError(f"the model's endpoint answers with the status {response.status}")
        try:
            answer = response.json()
        except ValueError:
            raise ScoreError(
                "the model's endpoint answers with something other than JSON"
            ) from None
        if not isinstance(answer, dict):
            return answer
        for key in answer.keys() & {"scores"} or answer.keys() & {"items"}:
            return answer[key]
        raise ScoreError("""the model's endpoint must answer with "items" or with "scores\"""")
