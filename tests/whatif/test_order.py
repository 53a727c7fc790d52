"""Scorers and explanations under order, repeats and weights, against the plain forward pass."""

import numpy as np
import pytest
import torch
from helpers import (
    TIMED_FORMS,
    Opaque,
    assert_holds,
    candidates_for,
    scores_after,
    timed_model,
)

import kgcausal as kc
from kgcausal.graph import EdgeType
from kgcausal.graph.changes import resolve, stack_candidates
from kgcausal.whatif.cases import BaseRanking, Cases
from kgcausal.whatif.evaluator import scorer_for
from kgcausal.whatif.order_scorer import OrderScorer


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("form", TIMED_FORMS)
def test_the_evaluator_equals_the_forward_pass(form, seed):
    model = timed_model(form, seed)
    candidates = candidates_for(model.graph, "u0", np.random.default_rng(seed))
    expected = [scores_after(model, "u0", edits) for edits in candidates]
    np.testing.assert_allclose(kc.Evaluator(model).scores("u0", candidates), expected, atol=2e-8)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("form", ["order", "all", "repeats", "weights"])
def test_removals_and_additions_for_many_users_at_once(form, seed):
    model, rng = timed_model(form, seed), np.random.default_rng(seed)
    graph, owners, candidates = model.graph, rng.integers(9, size=30), []
    for user in graph.users.index[owners]:
        history, seen = graph.history(user), graph.seen.of(graph.users.position(user))
        others = np.delete(graph.items.index, seen)
        edits = [("remove", item) for item in history if rng.random() < rng.random()]
        edits += [("add", item) for item in others if rng.random() < 0.08]
        candidates.append([{"op": op, "user": user, "item": item} for op, item in edits])
    ranking = BaseRanking(model, np.arange(9), 2)
    cases = Cases(ranking, np.stack([np.arange(9), ranking.leaders[:, 0], np.ones(9, int)]))
    scorer = scorer_for(model, EdgeType.INTERACTIONS)(cases)
    assert isinstance(scorer, OrderScorer) == ("recency" in TIMED_FORMS[form])
    batch = torch.from_numpy(stack_candidates([resolve(graph, one) for one in candidates])).long()
    pairs = zip(graph.users.index[owners], candidates, strict=True)
    expected = [scores_after(model, user, edits) for user, edits in pairs]
    np.testing.assert_allclose(scorer.scores(torch.from_numpy(owners), batch), expected, atol=2e-8)


def test_a_removal_moves_older_rows_forward():
    model = kc.LightGCN(device="cpu", max_steps=20, task="next").fit(kc.datasets.simulate_chains())
    user, rows = "3", ["200", "100"]
    emptied = [{"op": "remove", "user": user, "item": item} for item in model.graph.history(user)]
    model = model.what_if(emptied).what_if([{"op": "add", "user": user, "item": i} for i in rows])
    why = kc.Explainer(model).explain(user, "101", k=1)
    assert (why.kind, why.edits[0].item, why.replacement) == ("history", "100", "201")


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("form", TIMED_FORMS)
def test_explanations_hold_and_equal_those_of_plain_passes(form, seed):
    model = timed_model(form, seed)
    fast, slow = (
        list(kc.Explainer(one).explain_all(["u0", "u5"], 2, "history", proof_budget=1000))
        for one in (model, Opaque.around(model))
    )
    assert [(w.status, len(w.edits)) for w in fast] == [(w.status, len(w.edits)) for w in slow]
    explainer, outside = kc.Explainer(model), model.recommend("u0", k=4)["item"][3]
    more = [*explainer.explain_all(["u0", "u5"], 2), explainer.why_not("u0", outside, 2, "history")]
    found = [why for why in fast + more if why.found]
    assert found
    for why in found:
        assert_holds(model, why)
