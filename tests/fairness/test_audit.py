import json
from typing import Annotated

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import Opaque, every_edit, random_model
from scipy import stats
from scipy.sparse import csr_array

import kgcausal as kc
from kgcausal.base.errors import DataError
from kgcausal.fairness import auditor
from kgcausal.fairness.figures import Metric
from kgcausal.graph import EdgeType
from kgcausal.graph.changes import resolve
from kgcausal.metrics.exposure import gini, ndkl
from kgcausal.metrics.gaps import GapTest, adjusted_for, variance_inflation
from kgcausal.models.backbone.forward import Forward
from kgcausal.whatif.population import Population, attribute_gradients


def gap_between(values, groups, rng, inflation=1.0):
    return GapTest(values[None], groups, rng, inflation).gaps()[0]


def skewed(rng, count):
    return rng.beta(0.5, 2, count) * (rng.random(count) < 0.7)


@pytest.mark.parametrize("sizes", [[60, 60], [15] * 8, [100, 20, 3, 1]])
def test_about_one_random_grouping_in_twenty_raises_an_alarm(sizes):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    gaps = [gap_between(skewed(rng, len(groups)), groups, rng) for _ in range(300)]
    assert 0.02 <= np.mean([gap.significant for gap in gaps]) <= 0.085
    assert all(gap.significant == (gap.p_value <= 0.05) for gap in gaps)
    assert all(gap.interval[0] == 0 for gap in gaps if not gap.significant)


def test_the_interval_covers_a_true_gap_and_matches_welch_for_two_groups():
    rng, groups = np.random.default_rng(0), np.repeat([0, 1, 2], [80, 40, 40])
    gaps = [gap_between(skewed(rng, 160) + 0.1 * groups, groups, rng) for _ in range(100)]
    assert np.mean([gap.interval[0] <= 0.2 <= gap.interval[1] for gap in gaps]) >= 0.92
    first, second = rng.normal(0.5, 1, 300), rng.normal(0, 2, 200)
    welch = stats.ttest_ind(first, second, equal_var=False).confidence_interval()
    ours = gap_between(np.append(first, second), np.repeat([0, 1], [300, 200]), rng)
    assert ours.interval == pytest.approx(welch, abs=0.03)


def test_adjustment_removes_what_the_covariate_explains_and_no_more():
    rng, groups = np.random.default_rng(0), np.repeat([0, 1], 2000)
    length = rng.normal(groups, 1)
    adjusted = adjusted_for(
        0.3 * length.clip(min=0) + 0.05 * groups + rng.normal(0, 0.1, 4000), groups, length
    )
    assert adjusted[2000:].mean() - adjusted[:2000].mean() == pytest.approx(0.05, abs=0.01)


def test_an_adjusted_gap_keeps_its_error_rate_and_is_withheld_without_overlap(model):
    rng, groups, alarms = np.random.default_rng(0), np.repeat([0, 1], 60), []
    for _ in range(200):
        length = rng.normal(2.0 * groups, 1)
        values = adjusted_for(length + rng.normal(0, 1, 120), groups, length)
        alarms.append(
            gap_between(values, groups, rng, variance_inflation(groups, length)).significant
        )
    assert np.mean(alarms) <= 0.085
    users = kc.audit(model, ["viewer", "gender"], (), causes=False).to_dict()["users"]
    assert users["viewer"]["gap"]["adjusted"]["ndcg"] is None
    assert users["gender"]["gap"]["adjusted"]["interval"][0] == 0


def test_gini_and_ndkl_equal_their_definitions():
    counts = np.array([0, 0, 1, 5, 2.0])
    assert gini(counts) == pytest.approx(
        np.abs(counts[:, None] - counts).sum() / (2 * 5 * counts.sum())
    )
    membership, target = np.array([[1, 0], [0.5, 0.5], [0, 1]]), np.array([0.3, 0.7])
    expected = [
        np.average(
            [
                stats.entropy(membership[items[: r + 1]].mean(axis=0), target)
                for r in range(len(items))
            ],
            weights=1 / np.log2(np.arange(len(items)) + 2),
        )
        for items in ([0, 1, 2], [2, 0])
    ]
    lists = np.array([[0, 1, 2], [2, 0, -1], [-1, -1, -1]])
    assert ndkl(lists, csr_array(membership), target) == pytest.approx(np.mean(expected))


@pytest.fixture
def tiny():
    """Small enough to work out by hand."""

    def table(text, *columns):
        return pd.DataFrame([row.split(",") for row in text.split()], columns=list(columns))

    graph = kc.KnowledgeGraph.from_tables(
        table("1,a 2,a 3,a 4,b 5,b", "user", "item"),
        test=table("1,b 2,c 3,d 4,a 9,a", "user", "item"),
        attributes=table("a,g,x b,g,x b,g,y c,g,y", "item", "relation", "value"),
        items=table("d e", "item"),
        users=table("1,F,20 2,F,30 3,M,40 4,,50 5,X,", "user", "sex", "age"),
    )
    return graph, table("1,b,1 1,c,2 2,b,1 2,c,2 4,c,1 4,d,2 4,a,3", "user", "item", "rank")


