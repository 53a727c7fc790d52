import numpy as np
import pandas as pd
import pytest
import torch
from helpers import (
    FORMS,
    Opaque,
    assert_holds,
    candidates_for,
    random_model,
    scores_after,
)

import kgcausal as kc
from kgcausal.debias.cigc.incremental import Increment
from kgcausal.store import fingerprint

NEW = pd.DataFrame(
    {
        "user": ["u0", "u0", "u5", "a new user", "a new user"],
        "item": ["i15", "a new item", "i15", "i1", "a new item"],
    }
)
MORE = {
    "attributes": pd.DataFrame(
        {
            "item": ["a new item", "i2", "a new item"],
            "relation": ["A", "A", "a"],
            "value": ["new", "new", "a1"],
        }
    ),
    "items": pd.DataFrame({"item": ["a new item"], "title": ["Fresh"]}),
}


def test_newer_cells_win_and_the_rating_threshold_still_applies():
    rows = pd.DataFrame({"user": "u", "item": ["a", "b"], "rating": 5})
    users = pd.DataFrame({"user": ["u"], "age": "20", "city": "Oslo"})
    model = kc.LightGCN(device="cpu", max_steps=1).fit(
        kc.KnowledgeGraph.from_tables(rows, users=users, min_rating=4)
    )
    new = pd.DataFrame({"user": "u", "item": ["a", "c", "d"], "rating": [1, 2, 4]})
    graph = model.update(new, users=users[["user"]].assign(age="21")).graph
    assert graph.history("u") == ["b", "d"]
    assert graph.tables()["users"].iloc[0].tolist() == ["u", "21", "Oslo"]
    with pytest.raises(kc.KgcausalError, match="need a rating each"):
        model.update(new[["user", "item"]])


@pytest.mark.parametrize("form", FORMS, ids=str)
def test_an_update_that_neither_fades_nor_trains_is_an_edit(form):
    model = random_model(0, layers=2, **form)
    added = NEW[NEW["item"] == "i15"]
    edits = [{"op": "add", **row} for row in added.to_dict("records")]
    pd.testing.assert_frame_equal(
        model.update(added, steps=0, keep=1).recommend(), model.what_if(edits).recommend()
    )
    assert model.update(NEW, steps=0, keep=1).recommend("u1")["score"].notna().all()


@pytest.mark.parametrize("layers", [1, 3])
@pytest.mark.parametrize("form", FORMS, ids=str)
def test_incremental_convolution_starts_equal_to_the_whole(form, layers):
    model = random_model(0, layers=layers, **form)
    forward, rows = model.forward, model.graph.train
    newer = np.arange(len(rows)) % 3 == 0
    for mask in (newer, newer | True):
        old, new = rows.select(~mask).matrix, rows.select(mask).matrix
        users, items = Increment(forward, old, new, 0.5, np.ones(9)).convolved(forward.weights, new)
        torch.testing.assert_close(
            (users, items), (forward.user_vectors(np.arange(9)), forward.item_vectors)
        )


@pytest.mark.parametrize("layers", [1, 2])
@pytest.mark.parametrize("form", FORMS, ids=str)
def test_old_and_new_rows_are_edited_and_explained_exactly(form, layers):
    old = random_model(0, layers=layers, **form)
    before = fingerprint(old)
    model = old.update(NEW[:3], keep=0.2).update(NEW[2:], keep=0.5, **MORE)
    assert fingerprint(old) == before and kc.Evaluator(model).is_fast
    assert (
        model.graph.title("a new item") == "Fresh" and len(model.recommend("a new user", k=2)) == 2
    )
    candidates = candidates_for(model.graph, "u0", np.random.default_rng(layers))
    expected = [scores_after(model, "u0", edits) for edits in candidates]
    np.testing.assert_allclose(kc.Evaluator(model).scores("u0", candidates), expected, atol=2e-8)
    fast, slow = (
        list(kc.Explainer(one).explain_all(["u0", "u5"], 3, "history", proof_budget=1000))
        for one in (model, Opaque.around(model))
    )
    assert [(why.status, len(why.edits)) for why in fast] == [
        (why.status, len(why.edits)) for why in slow
    ]
    for why in filter(lambda why: why.found, fast):
        assert_holds(model, why)


def test_new_items_and_attributes_are_learnt(model, world):
    fans = [user for user, likes in world.likes.items() if ("genre", "Western") in likes]
    rows = pd.DataFrame(
        [(user, item) for user in fans[5:] for item in ("x", "y")], columns=["user", "item"]
    )
    attributes = pd.DataFrame({"item": ["x", "y", "z"], "relation": "series", "value": "Dust"})
    updated = model.update(rows, attributes=attributes)
    others = [user for user in world.likes if user not in fans][:20]
    for item in "xz":
        liked, rest = (
            updated.predict(pd.DataFrame({"user": users, "item": item}))
            for users in (fans[:5], others)
        )
        assert liked.mean() > rest.mean() + rest.std()


@pytest.mark.parametrize("drifts", [True, False])
def test_old_rows_fade_only_where_tastes_have_changed(drifts):
    world = kc.datasets.simulate_drift(seed=7, drifts=drifts)
    model = kc.LightGCN(device="cpu").fit(world.before)
    updated = model.update(world.new_rows)
    gain = (
        updated.evaluate()["ndcg"]
        / model.update(world.new_rows, steps=0, keep=1).evaluate()["ndcg"]
    )
    assert (updated.tuned["keep"] < 1) == drifts
    assert gain > (1.15 if drifts else 0.98)


def test_the_command(run, model_file, tmp_path):
    (tmp_path / "new.csv").write_text("user,item\n7,50\nnewcomer,50\n")
    assert (
        "+1 users"
        in run("update", model_file, tmp_path / "new.csv", "--out", tmp_path / "m.kgc").err
    )
    assert "newcomer" in run("recommend", tmp_path / "m.kgc", "--user", "newcomer").out
    assert (
        "inputs"
        in run("update", model_file, tmp_path / "new.csv", "--out", model_file, status=2).err
    )
    failed = run(
        "update",
        model_file,
        tmp_path / "new.csv",
        "--out",
        tmp_path / "m",
        "--set",
        "kep=1",
        status=2,
    )
    assert "unknown setting 'kep'" in failed.err
    with pytest.raises(kc.KgcausalError, match="only a LightGCN"):
        kc.MF().update(NEW)


def test_an_update_brings_the_trend_and_the_links_up_to_date():
    graph = kc.datasets.simulate_news(seed=5).split_by_time(0.1, at="2024-02-28")
    tables = graph.tables()
    new = tables.pop("valid")
    settings = {"device": "cpu", "link_weight": 1, "dim": 16, "max_steps": 20}
    old = kc.LightGCN(**settings).fit(kc.KnowledgeGraph.from_tables(**tables))
    updated, untrained = old.update(new), old.update(new, steps=0, keep=1)
    retrained = kc.LightGCN(**settings).fit(updated.graph)
    ndcg = [one.evaluate()["ndcg"] for one in (updated, retrained, untrained)]
    assert ndcg[0] > max(0.95 * ndcg[1], 3 * ndcg[2])
    counts = new["item"].astype(str).value_counts()
    fresh = counts.index[counts >= 2].difference(tables["train"]["item"].astype(str))
    for model, linked in ((updated, True), (untrained, False)):
        links = abs(model.forward.links.matrix)[model.graph.items.positions(fresh)]
        assert len(fresh) > 20 and ((links.sum(axis=1) > 0) == linked).all()
