"""What every model must do. A new model, or a new form of one, gets a row in MODELS."""

import os
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import assert_holds, top
from sklearn.metrics import ndcg_score

import kgcausal as kc
from kgcausal import debias
from kgcausal.base.errors import TrainingError, UnknownIdError
from kgcausal.graph import EdgeType
from kgcausal.models import ranking
from kgcausal.store import registry

QUICK = {"device": "cpu", "max_steps": 40}
SMALL_MMGCN = {"device": "cpu", "max_steps": 15, "dim": 16, "layers": 1, "learning_rate": 0.03}


class Updated(kc.LightGCN):
    """Fitting it fits a LightGCN to most of the rows, and updates that with the others."""

    def fit(self, graph):
        if len(graph.train) < 10:
            return super().fit(graph)
        parts = replace(graph, valid=graph.valid.select(np.zeros(len(graph.valid), bool)))
        parts = parts.without_test().split_random(0.2, 0)
        old = kc.LightGCN(device="cpu", **self.settings.model_dump()).fit(
            replace(graph, train=parts.train)
        )
        return old.update(parts.tables()["valid"], keep=0.5)


MODELS = {
    "default": lambda: kc.LightGCN(device="cpu"),
    "deep": lambda: kc.LightGCN(layers=2, user_attributes=["gender"], link_weight=1, **QUICK),
    "plain": lambda: kc.LightGCN(device="cpu", plain=True),
    "updated": lambda: Updated(link_weight=1, **QUICK),
    "mmgcn": lambda: kc.MMGCN(**SMALL_MMGCN),
    "mf": lambda: kc.MF(ridge=8, **QUICK),
    "denc": lambda: kc.DENC(ridge=8, strength=0.5, social_dim=4, **QUICK),
    "cadsi": lambda: kc.CaDSI(context="distributor", dim=8, **QUICK),
    "hinpolicy": lambda: kc.HINpolicy(dim=8, **QUICK),
    **{
        kind.name: partial(kind, ridge=8, **QUICK)
        for kind in (debias.DRJL, debias.MRDR, debias.DeconfoundedMF, debias.CausE)
    },
    "ips-mf": lambda: debias.IPSMF(ridge=8, attributes=True, **QUICK),
    **{
        kind.name: partial(kind, device="cpu", dim=16, sweeps=4, ridge=4)
        for kind in (debias.WMF, debias.ExpoMF, debias.SERec)
    },
    **{
        kind.name: partial(kind, dim=24, learning_rate=0.06, **QUICK | {"max_steps": 20})
        for kind in debias.METHODS
        if issubclass(kind, debias.Backbone)
    },
    "backbone on ids": lambda: debias.Backbone(backbone="mf", dim=24, **QUICK),
    "cr": lambda: debias.CR(exposure="sound", **SMALL_MMGCN),
    "hcr": lambda: debias.HCR(**SMALL_MMGCN),
}


def test_every_registered_model_is_here():
    assert {make().name for make in MODELS.values()} == set(registry.MODELS)


@pytest.fixture(scope="module")
def films():
    """With all that any model needs: every kind of column, friends and features."""
    world, rng = kc.datasets.simulate_films(users=500, items=300), np.random.default_rng(0)
    tables = dict(world.tables)
    rows, held = tables["interactions"], tables["attributes"]
    has = {item: {*zip(own.relation, own.value, strict=True)} for item, own in held.groupby("item")}
    matches = [len(has[item] & world.likes[str(user)]) for user, item in rows.to_numpy()]
    tables["interactions"] = rows.assign(
        rating=np.add(matches, rows["item"] % 3) + rng.normal(0, 0.3, len(rows)),
        propensity=rng.uniform(0.1, 0.3, len(rows)),
        timestamp=rng.integers(1000, size=len(rows)),
        position=rng.integers(1, 6, len(rows)),
        like=1 * (np.array(matches) > 1),
        **{name: 1 * (rng.random(len(rows)) < 0.95) for name in ("recommended", "random")},
    )
    tables["friends"] = pd.DataFrame(rng.integers(1, 400, (900, 2)), columns=["user", "friend"])
    look, sound = (
        pd.crosstab(own["item"], own["value"]).astype(float).reset_index()
        for own in (held[held.relation.isin(names)] for names in (["genre", "setting"], ["theme"]))
    )
    return replace(world, tables=tables | {"features": {"look": look, "sound": sound[20:]}})


