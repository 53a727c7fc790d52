"""Each method in a small world that has its bias. benchmarks/biases.py has the full table."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

import kgcausal as kc
from kgcausal import datasets, debias
from kgcausal.debias.ranking.dice import distance_correlation
from kgcausal.models.parameters import Draws

SMALL = {"device": "cpu", "dim": 32, "max_steps": 100}
RATINGS = {"device": "cpu", "ridge": 8}


@cache
def study(name, **options):
    size = {} if name in ("fads", "bubbles") else {"users": 500, "items": 200}
    return getattr(datasets, f"simulate_{name}")(seed=7, **size, **options)


@cache
def value(world, kind, **settings):
    return study(world).value(kind(**settings).fit(study(world).confounded).predict)


def figure(name, model, graph):
    return model.fit(graph).evaluate()[name]


@pytest.mark.parametrize("kind", [debias.IPSMF, debias.DRJL, debias.MRDR, debias.DeconfoundedMF])
def test_rating_models_undo_selection(kind):
    graph = study("circles").confounded
    assert figure("rmse", kind(**RATINGS), graph) < 0.97 * figure("rmse", kc.MF(**RATINGS), graph)


def test_cause_gains_from_a_few_random_rows():
    graph = study("circles", random_rows=3).confounded
    assert figure("rmse", debias.CausE(**RATINGS), graph) < figure("rmse", kc.MF(**RATINGS), graph)


@pytest.mark.parametrize("kind", [debias.RelMF, debias.MACR, debias.DICE, debias.PD, debias.TIDE])
def test_ranking_models_see_past_popularity(kind):
    plain = value("fads", debias.Backbone, device="cpu", validation="uniform")
    assert value("fads", kind, device="cpu") > plain


@pytest.mark.parametrize("kind", [debias.ExpoMF, debias.SERec])
def test_exposure_models_beat_taking_every_absence_for_dislike(kind):
    assert value("fads", kind, device="cpu") > value("fads", debias.WMF, device="cpu", confidence=0)


@pytest.mark.parametrize(
    ("world", "model"),
    [("fads", debias.PDA(**SMALL)), ("bubbles", debias.DecRS(group=datasets.CONTEXT, **SMALL))],
)
def test_what_comes_next_is_predicted_better(world, model):
    graph = study(world).confounded
    assert figure("ndcg", model, graph) > figure("ndcg", debias.Backbone(**SMALL), graph)


def test_pal_and_dlce():
    blind = value("positions", debias.PAL, positions=1, **SMALL)
    assert value("positions", debias.PAL, **SMALL) > blind
    assert value("uplift", debias.DLCE, **SMALL) > value("uplift", debias.Backbone, **SMALL)


def test_cr_and_hcr_see_through_clickbait():
    settings = SMALL | {"max_steps": 60, "layers": 1}
    plain = value("clickbait", kc.MMGCN, **settings)
    assert value("clickbait", debias.CR, exposure="cover", **settings) > plain
    assert value("clickbait", debias.HCR, **settings) > plain


def test_wmf_takes_the_same_steps_as_implicit(world):
    clicks, draw = world.graph.train.matrix, Draws(0)
    ours = debias.WMF(device="cpu", dim=8, ridge=5, sweeps=3, confidence=3).fit(world.graph)
    with threadpool_limits(1, "blas"):
        peer = AlternatingLeastSquares(8, 5, alpha=4, use_cg=False, iterations=3)
        peer.user_factors, peer.item_factors = (draw(size, 8).numpy() for size in clicks.shape)
        peer.fit(csr_matrix(clicks), show_progress=False)
    np.testing.assert_allclose(ours.weights["items"], peer.item_factors, atol=2e-3)


def test_distance_correlation_follows_its_definition():
    points = Draws(0)(2, 40, 3).double()
    points = points / points.norm(dim=2, keepdim=True)
    centring = np.eye(40) - 1 / 40
    a, b = (centring @ cdist(cloud, cloud) @ centring for cloud in points)
    expected = (a * b).sum() / np.linalg.norm(a) / np.linalg.norm(b)
    assert float(distance_correlation(*points)) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(
    ("kind", "needed"),
    [
        *((kind, "timestamp") for kind in (debias.PD, debias.PDA, debias.TIDE, debias.DecRS)),
        (debias.PAL, "position"),
        (debias.DLCE, "recommended"),
        (debias.HCR, "like"),
        (debias.CausE, "random"),
        (debias.IPSMF, "rating"),
        (debias.SERec, "friends"),
    ],
)
def test_a_method_names_the_column_that_it_lacks(kind, needed, world):
    with pytest.raises(kc.KgcausalError, match=rf"^{kind.name} .*{needed}"):
        kind().fit(world.graph)


def test_compare_sets_models_side_by_side(world, run, tmp_path):
    for name in ("interactions", "attributes"):
        world.tables[name].to_csv(tmp_path / f"{name}.csv", index=False)
    models = ["backbone:max_steps=20", "pd", "wmf:dim=1", "backbone:max_steps=20:seed=0"]
    arguments = [word for model in models for word in ("--model", model)]
    arguments += ["--out", tmp_path / "c.png", "--out", tmp_path / "c.json", "--format", "text"]
    printed = run("compare", tmp_path, "--split", "skewed", *arguments).out
    assert "Not fitted: pd: pd needs a timestamp column" in printed
    assert (tmp_path / "c.png").read_bytes().startswith(b"\x89PNG")
    table = pd.DataFrame(json.loads((tmp_path / "c.json").read_text())).dropna(subset="ndcg")
    assert table["verdict"].tolist() == ["baseline", "harms", "no clear change"]

    model, first = debias.Backbone(max_steps=20).fit(kc.load(tmp_path).split_skewed()), table.loc[0]
    audit = kc.audit(model, causes=False).to_dict()
    tail = audit["items"]["popularity"]["groups"]["tail"]["share"]
    expected = [model.evaluate()["ndcg"], audit["gini"], tail]
    assert first[["ndcg", "gini", "tail_share"]].tolist() == pytest.approx(expected)
    assert first["ndcg_low"] < first["ndcg"] < first["ndcg_high"]
    test = model.graph.test.astype(str)
    hit = test.merge(model.recommend(), how="left")["rank"].notna()
    assert first["debiased_recall"] == pytest.approx(hit.groupby(test["item"]).mean().mean())
