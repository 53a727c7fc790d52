import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import assert_holds, random_model, top

import kgcausal as kc
from kgcausal.explain import quality
from kgcausal.explain.wording import ordinal, relation_label

USERS = [str(user) for user in range(1, 31)]


@pytest.fixture(scope="module")
def explainer(model):
    return kc.Explainer(model)


def test_the_result_has_the_contracts_keys(explainer, model):
    item = top(model, "7", 10)[2]
    result = json.loads(json.dumps(explainer.explain(7, int(item)).to_dict()))
    expected = {"user": "7", "item": item, "k": 10, "rank": 3, "status": "found"}
    assert expected.items() <= result.items()
    others = {"kind", "minimality", "new_rank", "replacement", "edits", "paths", "evaluations"}
    assert others | {"text"} <= result.keys()


def test_the_attributes_named_are_true_causes(explainer, world):
    edits = [edit for why in explainer.explain_all(USERS, kind="attribute") for edit in why.edits]
    assert len(edits) > 250
    assert np.mean([(edit.relation, edit.value) in world.causes for edit in edits]) >= 0.9


@pytest.mark.parametrize("kind", ["attribute", "history", "swap"])
def test_paths_are_real_edges_and_the_sentence_names_the_edits(explainer, model, kind):
    graph = model.graph
    found = [why for why in explainer.explain_all(USERS[:4], kind=kind) if why.found]
    assert sum(bool(why.paths) for why in found) > 20
    for why in found:
        for path in why.paths:
            assert (path["user"], path["item"]) == (why.user, why.item)
            assert path["history_item"] in graph.history(why.user)
            for end in (path["history_item"], why.item):
                assert (path["relation"], path["value"]) in graph.attributes_of(end)
        named = [graph.title(e.item) if kind == "history" else e.value for e in why.edits]
        for part in (*named, graph.title(why.item), graph.title(why.replacement)):
            assert part in why.text
        assert f"from {ordinal(why.rank)} to {ordinal(why.new_rank)}" in why.text
        if kind == "swap":
            theirs = set(graph.attributes_of(why.counterfactual["item"]))
            assert {(edit.relation, edit.new_value) for edit in why.edits} <= theirs
            through = (why.counterfactual["relation"], why.counterfactual["value"])
            assert through in theirs & set(graph.attributes_of(why.item))


def test_words():
    assert (
        " ".join(map(ordinal, (1, 2, 3, 11, 22, 113, 1001)))
        == "1st 2nd 3rd 11th 22nd 113th 1,001st"
    )
    assert [relation_label(r) for r in ("basedOn", "IMDb_rating")] == ["based on", "IMDb rating"]


def test_of_two_single_edits_the_better_supported_is_chosen():
    held = [(f"h{n}", "loved") for n in range(6)] + [("h0", "obscure")]
    held += [("target", "loved"), ("target", "obscure"), ("rival", "loved")]
    rows = [("u", f"h{n}") for n in range(6)] + [(f"v{n}", f"other{n}") for n in range(30)]
    graph = kc.KnowledgeGraph.from_tables(
        pd.DataFrame(rows, columns=["user", "item"]),
        attributes=pd.DataFrame(held, columns=["item", "value"]).assign(relation="tag"),
    )
    model = kc.LightGCN(max_steps=1).fit(graph)
    # The obscure attribute is the stronger one, and removing either lets the rival pass.
    model.weights["attributes"][:] = 0
    model.weights["attributes"][0, 0], model.weights["attributes"][1, 1] = 1, 8
    model.weights["item_ids"][:] = 0
    model.weights["item_ids"][graph.items.position("rival"), 1] = 4
    model.weights["item_bias"][:] = 0
    model.weights["item_bias"][graph.items.position("target")] = 1.5
    why = kc.Explainer(model.with_graph(graph)).explain(
        "u", "target", 1, "attribute", alternatives=1
    )
    assert [[e.value for e in answer.edits] for answer in (why, *why.alternatives)] == [
        ["loved"],
        ["obscure"],
    ]


@pytest.mark.parametrize("kind", ["attribute", "swap"])
def test_relations_can_be_allowed_or_forbidden(explainer, kind):
    def named(**options):
        results = explainer.explain_all(USERS[:5], kind=kind, **options)
        return {edit.relation for why in results for edit in why.edits}

    assert "genre" in named()
    assert "genre" not in named(forbid=["genre"])
    assert named(allow=["genre", "theme"], forbid="theme") == {"genre"}