@pytest.fixture(scope="module", params=MODELS)
def make(request):
    return MODELS[request.param]


@pytest.fixture(scope="module")
def world(make, films):
    """PAL alone learns from what was shown and got no click."""
    if make().name != "pal":
        return films
    rows = films.tables["interactions"].assign(click=1)
    passed = rows.assign(item=np.random.default_rng(0).integers(1, 301, len(rows)), click=0)
    log = pd.concat([rows, passed]).drop_duplicates(["user", "item"])
    return replace(films, tables=films.tables | {"interactions": log})


@pytest.fixture(scope="module")
def fitted(make, world):
    return make().fit(world.graph)


def seen_pairs(graph):
    seen = graph.train.pairs_with(graph.valid).table(graph.users, graph.items)
    return set(zip(seen.user, seen["item"], strict=True))


def test_lists_are_ranked_and_leave_out_seen_items(fitted):
    lists = fitted.recommend(k=5)
    assert list(lists) == ["user", "item", "rank", "score"]
    assert lists["rank"].tolist() == [1, 2, 3, 4, 5] * len(fitted.graph.users)
    assert (lists.groupby("user").score.diff().dropna() <= 0).all()
    assert not seen_pairs(fitted.graph) & set(zip(lists.user, lists["item"], strict=True))
    np.testing.assert_allclose(fitted.predict(lists), lists.score, atol=2e-8)


def test_lists_do_not_depend_on_the_chunk_size(fitted, monkeypatch):
    whole = fitted.recommend()
    monkeypatch.setattr(ranking, "CELLS_AT_ONCE", 1000)
    pd.testing.assert_frame_equal(fitted.recommend(), whole)
    pd.testing.assert_frame_equal(
        fitted.recommend(7), whole[whole.user == "7"].reset_index(drop=True)
    )


def test_a_list_runs_out_rather_than_repeat(fitted):
    graph = fitted.graph
    unseen = len(graph.items) - len(graph.seen.of(graph.users.position("7")))
    assert fitted.recommend("7", k=10**9)["item"].nunique() == unseen


def test_it_beats_popularity_or_the_mean_rating(fitted):
    graph = fitted.graph
    if fitted.predicts_ratings:
        assert fitted.evaluate()["rmse"] < 0.75 * graph.test["rating"].std()
        return
    counts = torch.from_numpy(graph.train.matrix.sum(axis=0)).double()
    popular = fitted.with_graph(graph)
    popular.score_users = lambda users: counts.repeat(len(users), 1)
    lead = 1.1 if isinstance(fitted, debias.Backbone | debias.WMF) else 1.5  # those train briefly
    assert fitted.evaluate()["ndcg"] > lead * popular.evaluate()["ndcg"]


def test_evaluate_agrees_with_scikit_learn(fitted):
    graph = fitted.graph
    truth = pd.crosstab(graph.test.user.astype(str), graph.test["item"].astype(str))
    truth = truth.reindex(columns=list(graph.items), fill_value=0)
    lists = fitted.recommend(truth.index, k=len(graph.items))
    scores = (
        lists.pivot(index="user", columns="item", values="score").reindex_like(truth).fillna(-1e9)
    )
    scores -= 1e-12 * np.arange(scores.shape[1])  # ties go by id
    result = fitted.evaluate(k=7)
    assert result["ndcg"] == pytest.approx(ndcg_score(truth, scores, k=7))
    hits = (truth * (scores.rank(axis=1, ascending=False) <= 7)).sum(axis=1)
    assert result["recall"] == pytest.approx((hits / truth.sum(axis=1)).mean())
    assert result["users"] == len(truth)


def test_a_new_user_gets_what_they_like(fitted):
    if EdgeType.INTERACTIONS not in fitted.responds_to:
        with pytest.raises(kc.KgcausalError, match="cannot recommend for a new user"):
            fitted.recommend_for(["1"])
        return
    westerns = [
        i for i in fitted.graph.items if ("genre", "Western") in fitted.graph.attributes_of(i)
    ]
    offered = set(fitted.recommend_for(westerns[::2], k=5)["item"])
    assert len(offered & set(westerns[1::2])) >= 2  # by chance, 0.2
    assert not offered & set(westerns[::2])
    assert len(fitted.recommend_for([], k=3)) == 3


