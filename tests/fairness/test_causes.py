from dataclasses import replace
from itertools import combinations

import pandas as pd
import pytest
import torch
from helpers import Opaque

import kgcausal as kc
from kgcausal.datasets import PLANTED

GROUPS = {"exposure": ("items", "provider"), "quality": ("users", "gender")}


def side_of(model, side, group, **options):
    groups = ([group], []) if side == "users" else ([], [group])
    return kc.audit(model, *groups, **options).to_dict()[side][group]


def measured(model, side, group, edits):
    """From the edited model's lists alone, with the groups of the graph as it was."""
    lists = model.what_if(edits).recommend()
    figures = side_of(lists, side, group, graph=model.graph)
    return figures["gap"]["ndcg"] if side == "users" else figures["disparity"]


@pytest.mark.parametrize("search", ["greedy", "policy"])
@pytest.mark.parametrize("truth", GROUPS)
def test_the_planted_cause_is_named_and_its_figures_are_real(planted, truth, search):
    model, (side, group) = planted[truth], GROUPS[truth]
    causes = side_of(model, side, group, search=search)["causes"]
    assert (causes["status"], causes["minimality"]) == ("found", "minimal")
    assert causes["edits"] == [{"op": "remove", "relation": PLANTED[0], "value": PLANTED[1]}]
    assert causes["before"] == pytest.approx(measured(model, side, group, []))
    assert causes["after"] == pytest.approx(measured(model, side, group, causes["edits"]))
    assert causes["unexplained"] == causes["after"] / causes["before"] <= 0.75
    lost = model.evaluate()["ndcg"] - model.what_if(causes["edits"]).evaluate()["ndcg"]
    assert causes["effects"][0]["ndcg_cost"] == pytest.approx(lost)


@pytest.mark.parametrize(
    ("side", "group"), [("items", "provider"), ("users", "viewer"), ("users", "gender")]
)
def test_no_cause_is_named_for_fame_history_length_or_no_gap(planted, side, group):
    causes = side_of(planted["fame"], side, group)["causes"]
    assert (causes["status"], causes["edits"]) == ("not_found", [])
    assert causes["reason"]


def test_a_goal_out_of_reach_gives_the_best_set_and_says_so(planted):
    report = kc.audit(planted["exposure"], (), "provider", fraction=1)
    causes = report.to_dict()["items"]["provider"]["causes"]
    assert (causes["status"], causes["edits"][0]["value"]) == ("not_found", PLANTED[1])
    assert "No set of attributes was shown to cut it by 100%" in " ".join(str(report).split())


def test_the_best_cut_is_given_even_if_it_is_not_worth_its_churn(planted, monkeypatch):
    monkeypatch.setattr("kgcausal.fairness.disparities.ExposureDisparity.churn_price", 100.0)
    causes = side_of(planted["exposure"], "items", "provider")["causes"]
    assert [edit["value"] for edit in causes["edits"]] == [PLANTED[1]]


def test_several_causes_are_minimal_strongest_first_and_never_the_group_itself(world):
    """Tags that follow popularity each carry a part of it."""
    counts = world.tables["interactions"]["item"].value_counts()
    top = counts.index[:60].to_numpy()
    tags = pd.DataFrame({"item": top, "relation": "tag", "value": [f"t{n % 3}" for n in range(60)]})
    tiers = pd.DataFrame({"item": top, "relation": "tier", "value": "top"})
    attributes = pd.concat([world.tables["attributes"], tags, tiers])
    graph = kc.KnowledgeGraph.from_tables(**world.tables | {"attributes": attributes})
    model = kc.LightGCN().fit(graph.split_random())
    best = side_of(model, "items", "tier", fraction=1)["causes"]
    fraction = 0.9 * (1 - best["unexplained"])
    causes = side_of(model, "items", "tier", fraction=fraction)["causes"]
    edits, goal = causes["edits"], (1 - fraction) * causes["before"]
    assert causes["status"] == "found"
    assert len(edits) >= 2
    assert "tier" not in {edit["relation"] for edit in edits}
    assert measured(model, "items", "tier", edits) <= goal
    for size in range(1, len(edits)):
        assert all(
            measured(model, "items", "tier", part) > goal for part in combinations(edits, size)
        )
    cuts = [causes["before"] - measured(model, "items", "tier", [edit]) for edit in edits]
    assert [effect["cut"] for effect in causes["effects"]] == pytest.approx(
        sorted(cuts, reverse=True)
    )
    assert cuts == sorted(cuts, reverse=True)


def test_a_cause_that_the_test_rows_do_not_confirm_is_not_found(planted):
    model = planted["quality"]
    graph = model.graph
    # On these test rows the men's advantage has nothing to do with the planted attribute.
    lists = model.what_if({"op": "remove", "relation": PLANTED[0], "value": PLANTED[1]}).recommend()
    men = graph.users.index[
        graph.user_attributes.reverse[[graph.user_vocabulary.position("gender", "M")]].indices
    ]
    women = graph.test[~graph.test.user.isin(men)]
    test = (
        pd.concat([women, lists[lists.user.isin(men)][["user", "item"]]])
        .astype("str")
        .astype("category")
    )
    causes = side_of(model.with_graph(replace(graph, test_log=test)), "users", "gender")["causes"]
    assert (causes["status"], causes["edits"][0]["value"]) == ("not_found", PLANTED[1])
    assert "not on the test rows" in causes["reason"]


def test_without_valid_rows_half_of_the_users_choose_and_half_confirm():
    world = kc.datasets.simulate_films(planted="quality")
    graph = kc.KnowledgeGraph.from_tables(**world.tables).split_random(valid=0, test=0.2)
    causes = side_of(kc.LightGCN().fit(graph), "users", "gender")["causes"]
    assert (causes["status"], causes["edits"][0]["value"]) == ("found", PLANTED[1])


def test_a_model_without_gradients_gets_the_same_cause(planted):
    causes = side_of(Opaque.around(planted["exposure"]), "items", "provider")["causes"]
    assert (causes["status"], causes["edits"][0]["value"]) == ("found", PLANTED[1])


def test_a_user_attribute_can_be_the_cause(world):
    model = kc.LightGCN(user_attributes="gender", max_steps=40).fit(world.graph)
    western = model.weights["attributes"][model.graph.attributes.position("genre", "Western")]
    # Men are pushed towards Westerns by their gender's vector alone.
    pushed = model.with_weights(
        model.weights | {"user_attributes": torch.stack([0 * western, western])}
    )
    first = side_of(pushed, "items", "genre")["causes"]["edits"][0]
    assert first == {"op": "remove", "relation": "gender", "value": "M", "side": "user"}
