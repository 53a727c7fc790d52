"""Put the API, the explorer and the guard together."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles

from kgcausal.base.errors import (
    CallLimitError,
    EndpointError,
    KgcausalError,
    UnknownIdError,
    check_count,
)
from kgcausal.base.options import fault_text
from kgcausal.base.version import __version__
from kgcausal.explain import Wording
from kgcausal.graph.ids import as_list
from kgcausal.models import Recommender
from kgcausal.report.pages import page
from kgcausal.runtime.processes import cores
from kgcausal.server.guard import Guard, check_exposure
from kgcausal.server.lanes import Lanes
from kgcausal.server.requests import MAX_BODY
from kgcausal.server.routes import api

_STATIC = Path(__file__).with_name("static")
_MOST_WORKERS = 16
_STATUSES: dict[type, int] = {UnknownIdError: 404, CallLimitError: 429, EndpointError: 502}
_ABOUT = (
    "Recommendations, verified counterfactual explanations and audits of one model. "
    f"A body may have {MAX_BODY // 1024} KiB. An error has a detail that names its cause."
)


def create_app(
    model: Recommender,
    token: str | None = None,
    hosts: str | Collection[str] = (),
    workers: int | None = None,
    wording: Wording | None = None,
) -> FastAPI:
    """`hosts` are the names that it answers to, besides loopback. See docs/server.md."""
    check_exposure(hosts := as_list(hosts), token)
    check_count(
        "workers", workers := min(cores() + 1, _MOST_WORKERS) if workers is None else workers
    )

    @asynccontextmanager
    async def running(_: FastAPI) -> AsyncIterator[dict[str, Any]]:
        with closing(Lanes(model, workers, wording)) as lanes:
            yield {"lanes": lanes}

    app = FastAPI(
        title="kgcausal",
        version=__version__,
        description=_ABOUT,
        lifespan=running,
        max_body_size=MAX_BODY,
        docs_url=None,  # FastAPI's own pages load scripts from elsewhere
        redoc_url=None,
        exception_handlers={KgcausalError: _refused, RequestValidationError: _refused},
    )
    # This only declares the token to OpenAPI; the guard checks it.
    app.include_router(api, dependencies=[Depends(HTTPBearer(auto_error=False))] if token else [])
    app.mount("/static", StaticFiles(directory=_STATIC))
    app.add_route("/", lambda _: FileResponse(_STATIC / "index.html"))
    app.add_route("/docs", lambda _: HTMLResponse(page("api", app.openapi())))
    app.add_middleware(Guard, hosts=hosts, token=token)
    return app


async def _refused(_: Request, error: Exception) -> Response:
    detail = str(error)
    if isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        detail = fault_text(fault | {"loc": fault["loc"][1:] or fault["loc"]})
    status = _STATUSES.get(type(error), 422)
    return Response(json.dumps({"detail": detail}), status, media_type="application/json")