def test_unknown_ids_and_bad_k_are_errors(fitted):
    with pytest.raises(UnknownIdError, match="unknown user 'nobody'"):
        fitted.recommend(["7", "nobody"])
    with pytest.raises(UnknownIdError, match="unknown item 'nothing'"):
        fitted.recommend_for(["nothing"])
    with pytest.raises(kc.KgcausalError, match="row 1: item 'x' is unknown"):
        fitted.predict(pd.DataFrame({"user": [7, 7], "item": ["1", "x"]}))
    with pytest.raises(kc.KgcausalError, match="k must be"):
        fitted.recommend(k=0)
    assert fitted.recommend([]).empty


def test_what_if_leaves_the_model_whole_and_removed_items_out(fitted):
    before = fitted.recommend("7")
    history = fitted.graph.history("7")
    after = fitted.what_if([{"op": "remove", "user": "7", "item": i} for i in history[1:]])
    assert after.recommend("7").equals(before) != (EdgeType.INTERACTIONS in fitted.responds_to)
    assert not set(history) & set(after.recommend("7", k=1000)["item"])
    pd.testing.assert_frame_equal(fitted.recommend("7"), before)


def test_refit_trains_on_the_held_out_rows_too(fitted):
    again, graph = fitted.refit(), fitted.graph
    assert not len(again.graph.valid) and not len(again.graph.test) and len(graph.test)
    assert len(again.graph.train) == len(graph.train) + len(graph.valid) + len(graph.test)
    weights_alone = again.with_graph(graph)
    assert not weights_alone.recommend("7").equals(fitted.recommend("7"))
    after, before = weights_alone.evaluate(), fitted.evaluate()
    if fitted.predicts_ratings:
        assert after["rmse"] < before["rmse"]
    else:
        assert after["ndcg"] > 0.8 * before["ndcg"]


def test_its_explanations_hold(fitted):
    answers = [kc.Explainer(fitted).explain("7", item) for item in top(fitted, "7", 10)[-4:]]
    assert {why.status for why in answers} == {"found" if fitted.responds_to else "unsupported"}
    for why in filter(lambda why: why.found, answers):
        assert_holds(fitted, why)


def test_it_is_audited_and_its_causes_hold(fitted):
    options = {"max_causes": 1, "search": "greedy", "remedies": False}
    figures = kc.audit(fitted, **options).to_dict()["items"]["popularity"]
    causes = figures["causes"]
    is_moved = fitted.responds_to & {EdgeType.ITEM_ATTRIBUTES, EdgeType.INTERACTIONS}
    assert (causes["status"] == "unsupported") == (not is_moved)
    lists = fitted.what_if(causes["edits"]).recommend()
    after = kc.audit(lists, graph=fitted.graph).to_dict()["items"]["popularity"]
    assert (causes["before"], causes["after"]) == pytest.approx(
        (figures["disparity"], after["disparity"])
    )


def test_it_takes_a_fix_of_exposure_and_has_similar_items_and_vectors(fitted):
    fix = kc.fix(fitted, "exposure", strength=0.3)
    start, end = fix.curve["test_unfairness"]
    assert end < 0.85 * start
    pd.testing.assert_frame_equal(fix.model.recommend(), fix.lists)
    assert len(fitted.similar_items("1", 3)) == 3
    is_a_product = fitted.name != "hcr" and not fitted.predicts_ratings  # those clip or multiply
    assert kc.vectors(fix.model, link_dim=300).kept > (0.99 if is_a_product else 0.5)


def test_a_saved_model_gives_the_same_answers(fitted, tmp_path):
    fitted.save(tmp_path / "m.kgc")
    loaded = kc.load_model(tmp_path / "m.kgc", device="cpu")
    pd.testing.assert_frame_equal(loaded.recommend(), fitted.recommend())
    assert (loaded.settings, loaded.evaluate()) == (fitted.settings, fitted.evaluate())
    item = top(fitted, "7", 10)[-1]
    assert kc.Explainer(loaded).explain("7", item) == kc.Explainer(fitted).explain("7", item)
    audits = [kc.audit(m, "viewer", [], causes=False).to_dict() for m in (loaded, fitted)]
    assert audits[0] == audits[1]