def test_every_figure_for_lists_worked_out_by_hand(tiny):
    graph, lists = tiny
    report = kc.audit(lists, ["sex"], ["g", "popularity"], k=2, graph=graph, min_group=1).to_dict()
    json.dumps(report, allow_nan=False)
    second = 1 / np.log2(3)
    groups = report["users"]["sex"]["groups"]
    assert {label: (g["n"], g["tested"], g["ndcg"]) for label, g in groups.items()} == {
        "F": (2, 2, pytest.approx((1 + second) / 2)),
        "M": (1, 1, 0),
        "X": (1, 0, None),
        "(missing)": (1, 1, 0),
    }
    assert groups["X"]["reason"] and [label for label, g in groups.items() if g["small"]] == ["X"]
    assert report["users"]["sex"]["gap"]["ndcg"] == groups["F"]["ndcg"]
    assert report["ndcg"] == pytest.approx((1 + second) / 5)
    assert report["counts"] == {
        **{"users": 5, "items": 5, "tested_users": 4},
        **{"users_without_a_list": 2, "users_only_in_test": 1},
    }
    assert (report["coverage"], report["average_popularity"]) == pytest.approx((3 / 5, 4 / 6))
    by_g = report["items"]["g"]
    columns = ("n", "share", "exposure", "catalogue", "training")
    total = 3 + 3 * second
    assert [[group[c] for c in columns] for group in by_g["groups"].values()] == [
        pytest.approx([2, 1 / 6, 1 / total, 1.5 / 5, 4 / 5]),
        pytest.approx([2, 4 / 6, (2 + 2 * second) / total, 1.5 / 5, 1 / 5]),
        pytest.approx([2, 1 / 6, second / total, 2 / 5, 0]),
    ]
    assert by_g["disparity"] == pytest.approx(4 / 6 - 0.3)
    assert [g["amplification"] for g in by_g["groups"].values()][1:] == [
        pytest.approx(10 / 3),
        None,
    ]
    assert report["items"]["popularity"]["groups"]["head"]["n"] == 1
    assert by_g["causes"]["status"] == "unsupported"
    assert "fair" not in json.dumps(report["findings"])


def test_groups_can_be_binned_and_crossed(tiny):
    graph, lists = tiny
    users = kc.audit(lists, ["age:30,45", ("sex", "age:35")], graph=graph).to_dict()["users"]
    sizes = {
        name: {label: g["n"] for label, g in side["groups"].items()} for name, side in users.items()
    }
    assert sizes["age:30,45"] == {
        "under 30": 1,
        "30 to under 45": 2,
        "45 and over": 1,
        "(missing)": 1,
    }
    assert sizes["sex*age:35"]["F & under 35"] == 2
    assert sum(sizes["sex*age:35"].values()) == 5


def test_many_numbers_are_binned_unasked_and_codes_are_not(world, model):
    users = world.tables["users"].assign(age=np.arange(500) % 100, job=np.arange(500) % 20)
    users = users.astype({"age": object})
    users.loc[0, "age"] = "unknown"
    graph = kc.KnowledgeGraph.from_tables(**world.tables | {"users": users})
    report = kc.audit(model.recommend(), ["age", "job"], graph=graph).to_dict()["users"]
    assert [g["n"] for g in report["age"]["groups"].values()] == [124, 125, 125, 125, 1]
    assert len(report["job"]["groups"]) == 20
    assert report["age"]["gap"] == {
        "ndcg": None,
        "interval": None,
        "reason": report["age"]["gap"]["reason"],
    }


def test_targets(tiny):
    graph, lists = tiny

    def side(target):
        return kc.audit(lists, (), "g", 2, graph=graph, targets={"g": target}).to_dict()["items"][
            "g"
        ]

    assert side({"x": 1 / 6, "y": 4 / 6, "(missing)": 1 / 6})["disparity"] == pytest.approx(0)
    assert side("merit")["disparity"] == pytest.approx(4 / 5 - 1 / 6)
    assert side("merit")["ndkl"] is None
    for target, message in (
        ({"x": 1}, "lacks the group 'y'"),
        ({"z": 1}, "unknown group"),
        ("equal", "a target is"),
    ):
        with pytest.raises(kc.KgcausalError, match=message):
            side(target)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (["1", "e", "1"], "row 7: rank '1' occurs twice"),
        (["1", "b", "3"], "row 7: item 'b' occurs twice"),
        (["1", "z", "3"], "row 7: item 'z' is not in the data"),
        (["8", "a", "1"], "row 7: user '8' is not in the data"),
        (["1", "e", "2.5"], "row 7: rank '2.5' is not a whole number"),
    ],
)
def test_bad_lists_name_their_row(tiny, row, message):
    graph, lists = tiny
    lists.loc[len(lists)] = row
    with pytest.raises(DataError, match=message):
        kc.audit(lists, graph=graph)


