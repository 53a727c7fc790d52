"""Each deconfounder against a known truth. benchmarks/deconfounders.py has the full tables."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.linear_model import Ridge

import kgcausal as kc
from kgcausal.datasets import CONTEXT
from kgcausal.debias.denc.balance import wasserstein
from kgcausal.debias.denc.exposure import Exposure
from kgcausal.debias.denc.node2vec import node2vec
from kgcausal.models.ratings.problem import Problem, Ridges

CPU = {"device": "cpu"}


def closed(ours, plain, unconfounded):
    return (ours - plain) / (unconfounded - plain)


@pytest.fixture(scope="module")
def circles():
    return kc.datasets.simulate_circles(users=400, items=200, seed=7)


def test_denc_recovers_unconfounded_ratings_and_does_no_harm(circles):
    (plain, ours), (unconfounded, idle) = (
        [kind(**CPU).fit(graph).evaluate()["rmse"] for kind in (kc.MF, kc.DENC)]
        for graph in (circles.confounded, circles.unconfounded)
    )
    assert closed(ours, plain, unconfounded) > 0.5
    assert idle < 1.02 * unconfounded


def test_only_a_propensity_with_item_terms_corrects_which_items_were_seen(circles):
    ours, papers = (
        kc.DENC(strength=1, confounder=False, item_exposure=terms, ridge=8, **CPU)
        .fit(circles.confounded)
        .evaluate()["rmse"]
        for terms in (True, False)
    )
    assert ours < 0.95 * papers


def test_node2vec_finds_circles_and_propensities_are_calibrated():
    rng, circle = np.random.default_rng(0), np.arange(200) % 4
    links = np.triu(rng.random((200, 200)) < np.where(circle[:, None] == circle, 0.15, 0.003), 1)
    links[0] = False
    friends = csr_array((links | links.T).astype(float))
    vectors = node2vec(friends, 8, 0, torch.device("cpu"))
    nearest = (vectors @ vectors.T - 9 * np.eye(200)).argmax(axis=1)
    assert (circle[nearest] == circle).mean() > 0.95 and not vectors[0].any()
    same = circle[:, None] == np.arange(120) % 4
    rated = csr_array((rng.random(same.shape) < np.where(same, 0.2, 0.02)).astype(float))
    found = Exposure(rated, friends, vectors, True, 0).propensities(
        *np.indices(same.shape).reshape(2, -1)
    )
    assert [found[same.ravel()].mean(), found[~same.ravel()].mean()] == pytest.approx(
        [0.2, 0.02], rel=0.35
    )


def test_sinkhorn_approaches_the_exact_transport():
    one, other = np.random.default_rng(0).normal(size=(2, 30, 3))
    costs = cdist(one, other + 1)
    found = wasserstein(torch.tensor(one), torch.tensor(other + 1), blur=0.003, iterations=2000)
    assert float(found) == pytest.approx(costs[linear_sum_assignment(costs)].mean(), rel=0.01)


def test_the_biases_are_a_ridge_regression(circles):
    graph = circles.confounded
    problem = Problem(kc.MF(**CPU), graph, graph, np.linspace(0.5, 2, len(graph.users)))
    rows, fit = problem.rows, problem.linear(Ridges(5, 5))
    design = np.hstack([np.eye(len(graph.users))[rows.users], np.eye(len(graph.items))[rows.items]])
    expected = Ridge(5).fit(design, rows.ratings, rows.weights).predict(design)
    np.testing.assert_allclose(
        fit["mean"] + fit["user_bias"][rows.users] + fit["item_bias"][rows.items],
        expected,
        atol=0.01,
    )


def test_rating_errors_cover_unknown_ids_and_do_not_depend_on_the_scale(circles, run, tmp_path):
    tables = circles.unconfounded.tables()
    strangers = pd.DataFrame({"user": ["nobody"], "item": ["nothing"], "rating": [5.0]})
    test = pd.concat([tables["test"], strangers])
    for name, table in (("train", tables["train"]), ("test", test)):
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    run("train", tmp_path, "--model", "mf", "--out", tmp_path / "m.kgc")
    model, figures = (
        kc.load_model(tmp_path / "m.kgc"),
        json.loads(run("evaluate", tmp_path / "m.kgc", "--json").out),
    )
    mean = float(model.weights["mean"] * model.weights["spread"])
    squares = (np.append(model.predict(tables["test"]), mean) - test["rating"]) ** 2
    assert figures["rmse"] == pytest.approx(squares.mean() ** 0.5)
    assert figures["rmse_by_item"] == pytest.approx(
        squares.groupby(test["item"].to_numpy()).mean().mean() ** 0.5
    )
    assert "RMSE" in run("evaluate", tmp_path / "m.kgc").out
    percent = kc.KnowledgeGraph.from_tables(tables["train"].assign(rating=lambda t: 20 * t.rating))
    np.testing.assert_allclose(
        kc.MF(**CPU).fit(percent).predict(tables["test"]) / 20,
        model.predict(tables["test"]),
        atol=0.02,
    )


@pytest.fixture(scope="module")
def contexts():
    study = kc.datasets.simulate_contexts(seed=7)
    return study, kc.CaDSI(context=CONTEXT, **CPU).fit(study.confounded)


def test_cadsi_adjusts_for_the_context(contexts):
    """The share that it closes varies by about 0.15 from world to world, so five are pooled."""
    others = [kc.datasets.simulate_contexts(seed=seed) for seed in (5, 6, 8, 9)]
    fits = [(study, kc.CaDSI(context=CONTEXT, **CPU).fit(study.confounded)) for study in others]
    figures = [
        [one.evaluate()["ndcg"] for one in (model, *(kc.LightGCN(**CPU).fit(g) for g in graphs))]
        for study, model in (contexts, *fits)
        for graphs in [(study.confounded, study.unconfounded)]
    ]
    assert closed(*np.mean(figures, axis=0)) > 0.5


def test_the_adjusted_score_is_the_back_door_sum(contexts):
    model = contexts[1]
    unadjusted = model.with_weights(model.weights | {"adjustment": torch.tensor(0.0)})
    parts = model.score_parts("7", "50")
    assert parts.sum() == pytest.approx(model.predict(pd.DataFrame({"user": [7], "item": [50]}))[0])
    in_each_context = [unadjusted.score_parts(user, "50")["context"] for user in model.graph.users]
    assert parts["context"] == pytest.approx(np.mean(in_each_context), abs=1e-5)
    assert np.std(in_each_context) > 0.1


def test_intents_are_named_by_true_causes_and_differ(contexts):
    intents = contexts[1].intents(top=3)
    assert CONTEXT not in set(intents["relation"])
    leaders = intents.groupby("intent")["relation"].first()
    assert {"genre", "setting", "theme"} <= set(leaders)


@pytest.fixture(scope="module")
def slates():
    return kc.datasets.simulate_slates(users=600, items=300, seed=7)


def test_hinpolicy_undoes_the_logging_policy(slates):
    ours, plain, unconfounded = (
        slates.value(kc.HINpolicy(weighted=weighted, **CPU).fit(graph).predict)
        for weighted, graph in (
            (True, slates.confounded),
            (False, slates.confounded),
            (False, slates.unconfounded),
        )
    )
    assert closed(ours, plain, unconfounded) > 0.5


def test_only_clicks_are_history_and_propensities_can_be_estimated(slates):
    log = slates.confounded.tables()
    rows = log["train"].drop(columns="propensity")
    graph = kc.KnowledgeGraph.from_tables(rows, attributes=log["attributes"])
    model = kc.HINpolicy(max_steps=1, **CPU).fit(graph)
    kept, own = model.graph.tables()["train"], rows[rows.user == "7"]
    assert set(model.graph.history(7)) == set(own["item"][own.click == 1])
    assert not set(own["item"]) & set(model.recommend(7, k=1000)["item"])
    shares = rows["item"].astype(str).value_counts() / 600
    np.testing.assert_allclose(kept["propensity"], shares[kept["item"].astype(str)])


def test_a_model_says_what_it_needs(world, circles, slates):
    needs = {
        kc.MF: "no rating column",
        kc.DENC: "no rating column",
        kc.HINpolicy: "needs a propensity column",
    }
    for kind, message in needs.items():
        with pytest.raises(kc.KgcausalError, match=message):
            kind().fit(world.graph)
    with pytest.raises(kc.KgcausalError, match="needs a friends table"):
        kc.DENC().fit(kc.KnowledgeGraph.from_tables(circles.confounded.tables()["train"]))
    with pytest.raises(kc.KgcausalError, match="needs item attributes"):
        kc.CaDSI().fit(kc.KnowledgeGraph.from_tables(world.tables["interactions"]))
    with pytest.raises(kc.KgcausalError, match="unknown relation 'shop'"):
        kc.CaDSI(context="shop").fit(world.graph)
    train = slates.confounded.train
    with pytest.raises(kc.KgcausalError, match="above 0 and at most 1, and one is 0"):
        kc.HINpolicy().fit(
            replace(slates.confounded, train=replace(train, data=train.data.assign(propensity=0.0)))
        )
