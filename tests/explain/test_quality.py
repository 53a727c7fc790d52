"""Survival under another seed and under retraining, and random removals."""

import json

from helpers import neighbours_of

import kgcausal as kc
from kgcausal.explain import quality


def test_tastes_last(model):
    taste = quality(model, list(kc.Explainer(model).explain_all(range(1, 31), kind="taste"))[::3])
    assert taste["survives_retraining"] > 0.85 > 0.3 > taste["retraining_control"]
    assert taste["survives_seed"] > 0.85 and taste["random_flips"] < 0.4
    assert taste["retrained"] >= 20 and taste["size"] < 2


def test_an_outside_model_is_trained_again_by_its_own_code(world):
    trained = []

    def train(graph, seed):
        trained.append((len(graph.train), seed))
        return kc.from_function(neighbours_of(graph), graph)

    model = train(world.graph, 0)
    whys = list(kc.Explainer(model).explain_all(["1", "2", "3", "4"]))
    assert quality(model, whys)["survives_retraining"] is None
    figures = quality(model, whys, train=train, retrainings=3)
    assert (figures["survives_seed"], figures["retrained"]) == (1, 6)
    assert trained[1] == (len(world.graph.train), 1)
    assert all(rows < len(world.graph.train) for rows, _ in trained[2:]) and len(trained) == 5
    # A trainer that ignores the edits gives a model in which nothing has changed.
    assert quality(model, whys, train=lambda *_: model)["survives_retraining"] == 0


def test_the_command_prints_it(run, model_file, monkeypatch):
    monkeypatch.setattr("kgcausal.cli.recommend._USERS", 6)
    printed = run("evaluate", model_file, "--explanations", "--retrainings", 1).out
    assert "NDCG@10" in printed and "Of 60 recommendations" in printed and "survive" in printed
    printed = run("evaluate", model_file, "--explanations", "--retrainings", 0, "--json").out
    assert json.loads(printed)["explanations"]["necessity"] == 1
