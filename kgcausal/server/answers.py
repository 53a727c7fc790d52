"""Answer each request from the library. Edits go to a copy, so no request changes the model."""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kgcausal.base.arrays import Ints, column_sizes, row_sizes
from kgcausal.base.errors import KgcausalError
from kgcausal.explain import Explainer, Explanation, Wording
from kgcausal.explain.mute import mute
from kgcausal.explain.popularity import Audience
from kgcausal.explain.question import Question
from kgcausal.explain.reach import reach
from kgcausal.explain.wording import proof
from kgcausal.fairness import audit
from kgcausal.fairness.drivers import drivers
from kgcausal.fairness.item_groups import POPULARITY
from kgcausal.fairness.user_groups import MAX_GROUPS
from kgcausal.io.lists import spreadsheet_csv
from kgcausal.models import Recommender
from kgcausal.report.pages import page, svg_of
from kgcausal.runtime.deadline import time_limit
from kgcausal.server import requests
from kgcausal.whatif import Evaluator
from kgcausal.whatif.cases import BaseRanking


class Reply(NamedTuple):
    text: str
    media_type: str = "application/json"


Answer = Callable[["Answers", Any], Any]


class Answers:
    def __init__(self, model: Recommender, wording: Wording | None = None) -> None:
        self._model, self._graph = model, model.graph
        self._explainer = Explainer(model, wording)
        self._titles = pd.Index(model.graph.titles, dtype="str")
        self._lengths = row_sizes(model.graph.train.matrix)
        self._counts = column_sizes(model.graph.train.matrix)

    def __call__(self, answer: Answer, request: Any, seconds: float) -> Reply:
        with time_limit(seconds):
            found = answer(self, request)
        return found if isinstance(found, Reply) else Reply(json.dumps(found, allow_nan=False))

    def warm_up(self) -> float:
        """Fill the caches that workers then share. Returns the seconds of a forward pass."""
        user, start = self._graph.users[int(self._lengths.argmax())], time.perf_counter()
        self._model.with_graph(self._graph).recommend(user)
        seconds = time.perf_counter() - start
        work = None if Evaluator(self._model).is_fast else 0
        for kind in ("taste", "attribute", "history", "swap"):
            list(
                self._explainer.explain_all(
                    user, 1, kind, search="greedy", budget=work, proof_budget=work
                )
            )
        if work is None:
            self._model.cached_for_lists(Audience).counts(self._model, Question().k)
        return seconds

    def model(self, _: requests.Request) -> dict[str, Any]:
        graph, relations = self._graph, self._graph.attributes.relations
        values = np.bincount(graph.attributes.relation_of, minlength=len(relations))
        return {
            "model": self._model.name,
            "users": len(graph.users),
            "items": len(graph.items),
            "interactions": len(graph.train),
            "user_groups": list(graph.user_vocabulary.relations),
            "item_groups": [POPULARITY, *relations.index[(values > 0) & (values <= MAX_GROUPS)]],
            "responds_to": sorted(edge_type.name.lower() for edge_type in self._model.responds_to),
        }

    def users(self, request: requests.Lookup) -> list[dict[str, Any]]:
        ids = self._graph.users.index
        return [
            {"user": ids[user], "interactions": int(self._lengths[user])}
            for user in _matches(request, ids, ids, ids.str.len().to_numpy())
        ]

    def items(self, request: requests.Lookup) -> list[dict[str, str]]:
        return self._named(_matches(request, self._graph.items.index, self._titles, -self._counts))

    def _named(self, items: Ints) -> list[dict[str, str]]:
        return [{"item": self._graph.items[n], "title": self._graph.titles[n]} for n in items]

    def user(self, request: requests.OfUser) -> dict[str, Any]:
        items = self._graph.train.of(self._graph.users.position(request.user))
        history = self._named(items[self._titles[items].argsort()][: request.limit])
        return {"user": request.user, "interactions": len(items), "history": history}

    def item(self, request: requests.OfItem) -> dict[str, Any]:
        graph, item = self._graph, self._graph.items.position(request.item)
        return {
            "item": request.item,
            "title": graph.titles[item],
            "attributes": [
                {"relation": relation, "value": value}
                for relation, value in graph.attributes_of(request.item)
            ],
            "modalities": [graph.modality_names[name] for name in graph.modalities.of(item)],
        }

    def _asked_of(self, request: requests.Narrowed) -> Recommender:
        """The model with the request's filter, which is settled before its edits."""
        model = self._model.with_filter(
            request.only, request.exclude, getattr(request, "repeats", None)
        )
        edits = [edit.model_dump() for edit in getattr(request, "edits", ())]
        return model.what_if(edits) if edits else model

    def _explainer_of(self, request: requests.Explain) -> Explainer:
        model = self._asked_of(request)
        return (
            self._explainer if model is self._model else Explainer(model, self._explainer.wording)
        )

    def similar(self, request: requests.Similar) -> list[dict[str, Any]]:
        table = self._asked_of(request).similar_items(request.item, request.k)
        table = table.drop(columns="item").rename(columns={"similar": "item"})
        return self._titled(table).to_dict("records")

    def _titled(self, table: pd.DataFrame) -> pd.DataFrame:
        table.insert(1, "title", [self._graph.title(item) for item in table["item"]])
        return table

    def reach(self, request: requests.Reach) -> dict[str, Any]:
        return reach(self._asked_of(request), request.item, request.k, most=request.most).to_dict()

    def mute(self, request: requests.Mute) -> dict[str, Any]:
        return mute(
            self._asked_of(request), request.user, request.item, request.k, request.kind
        ).to_dict()

    def drivers(self, request: requests.Report) -> dict[str, Any]:
        return drivers(
            self._asked_of(request), request.user_group, request.k, min_group=request.min_group
        ).to_dict()

    def recommend(self, request: requests.Recommend) -> dict[str, Any] | Reply:
        model, user = self._asked_of(request), request.user
        if user is None:
            table = model.recommend_for(request.history or [], request.k)
        else:
            table = model.recommend(user, request.k).drop(columns="user")
        table = self._titled(table)
        if request.format == "csv":
            return Reply(spreadsheet_csv(table), "text/csv")
        found: dict[str, Any] = {"user": user, "k": request.k, "items": table.to_dict("records")}
        if tracked := getattr(request, "track", None):
            if user is None:
                raise KgcausalError("track needs a user, not a history")
            ranking = self._ranking(model, user, request.k)
            found["ranks"] = {
                name: ranking.rank(0, int(item))
                for name, item in zip(tracked, self._graph.items.positions(tracked), strict=True)
            }
        return found

    def _ranking(self, model: Recommender, user: str, k: int) -> BaseRanking:
        return BaseRanking(model, self._graph.users.positions(user), k)

    def _ask(self, request: requests.Explain, listed: bool | None) -> Explanation:
        """Unless `listed` is given, the item's place decides between why and why not."""
        model = (explainer := self._explainer_of(request)).model
        if listed is None:
            item = self._graph.items.position(request.item)
            listed = item in self._ranking(model, request.user, request.k).leaders[0, : request.k]
        ask = (
            explainer.explain if listed else partial(explainer.why_not, plausible=request.plausible)
        )
        return ask(**request.model_dump(exclude={"edits", "plausible", *requests.FILTER}))

    def explain(self, request: requests.Explain) -> dict[str, Any]:
        return self._ask(request, True).to_dict()

    def explain_together(self, batch: list[requests.Explain]) -> Reply:
        """A line for each. They differ only in their users and items."""
        question = Question.checked(batch[0].model_dump(exclude={"user", "item", *requests.FILTER}))
        users, items = [one.user for one in batch], [one.item for one in batch]
        found = self._explainer_of(batch[0]).together(users, items, question)
        return Reply("\n".join(json.dumps(why.to_dict(), allow_nan=False) for why in found))

    def why_not(self, request: requests.Explain) -> dict[str, Any]:
        return self._ask(request, False).to_dict()

    def drawing(self, request: requests.Explain) -> dict[str, Any]:
        why = self._ask(request, None)
        svg = svg_of(why) if why.found else None
        return {"explanation": why.to_dict(), "proof": proof(why), "svg": svg}

    def audit(self, request: requests.Audit) -> dict[str, Any]:
        groups = request.user_group, request.item_group
        return audit(
            self._asked_of(request),
            *groups,
            request.k,
            min_group=request.min_group,
            causes=request.causes,
        ).to_dict()


def page_of(template: str, figures: Reply) -> Reply:
    return Reply(page(template, json.loads(figures.text)), "text/html")


def _matches(request: requests.Lookup, ids: pd.Index, texts: pd.Index, order: Ints) -> Ints:
    """An exact id first, then by `order`."""
    exact = ids == request.q
    found = np.flatnonzero(exact | texts.str.contains(request.q, case=False, regex=False))
    return found[np.lexsort((order[found], ~exact[found]))[: request.limit]]