def test_a_models_lists_give_the_models_figures_in_any_order_and_from_rank_0(model):
    lists = model.recommend().sample(frac=1, random_state=0)
    ours = kc.audit(model, "viewer", "genre", causes=False).to_dict()
    theirs = kc.audit(
        lists.assign(rank=lists["rank"] - 1), "viewer", "genre", graph=model.graph, causes=False
    ).to_dict()
    assert theirs["items"] == ours["items"]
    assert theirs["users"]["viewer"]["gap"] == ours["users"]["viewer"]["gap"]
    assert ours["ndcg"] == model.evaluate()["ndcg"]
    assert theirs["users"]["viewer"]["probes"]["linear"] is None


def test_limits(tiny, planted):
    graph, lists = tiny
    report = kc.audit(lists, "sex", "g", 2, graph=graph)
    assert report.breaches(max_disparity=0.4, max_gini=0.9, min_coverage=0.6) == []
    assert len(report.breaches(max_disparity=0.3, max_gini=0.1, min_coverage=0.7)) == 3
    for unjudged in (report, kc.audit(lists, graph=graph)):
        assert "undefined" in unjudged.breaches(max_gap=1)[0]
    report = kc.audit(planted["quality"], "gender", causes=False)
    gap = report.to_dict()["users"]["gender"]["gap"]["ndcg"]
    assert report.breaches(max_gap=gap - 0.001) and not report.breaches(max_gap=gap + 0.001)


def test_switching_an_attribute_equals_what_if_for_each_user():
    model = random_model(0, user_attributes="gender", id_weight=1)
    graph, changed = model.graph, []
    for user in graph.users:
        own = graph.user_vocabulary[graph.user_attributes.of(graph.users.position(user))[0]][1]
        edit = {
            "op": "replace",
            "user": user,
            "relation": "gender",
            "value": own,
            "new_value": "FM".replace(own, ""),
        }
        before, after = (set(m.recommend(user, 3)["item"]) for m in (model, model.what_if(edit)))
        changed.append(len(before - after) / 3)
    switched = kc.audit(model, "gender", k=3).to_dict()["users"]["gender"]["counterfactual"]
    assert 0 < switched["items_changed"] == pytest.approx(np.mean(changed))
    assert switched["lists_changed"] == pytest.approx(np.mean(np.array(changed) > 0))
    assert (
        kc.audit(random_model(0), "gender").to_dict()["users"]["gender"]["counterfactual"]["reads"]
        is False
    )


def test_probes_find_a_proxy_and_only_a_proxy(model, planted):
    def probes(model):
        return kc.audit(model, "gender", (), causes=False).to_dict()["users"]["gender"]["probes"]

    for kind in ("linear", "nonlinear"):
        assert probes(planted["quality"])[kind] > 0.9
        assert probes(model)[kind] < 0.6


@pytest.mark.parametrize("settings", [{}, {"layers": 2, "user_attributes": "gender"}])
def test_everyones_lists_equal_what_if(settings):
    model = random_model(1, **settings)
    graph, forms = model.graph, every_edit(model.graph)
    users = graph.users.select(None)
    populations = [
        Population(m, graph.seen.matrix, users, 4) for m in (model, Opaque.around(model))
    ]
    for edits in (forms["every item", "remove"][:3], forms["every user", "remove"][:1], []):
        for population in populations:
            np.testing.assert_array_equal(
                population.lists(resolve(graph, edits), 4),
                model.what_if(edits).lists(users, 4).items,
            )


@pytest.mark.parametrize("layer", [EdgeType.ITEM_ATTRIBUTES, EdgeType.USER_ATTRIBUTES])
def test_gates_lead_from_the_graph_to_a_deletion_and_give_its_gradient(layer):
    model = random_model(2, attributes=8, layers=2, user_attributes="gender")
    graph, forward, users = model.graph, model.forward, np.arange(8)
    read = forward.network.features_of[layer]
    slopes = np.random.default_rng(0).normal(size=(8, len(graph.items)))

    def total(gate):
        gates = torch.ones(len(read), 1, dtype=torch.float64)
        gates[0] = gate
        soft = Forward(forward.network, forward.weights, forward.histories, {layer: gates})
        return (soft.scores(users, forward.histories[users]).numpy() * slopes).sum()

    relation, value = graph.vocabulary(layer)[read[0]]
    side = "item" if layer is EdgeType.ITEM_ATTRIBUTES else "user"
    deleted = model.what_if({"op": "remove", "relation": relation, "value": value, "side": side})
    assert total(0) == pytest.approx((deleted.score_users(users).numpy() * slopes).sum())
    gradient = attribute_gradients(forward, users, csr_array(slopes))[layer][read[0]]
    assert gradient == pytest.approx((total(1 + 1e-6) - total(1)) / 1e-6, rel=1e-3)


def test_a_new_metric_is_one_field(model, monkeypatch):
    class Wider(kc.Audit):
        top_item: Annotated[
            float, Metric("top item", ".1%", lambda s: s.slots.max() / len(s.lists))
        ]

    monkeypatch.setattr(auditor, "Audit", Wider)
    report = kc.audit(model, causes=False)
    share = model.recommend()["item"].value_counts().iloc[0] / len(model.graph.users)
    assert report.top_item == report.to_dict()["top_item"] == pytest.approx(share)
    assert f"Gini {report.gini:.3f}, coverage {report.coverage:.1%}" in report._repr_html_()
