"""Listen on a port."""

from __future__ import annotations

import socket
from collections.abc import Callable, Collection

import uvicorn

from kgcausal.base.errors import KgcausalError
from kgcausal.explain import Wording
from kgcausal.graph.ids import as_list
from kgcausal.models import Recommender
from kgcausal.server.app import create_app

_SECONDS_TO_FINISH = 3


def serve(
    model: Recommender,
    port: int = 8000,
    host: str = "127.0.0.1",
    *,
    token: str | None = None,
    hosts: str | Collection[str] = (),
    workers: int | None = None,
    wording: Wording | None = None,
    announce: Callable[[str], None] = print,
) -> None:
    """Until Ctrl-C. Port 0 takes any free one; `announce` gets the address."""
    app, six = create_app(model, token, [host, *as_list(hosts)], workers, wording), ":" in host
    try:
        family = socket.AF_INET6 if six else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise KgcausalError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        announce(f"http://{f'[{host}]' if six else host}:{listener.getsockname()[1]}/")
        config = uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,  # addresses name users
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )
        uvicorn.Server(config).run([listener])
