import json

import numpy as np
import pandas as pd
import pytest
from helpers import assert_holds, scores_after

import kgcausal as kc
from kgcausal.fairness.user_groups import UserGroups

CASES = {
    "remove-causes": ("exposure", "provider"),
    "exposure": ("exposure", "provider"),
    "erase": ("quality", "gender"),
    "adversarial": ("quality", "gender"),
    "reweight": ("quality", "gender"),
}


@pytest.mark.parametrize("method", CASES)
def test_a_fixed_model_is_a_model_like_any_other(planted, method, tmp_path):
    model, group = planted[CASES[method][0]], CASES[method][1]
    before = model.recommend()
    fix = kc.fix(model, method, group, strength=1)
    start, end = fix.curve.itertuples()
    assert end.test_unfairness < (1 if method == "reweight" else 0.85) * start.test_unfairness
    assert (start.test_ndcg, end.test_ndcg) == (
        model.evaluate()["ndcg"],
        fix.model.evaluate()["ndcg"],
    )
    pd.testing.assert_frame_equal(model.recommend(), before)

    fix.model.save(tmp_path / "fixed.kgc")
    fixed = kc.load_model(tmp_path / "fixed.kgc")
    pd.testing.assert_frame_equal(fixed.recommend(), fix.lists)
    np.testing.assert_allclose(fixed.predict(fix.lists), fix.lists.score, atol=2e-8)
    pd.testing.assert_frame_equal(
        fixed.recommend_for(fixed.graph.history("7"), 1000)
        .merge(fixed.recommend("7")["item"])
        .drop(columns="rank"),
        fixed.recommend("7")[["item", "score"]],
    )
    assert method in kc.audit(fixed, causes=False).to_dict()["notes"][0]
    edits = [{"op": "remove", "user": "7", "item": fixed.graph.history("7")[0]}]
    np.testing.assert_allclose(
        kc.Evaluator(fixed).scores("7", [edits]).iloc[0], scores_after(fixed, "7", edits), atol=2e-8
    )
    for kind in ("attribute", "history"):
        found = [why for why in kc.Explainer(fixed).explain_all("7", kind=kind) if why.found]
        assert found
        for why in found[-3:]:
            assert_holds(fixed, why)


@pytest.mark.parametrize("group", ["provider", "genre", "popularity"])
@pytest.mark.parametrize(("method", "column"), [("exposure", "share"), ("fairco", "exposure")])
def test_strength_is_the_share_of_the_disparity_that_is_closed(planted, method, column, group):
    model = planted["exposure"]

    def shares(lists):
        groups = kc.audit(lists, (), group, graph=model.graph).to_dict()["items"][group]["groups"]
        return np.array([[row[column], row["target"]] for row in groups.values()]).T

    start, target = shares(model.recommend())
    fix = kc.fix(model, method, group, strength=0.5)
    assert shares(fix.lists)[0] == pytest.approx((start + target) / 2, abs=0.02)
    assert (fix.model is None) == (method == "fairco")
    assert not kc.audit(fix.lists, graph=model.graph).to_dict()["notes"]


def test_erasure_gives_the_groups_one_mean_and_fixes_stack(planted):
    model = kc.fix(planted["quality"], "erase", "gender", strength=1).model
    model = kc.fix(model, "exposure", strength=0.1).model
    model = kc.fix(model, "erase", "gender*viewer", strength=1).model
    means = (
        pd.DataFrame(model.user_vectors())
        .groupby(UserGroups.by(model.graph, "gender*viewer").of_user)
        .mean()
    )
    np.testing.assert_allclose(means - means.mean(), 0, atol=1e-5)
    assert len(model.fixes) == 3
    with pytest.raises(kc.KgcausalError, match="before any other fix"):
        kc.fix(model, "reweight", "gender")


def test_the_strength_is_chosen_without_the_test_rows(planted):
    model = planted["exposure"]
    fix = kc.fix(model, "exposure", "provider", max_loss=0.05)
    blind = kc.fix(
        model.with_graph(model.graph.without_test()), "exposure", "provider", max_loss=0.05
    )
    assert 0 < fix.strength == blind.strength < 1
    curve = fix.curve.set_index("strength").valid_ndcg
    assert curve[fix.strength] >= 0.95 * curve[0]
    assert json.dumps(blind.to_dict(), allow_nan=False)
    assert "(chosen)" in str(blind)
    unchanged = kc.fix(model, "remove-causes", "provider", max_loss=0)
    assert (unchanged.strength, unchanged.model.fixes) == (0, ())


def test_weights_make_training_serve_those_users(planted):
    graph = planted["quality"].graph
    with pytest.raises(kc.KgcausalError, match="positive numbers"):
        kc.LightGCN().fit(graph, user_weights=np.zeros(len(graph.users)))
    women = UserGroups.by(graph, "gender").of_user == 0
    ndcgs = [
        kc.audit(
            kc.LightGCN().fit(graph, np.where(favoured, 1, 1e-3)), "gender", (), causes=False
        ).to_dict()["users"]["gender"]["groups"]["M"]["ndcg"]
        for favoured in (women, ~women)
    ]
    assert ndcgs[1] > 1.15 * ndcgs[0]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("magic",), {}, "method must be one of"),
        (("erase",), {}, "unknown user column 'popularity'"),
        (("exposure", "gender"), {}, "unknown item group 'gender'"),
        (("exposure",), {"strength": 2}, "strength must be from 0 to 1"),
    ],
)
def test_bad_requests_are_named(model, arguments, options, message):
    with pytest.raises(kc.KgcausalError, match=message):
        kc.fix(model, *arguments, **options)
