import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import assert_holds, random_tables
from sklearn.metrics import ndcg_score
from torch_geometric.nn import SimpleConv

import kgcausal as kc
from kgcausal.io import text_features
from kgcausal.models import mmgcn
from kgcausal.models.sparse import SparseOperator

COLD = np.arange(0, 300, 6)


@pytest.fixture(scope="module")
def whole(world):
    """`look` shows what users like, `noise` shows nothing, and some items lack it."""
    held, rng = world.tables["attributes"], np.random.default_rng(0)
    causes = held[held.relation.isin(["genre", "setting", "theme"])]
    look = pd.crosstab(causes["item"], causes["value"]).astype(float)
    noise = pd.DataFrame(rng.normal(size=(250, 8)), look.index[:250])
    features = {"look": look.reset_index(), "noise": noise.reset_index()}
    return kc.KnowledgeGraph.from_tables(world.tables["interactions"], features=features)


@pytest.fixture(scope="module")
def fitted(whole):
    train = whole.train.select(~np.isin(whole.train.targets, COLD))
    graph = replace(whole, train=train, seen=train).split_random(0.1, 0)
    return kc.MMGCN(device="cpu", dim=32, layers=1, learning_rate=0.02, max_steps=60).fit(graph)


def test_items_without_interactions_are_ranked_by_their_features(fitted, whole):
    truth = whole.train.matrix[:, COLD].toarray()
    scores = fitted.score_users(np.arange(len(truth)))[:, COLD].numpy()
    chance = ndcg_score(truth, np.random.default_rng(0).random(truth.shape), k=10)
    assert ndcg_score(truth, scores, k=10) > 2 * chance
    assert set(fitted.recommend()["item"]) & set(whole.items.index[COLD])


def test_every_learned_weight_really_trains(fitted):
    start = mmgcn.MMGCN.network_type.start(fitted.graph, fitted.settings)
    for name, before in start.named_parameters():
        after = fitted.weights[name]
        # Weight decay alone would only shrink it.
        assert (
            torch.cosine_similarity(before.flatten(), after.flatten(), 0) < 0.99 or after.ndim == 0
        ), name


def test_explanations_name_the_modality_that_matters(fitted, run, tmp_path):
    answers = list(kc.Explainer(fitted).explain_all(["1", "2", "3", "4"], kind="modality"))
    found = [why for why in answers if why.found]
    named = [edit.modality for why in found for edit in why.edits]
    assert len(found) >= 15 and named.count("look") >= 0.8 * len(named)
    for why in found[:5]:
        assert why.minimality == "minimum" and why.text.startswith("Without its ")
        assert_holds(fitted, why)
    fitted.save(tmp_path / "m.kgc")
    run(
        "explain",
        tmp_path / "m.kgc",
        "--user",
        1,
        "--kind",
        "modality",
        "--out",
        tmp_path / "a.parquet",
    )
    assert pd.read_parquet(tmp_path / "a.parquet")["edits"].explode().dropna().iloc[0]["modality"]
    last = json.loads(
        run(
            "explain",
            tmp_path / "m.kgc",
            "--user",
            found[0].user,
            "--item",
            found[0].item,
            "--kind",
            "modality",
        ).out
    )
    assert last["summary"] == found[0].summary and last["summary"].startswith("Because of its ")


def test_removing_a_modality_is_lacking_it(fitted):
    graph = fitted.graph
    edited = fitted.what_if({"op": "remove", "item": "7", "modality": "look"})
    look = graph.features["look"].copy()
    look[graph.items.position("7")] = np.nan
    lacking = fitted.with_graph(replace(edited.graph, features={**graph.features, "look": look}))
    pd.testing.assert_frame_equal(edited.recommend(), lacking.recommend())
    assert not edited.recommend().equals(fitted.recommend())


def test_the_convolution_agrees_with_pygs_own(whole):
    x, edges = torch.randn(len(whole.items), 3), whole.train
    pairs = torch.from_numpy(np.stack([edges.targets, edges.sources])).long()
    expected = SimpleConv("mean")((x, None), pairs, size=edges.matrix.shape[::-1])
    torch.testing.assert_close(
        mmgcn._neighbour_mean()(SparseOperator(edges.matrix, x), x), expected
    )


def test_deeper_and_narrower_forms_and_what_is_missing(world):
    graph = kc.KnowledgeGraph.from_tables(**random_tables(0))
    model = kc.MMGCN(device="cpu", layers=3, dim=4, max_steps=2, modalities="audio").fit(graph)
    assert np.isfinite(model.recommend()["score"]).all()
    with pytest.raises(kc.KgcausalError, match="unknown modality 'video'"):
        kc.MMGCN(modalities="video").fit(graph)
    with pytest.raises(kc.KgcausalError, match="needs item features"):
        kc.MMGCN().fit(world.graph)


class Letters:
    def encode(self, texts):
        return np.array([[text.count("a"), text.count("\n")] for text in texts])


def test_texts_become_a_features_table(run, tmp_path, monkeypatch):
    monkeypatch.setattr(text_features, "_loaded", lambda *_: Letters())
    (tmp_path / "train.csv").write_text("user,item\nu,007\nu,8\n")
    (tmp_path / "plots.csv").write_text("Item ID,name,plot\n007,Anna,a banana\n8,,\n9,,aa\n")
    run("embed", tmp_path / "plots.csv", "--out", tmp_path / "features" / "plot.parquet")
    np.testing.assert_equal(kc.load(tmp_path).features["plot"], [[5, 1], [np.nan] * 2, [2, 0]])
    failed = run(
        "embed", tmp_path / "plots.csv", "--column", "x", "--out", tmp_path / "a.parquet", status=2
    )
    assert "no column 'x'" in failed.err