def test_a_seed_repeats_exactly_and_test_rows_never_matter(make, fitted, world):
    state = torch.get_rng_state()
    again = make().fit(replace(world.graph, test_log=world.graph.test.iloc[::7]))
    assert all(torch.equal(again.weights[name], values) for name, values in fitted.weights.items())
    assert torch.equal(state, torch.get_rng_state())


def test_without_valid_rows_it_serves_from_all_rows(make, world):
    graph = kc.KnowledgeGraph.from_tables(**world.tables)
    rows, model = world.tables["interactions"], make()
    brief = model.settings.model_dump() | (
        {} if isinstance(model, debias.WMF) else {"max_steps": 2}
    )
    served = type(model)(device="cpu", **brief).fit(graph).graph.train
    assert len(served) == (rows["click"].sum() if "click" in rows else len(rows))


@pytest.mark.parametrize("pairs", [[("u", "a")], [("u", "a"), ("u", "b"), ("v", "a")]])
def test_the_smallest_graphs_work(make, pairs):
    users = pd.DataFrame({"user": ["u"], "gender": ["F"]})
    ones = dict.fromkeys(("timestamp", "position", "like", "recommended", "random", "click"), 1)
    rows = pd.DataFrame(pairs, columns=["user", "item"]).assign(rating=3, propensity=0.5, **ones)
    graph = kc.KnowledgeGraph.from_tables(
        pd.concat([rows, rows[:1].assign(user="w", click=0)]),
        users=users,
        attributes=pd.DataFrame({"item": "a", "relation": ["distributor", "genre"], "value": "x"}),
        friends=pd.DataFrame({"user": ["u"], "friend": ["w"]}),
        features={"sound": pd.DataFrame({"item": ["a"], "x": 1.0})},
    )
    model = make().fit(graph)
    known = sorted({user for user, _ in pairs})
    assert model.recommend(known)["item"].tolist() == (["b"] if len(pairs) > 1 else [])
    assert not any(why.found for why in kc.Explainer(model).explain_all())


def test_misuse_is_named(make, world):
    with pytest.raises(kc.KgcausalError, match="not fitted"):
        make().recommend()
    kind = type(make())
    with pytest.raises(kc.KgcausalError, match="unknown setting 'sed'"):
        kind(sed=1)
    with pytest.raises(kc.KgcausalError, match="device must be"):
        kind(device="gpu")
    if not issubclass(kind, debias.WMF):
        reckless = {"learning_rate": 1e20, "validate_every": 2}
        with pytest.raises(TrainingError, match=r"diverged by step .* learning_rate"):
            kind(**make().settings.model_dump() | reckless).fit(world.graph)


def test_separate_processes_save_the_same_bytes(games, tmp_path):
    for name in "12":
        command = [sys.executable, "-m", "kgcausal", "train", games, "--device", "cpu"]
        subprocess.run(
            [*command, "--out", tmp_path / name],
            env=os.environ | {"PYTHONHASHSEED": name},
            check=True,
        )
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()


def test_cuda_agrees_with_the_cpu_and_models_move_between_them(cuda, fitted, world, tmp_path):
    fitted.save(tmp_path / "m.kgc")
    there, item = kc.load_model(tmp_path / "m.kgc", device="cuda"), top(fitted, "7", 10)[-1]
    pd.testing.assert_frame_equal(there.recommend(), fitted.recommend())
    assert kc.Explainer(there).explain("7", item) == kc.Explainer(fitted).explain("7", item)
    trained = type(there)(device="cuda", **fitted.settings.model_dump()).fit(world.graph)
    assert trained.evaluate() == pytest.approx(fitted.evaluate(), rel=0.2, abs=0.02)
    trained.save(tmp_path / "m.kgc")
    back = kc.load_model(tmp_path / "m.kgc", device="cpu")
    pd.testing.assert_frame_equal(back.recommend(), trained.recommend())