def test_hops_reach_facts_about_attributes():
    model = random_model(3, attributes=6)
    graph, options = model.graph, {"k": 3, "kind": "attribute", "allow": ["country", "region"]}
    assert not any(why.found for why in kc.Explainer(model).explain_all(**options))
    found = [why for why in kc.Explainer(model).explain_all(hops=3, **options) if why.found]
    assert found
    for why in found:
        assert_holds(model, why)
        assert all(f"{edit.head}'s {edit.relation}" in why.text for edit in why.edits)
        for path in why.paths:
            assert tuple(path["item_via"][0]) in graph.attributes_of(why.item)
            assert tuple(path["history_via"][0]) in graph.attributes_of(path["history_item"])


def test_a_model_that_ignores_attributes_says_so():
    model = random_model(0, plain=True)
    for kind in ("attribute", "swap"):
        why = kc.Explainer(model).explain("u0", top(model, "u0", 1)[0], kind=kind)
        assert (why.status, why.edits) == ("unsupported", ())
        assert "reads no attributes" in why.reason


def test_other_weights_give_other_explanations(explainer, model):
    scrambled = model.with_graph(model.graph)
    scrambled.weights = model.weights | {"attributes": model.weights["attributes"].roll(13, 0)}
    ours = {(why.user, why.item): why.edits for why in explainer.explain_all(USERS, k=50)}
    theirs = [why for why in kc.Explainer(scrambled).explain_all(USERS, k=50) if why.found]
    same = [why.edits == ours[why.user, why.item] for why in theirs if (why.user, why.item) in ours]
    assert len(same) > 50
    assert np.mean(same) < 0.5


def test_an_explainer_follows_its_model_when_it_is_fitted_again(world):
    model = kc.LightGCN(max_steps=2).fit(random_model(0).graph)
    explainer = kc.Explainer(model)
    list(explainer.explain_all("u0", k=3))
    model.fit(world.graph)
    assert_holds(model, explainer.explain("7", top(model, "7", 10)[-1]))


def test_bad_questions_are_named(explainer, model):
    ranked = top(model, "7", 20)
    faults = [
        (lambda: explainer.explain("nobody", "1"), "unknown user 'nobody'"),
        (lambda: explainer.explain("7", "nothing"), "unknown item 'nothing'"),
        (lambda: explainer.explain("7", ranked[14]), "not in the top 10 of user '7': it is 15th"),
        (lambda: explainer.explain("7", model.graph.history("7")[0]), "already has"),
        (lambda: explainer.why_not("7", ranked[0]), "already in the top 10"),
        (lambda: explainer.why_not("7", ranked[14], kind="swap"), "only adds"),
        (lambda: explainer.explain("7", ranked[0], kind="magic"), "kind cannot be 'magic'"),
        (lambda: explainer.explain("7", ranked[0], max_edits=40), "max_edits cannot be 40"),
        (lambda: explainer.explain_all(forbid=["genres"]), "unknown relation 'genres'"),
        (lambda: explainer.explain_all(costs={"genre": 0}), "costs.genre cannot be 0"),
    ]
    for ask, message in faults:
        with pytest.raises(kc.KgcausalError, match=message):
            ask()
    with pytest.raises(TypeError, match="budgit"):
        explainer.explain("7", ranked[0], budgit=4)


def test_quality_applies_the_edits_itself(explainer, model):
    ours = list(explainer.explain_all("7", kind="attribute"))
    sizes = [len(why.edits) for why in ours if why.found]
    result = quality(model, ours, retrainings=0)
    assert (result["validity"], result["necessity"]) == (len(sizes) / 10, 1)
    assert result["size"] == np.mean(sizes)
    kept = []
    for why in ours:
        named = {(edit.relation, edit.value) for edit in why.edits}
        rest = set(model.graph.attributes_of(why.item)) - named
        edits = [{"op": "remove", "item": why.item, "relation": r, "value": v} for r, v in rest]
        kept += [why.item in top(model, "7", 10, edits)] if named else []
    assert result["sufficiency"] == np.mean(kept)
    false = [replace(ours[0], edits=ours[-1].edits)]
    assert quality(model, false)["validity"] == quality(model, false)["necessity"] == 0
