"""The API. A route's docstring is its entry in the OpenAPI page."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from kgcausal.base.version import __version__
from kgcausal.server import replies, requests
from kgcausal.server.answers import Answer, Answers, Reply, page_of

_PROBLEMS = {
    400: "A foreign Host header, or a body that cannot be read",
    401: "The token is missing or wrong",
    403: "A call from another site or machine",
    404: "An unknown user, item or relation",
    422: "A bad value, or one past a limit",
    429: "Too many requests are waiting",
}
_TOO_LARGE: dict[int | str, Any] = {413: {"description": "The body is too large"}}
_OR_PAGE: dict[int | str, Any] = {200: {"content": {"text/html": {}}}}
_OR_CSV: dict[int | str, Any] = {200: {"content": {"text/csv": {}}}}

api = APIRouter(
    prefix="/api",
    responses={
        status: {"model": replies.Problem, "description": cause}
        for status, cause in _PROBLEMS.items()
    }
    | _TOO_LARGE,
)


def _response(reply: Reply) -> Response:
    return Response(reply.text, media_type=reply.media_type)


async def _run(http: Request, answer: Answer, request: requests.Request) -> Response:
    return _response(await http.state.lanes.run(answer, request))


async def _report(http: Request, answer: Answer, request: requests.Report) -> Response:
    figures = await http.state.lanes.report(answer, request)
    return _response(page_of(answer.__name__, figures) if request.format == "html" else figures)


@api.get("/recommend", response_model=replies.Ranking, responses=_OR_CSV)
async def recommend(http: Request, request: Annotated[requests.Recommend, Query()]) -> Response:
    """The top k of a user, or of a new user with this history. Repeat history for each item."""
    return await _run(http, Answers.recommend, request)


@api.post("/recommend", response_model=replies.Ranking, responses=_OR_CSV)
async def recommend_by_body(http: Request, request: requests.Recommend) -> Response:
    """The same, for a history that is too long or too private for a URL."""
    return await _run(http, Answers.recommend, request)


@api.post("/what-if", response_model=replies.Ranking, responses=_OR_CSV)
async def what_if(http: Request, request: requests.WhatIf) -> Response:
    """The top k after some edits, by a plain forward pass. The served model stays as it is."""
    return await _run(http, Answers.recommend, request)


@api.get("/explain", response_model=replies.Explanation)
async def explain(http: Request, request: Annotated[requests.Explain, Query()]) -> Response:
    """The smallest change that takes an item out of a user's top k."""
    return _response(await http.state.lanes.explain(request))


@api.post("/explain", response_model=replies.Explanation)
async def explain_edited(http: Request, request: requests.ExplainEdited) -> Response:
    """The same, with costs, or after some edits."""
    return await _run(http, Answers.explain, request)


@api.get("/why-not", response_model=replies.Explanation)
async def why_not(http: Request, request: Annotated[requests.Explain, Query()]) -> Response:
    """The fewest additions that bring an item into a user's top k."""
    return await _run(http, Answers.why_not, request)


@api.post("/why-not", response_model=replies.Explanation)
async def why_not_edited(http: Request, request: requests.ExplainEdited) -> Response:
    """The same, with costs, or after some edits."""
    return await _run(http, Answers.why_not, request)


@api.post("/drawing", response_model=replies.Drawing)
async def drawing(http: Request, request: requests.ExplainEdited) -> Response:
    """Why, or for an item outside the list why not, with its paths drawn as SVG."""
    return await _run(http, Answers.drawing, request)


@api.get("/users", response_model=list[replies.User])
async def users(http: Request, request: Annotated[requests.Lookup, Query()]) -> Response:
    """Users whose id contains q, the shortest ids first."""
    return await _run(http, Answers.users, request)


@api.get("/user", response_model=replies.History)
async def user(http: Request, request: Annotated[requests.OfUser, Query()]) -> Response:
    """A user's history, by title."""
    return await _run(http, Answers.user, request)


@api.get("/items", response_model=list[replies.Item])
async def items(http: Request, request: Annotated[requests.Lookup, Query()]) -> Response:
    """Items whose id is q or whose title contains it, the most popular first."""
    return await _run(http, Answers.items, request)


@api.get("/item", response_model=replies.Attributes)
async def item(http: Request, request: Annotated[requests.OfItem, Query()]) -> Response:
    """An item's attributes and modalities."""
    return await _run(http, Answers.item, request)


@api.get("/audit", response_model=dict[str, Any], responses=_OR_PAGE)
async def audit(http: Request, request: Annotated[requests.Audit, Query()]) -> Response:
    """Gaps among groups of users and of items, and their causes. Results are kept."""
    return await _report(http, Answers.audit, request)


@api.get("/drivers", response_model=dict[str, Any], responses=_OR_PAGE)
async def drivers(http: Request, request: Annotated[requests.Report, Query()]) -> Response:
    """What the lists rest on, each signal switched off in turn. Results are kept."""
    return await _report(http, Answers.drivers, request)


@api.get("/similar", response_model=list[replies.Entry])
async def similar(http: Request, request: Annotated[requests.Similar, Query()]) -> Response:
    """The items most like one item."""
    return await _run(http, Answers.similar, request)


@api.get("/reach", response_model=dict[str, Any])
async def reach(http: Request, request: Annotated[requests.Reach, Query()]) -> Response:
    """Who gets an item, what that rests on, and what would widen it."""
    return await _run(http, Answers.reach, request)


@api.get("/mute", response_model=dict[str, Any])
async def mute(http: Request, request: Annotated[requests.Mute, Query()]) -> Response:
    """Edits or items to exclude, which take an item and its like from a list. Nothing is stored."""
    return await _run(http, Answers.mute, request)


@api.get("/model", response_model=replies.Model)
async def model(http: Request) -> Response:
    """The model's name and size, the edges that it reads, and the groups to audit by."""
    return await _run(http, Answers.model, requests.Request())


@api.get("/health")
async def health() -> replies.Health:
    """Answers once the model is ready. It needs no token."""
    return replies.Health(status="ok", version=__version__)
