"""A claim states what it was proven under, and names nothing that is no reason."""

import pandas as pd
import pytest
import torch
from helpers import assert_holds, top

import kgcausal as kc
from kgcausal.explain.wording import proof


@pytest.fixture(scope="module")
def games_model(games):
    return kc.LightGCN(device="cpu").fit(kc.load(games))


@pytest.mark.parametrize("kind", ["attribute", "swap", "auto"])
@pytest.mark.parametrize("limit", ["allow", "forbid"])
def test_a_restriction_is_kept_and_stated(games_model, kind, limit):
    answers = list(kc.Explainer(games_model).explain_all(k=3, kind=kind, **{limit: "theme"}))
    for why in answers:
        relations = [attribute["relation"] for attribute in why.attributes]
        assert relations or not why.found or (why.kind, limit) == ("history", "forbid")
        assert all((relation == "theme") == (limit == "allow") for relation in relations)
        if why.kind != "history" and (why.status == "none_exists" or why.minimality == "minimum"):
            assert ("theme only" if limit == "allow" else "but theme") in why.text
            assert why.scope in why.text
    assert any(why.found for why in answers)
    assert limit == "forbid" or any(why.status == "none_exists" for why in answers)


def test_a_minimum_says_among_what(model):
    why = next(
        why
        for why in kc.Explainer(model).explain_all("7", kind="attribute")
        if why.minimality == "minimum"
    )
    assert "that also occur in your history (commonplace ones aside)" in proof(why)


@pytest.fixture(scope="module")
def lone(world):
    rows = pd.concat([world.tables["interactions"], pd.DataFrame({"user": ["lone"], "item": "50"})])
    graph = kc.KnowledgeGraph.from_tables(**world.tables | {"interactions": rows})
    return kc.LightGCN(device="cpu", steps=40).fit(graph)


def test_a_history_of_one_item_can_be_emptied(lone):
    found = [why for why in kc.Explainer(lone).explain_all("lone", kind="history") if why.found]
    assert found
    for why in found:
        assert_holds(lone, why)


@pytest.mark.parametrize("nothing", [0.0, torch.nan])
def test_a_model_that_needs_a_history_keeps_one_item_and_says_so(lone, nothing):
    together = torch.from_numpy((lone.graph.to_scipy().T @ lone.graph.to_scipy()).toarray())

    def neighbours(graph):
        rows = torch.from_numpy(graph.to_scipy().toarray())
        scores = rows @ together
        scores[~rows.any(dim=1)] = nothing
        return scores

    model = kc.wrap(neighbours, lone.graph)
    why = next(kc.Explainer(model).explain_all("lone", kind="history"))
    assert why.status == "none_exists" and "leave it at least one item" in why.text


def test_why_not_never_just_takes_a_listed_item_out_of_the_running(model):
    explainer, found = kc.Explainer(model), 0
    for user in map(str, range(1, 30)):
        *listed, next_best = top(model, user, 11)
        why = explainer.why_not(user, next_best, kind="history", alternatives=3)
        for answer in (why, *why.alternatives) if why.found else ():
            found += 1
            assert not {edit.item for edit in answer.edits} & set(listed)
    assert found > 20


def test_a_fix_says_why_it_changed_nothing(run, planted, tmp_path):
    planted["fame"].save(tmp_path / "fame.kgc")
    arguments = (
        "fix",
        tmp_path / "fame.kgc",
        "--out",
        tmp_path / "m.kgc",
        "--format",
        "text",
        "--method",
    )
    printed = run(*arguments, "exposure", "--strength", 0)
    assert "set to 0" in printed.out and "fairer" not in printed.out + printed.err
    printed = run(*arguments, "remove-causes", "--group", "provider", "--strength", 1)
    assert "no attribute was found" in printed.err and not kc.load_model(tmp_path / "m.kgc").fixes
