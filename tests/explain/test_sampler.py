"""The path sampler, on users that it was not trained on."""

from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import Opaque, neighbours_of, random_model

import kgcausal as kc
from kgcausal.explain import reinforce
from kgcausal.explain.features import answer_features
from kgcausal.explain.policy import Policy
from kgcausal.whatif.effects import Gradients

USERS = [str(user) for user in range(1, 31)]


def train(model):
    kc.Explainer(model).train_sampler([user for user in model.graph.users if user not in USERS])


def flips(model, search, kind="swap", **options):
    options = {"budget": 1, "proof_budget": 0, "max_edits": 1, "k": 30} | options
    results = kc.Explainer(model).explain_all(USERS, kind=kind, search=search, **options)
    return np.mean([why.found for why in results if why.rank <= 3])


def test_on_a_model_with_gradients_it_does_as_well_as_they_do(model):
    train(model := model.with_graph(model.graph))
    found = {search: flips(model, search, budget=8) for search in ("policy", "greedy", "random")}
    assert found["policy"] >= found["greedy"] > found["random"]


def test_reinforce_learns_what_no_gradient_tells_it(model, monkeypatch):
    """With the first-order effects hidden, an untrained policy has nothing to go by."""
    width = len(model.graph.attributes) + 1
    blind = property(lambda self: torch.zeros(len(self._cases), width, dtype=torch.float64))
    monkeypatch.setattr(Gradients, "of_attributes", blind)
    model = model.with_graph(model.graph)
    untrained = flips(model, "auto", "attribute")
    train(model)
    assert flips(model, "auto", "attribute") > untrained + 0.15


def oldest_counts_most(graph):
    """No fixed order of ours suits this model."""
    neighbours = neighbours_of(graph)
    return lambda histories: neighbours([history[:4] for history in histories])


def rare_items_count_most(graph):
    counts = dict(zip(graph.items, graph.to_scipy().sum(axis=0), strict=True))
    neighbours = neighbours_of(graph)
    return lambda histories: neighbours(
        [sorted(h, key=lambda i: (counts[i], i))[:6] for h in histories]
    )


@pytest.mark.parametrize("function", [oldest_counts_most, rare_items_count_most])
def test_it_learns_each_outside_models_own_order(world, function):
    model = kc.from_function(function(world.graph), world.graph)

    def missed(search):
        return 1 - flips(model, search, "history", k=10, budget=4, max_edits=3)

    others = min(missed(search) for search in ("auto", "greedy", "random"))
    train(model)
    assert missed("auto") < 2 / 3 * others


def test_later_walks_follow_the_answers():
    tried = torch.tensor([[[0, 1], [2, 3], [2, -1]]])
    features = answer_features(tried, torch.tensor([[3.0, 1.0, torch.nan]]).double(), 5)[0]
    assert features[:, 0].expm1().round().tolist() == [1, 1, 1, 1, 0]
    assert features[:, 1:].tolist() == [[-1, 0], [-1, 0], [1, 1], [1, 1], [0, 0]]


def test_auto_walks_where_calls_are_expensive_and_never_trains_unasked(world):
    model = kc.from_function(neighbours_of(world.graph), world.graph)
    results = list(kc.Explainer(model).explain_all(USERS[:3], budget=8))
    assert {why.search for why in results if why.found} == {"policy"} and not model.parts
    assert max(why.evaluations for why in results) <= 8


def test_a_missing_sampler_is_trained_when_asked_for_and_then_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(reinforce, "_FAST", (20, 4))
    model = random_model(7).with_graph(random_model(7).graph)
    options = {"k": 3, "kind": "swap", "search": "policy", "budget": 2, "proof_budget": 0}
    before = list(kc.Explainer(model).explain_all(**options))
    model.save(tmp_path / "m.kgc")
    loaded = kc.load_model(tmp_path / "m.kgc")
    assert "sampler" in loaded.parts
    assert list(kc.Explainer(loaded).explain_all(**options)) == before
    opaque = kc.Explainer(Opaque.around(loaded))
    opaque.model.parts = loaded.parts
    assert {why.search for why in opaque.explain_all("u0", 3, "history") if why.found} == {"policy"}


def test_a_sampler_of_format_1_keeps_its_weights():
    model = kc.load_model(Path(__file__).parents[1] / "formats" / "1.kgc")
    saved = model.parts["sampler"]
    weights = Policy.restored(saved).state_dict()
    assert all(torch.equal(weights[name], values) for name, values in saved.items())
    for kind in ("swap", "history"):
        results = kc.Explainer(model).explain_all(k=3, kind=kind, search="policy", budget=4)
        assert any(why.found for why in results)
    assert model.parts["sampler"] is saved
