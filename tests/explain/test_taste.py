"""`taste`, `popular` and commonplace attributes, against brute force through `what_if`."""

from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from helpers import (
    Opaque,
    assert_holds,
    is_commonplace,
    neighbours_of,
    reached,
    top,
    without_taste,
)

import kgcausal as kc

USERS = [str(user) for user in range(1, 9)]


def pairs_of(why):
    return [(one["relation"], one["value"]) for one in why.attributes]


def flipping(model, why, size):
    graph = model.graph
    own = [p for p in graph.attributes_of(why.item) if not is_commonplace(graph, why.user, p)]
    for pairs in combinations(own, size):
        edits = without_taste(graph, why.user, pairs)
        if 0 < 2 * len(edits) <= len(graph.history(why.user)):
            yield from [pairs] * (why.item not in top(model, why.user, why.k, edits))


@pytest.fixture(scope="module")
def outside(world):
    return kc.from_function(neighbours_of(world.graph), world.graph)


@pytest.mark.parametrize("name", ["model", "outside"])
def test_every_claim_is_true(request, name):
    model, statuses = request.getfixturevalue(name), Counter()
    for why in kc.Explainer(model).explain_all(USERS[:5], kind="taste"):
        statuses[why.status, len(why.attributes)] += 1
        if why.status == "none_exists":
            assert not any(pairs for size in (1, 2, 3) for pairs in flipping(model, why, size))
        if not why.found:
            continue
        assert_holds(model, why)
        assert tuple(sorted(pairs_of(why))) in flipping(model, why, len(why.attributes))
        expected = without_taste(model.graph, why.user, pairs_of(why))
        assert sorted(why.to_dict()["edits"], key=str) == sorted(expected, key=str)
        smaller = any(
            pairs for n in range(1, len(why.attributes)) for pairs in flipping(model, why, n)
        )
        assert (why.minimality == "minimum") == (not smaller) and 0 < why.p_value <= 0.05
    assert statuses["found", 1] and statuses["found", 2]


def test_every_scorer_gives_the_same_tastes(model):
    fast, plain = (
        kc.Explainer(one).explain_all("3", kind="taste") for one in (model, Opaque.around(model))
    )
    for ours, theirs in zip(fast, plain, strict=True):
        if "exhaustive" in (ours.search, theirs.search):
            assert (ours.text, ours.p_value) == (theirs.text, theirs.p_value)


def test_other_random_removals_rarely_push_as_far(outside):
    rng, shares, everything = np.random.default_rng(1), [], len(outside.graph.items)
    score, graph = neighbours_of(outside.graph), outside.graph
    for why in kc.Explainer(outside).explain_all(USERS, kind="taste"):
        if why.found:
            history = graph.history(why.user)
            scores = score([rng.permutation(history)[len(why.edits) :] for _ in range(100)])
            listed = graph.items.positions(top(outside, why.user, everything))
            ranks = 1 + (scores[:, listed] > scores[:, graph.items.positions(why.item)]).sum(axis=1)
            shares.append(np.mean(ranks >= why.new_rank))
    assert len(shares) > 30 and np.mean(shares) < 0.025 and max(shares) < 0.2


def timed_graph(world):
    rows = world.tables["interactions"].sample(frac=1, random_state=0)
    rows = rows.assign(timestamp=range(len(rows)))
    return kc.KnowledgeGraph.from_tables(rows, attributes=world.tables["attributes"])


def test_an_attribute_of_the_latest_item_is_no_taste(world):
    graph = timed_graph(world)
    neighbours = neighbours_of(graph)

    def found(**options):
        model = kc.from_function(lambda hs: neighbours([h[-1:] for h in hs]), graph, **options)
        return sum(why.found for why in kc.Explainer(model).explain_all(range(1, 31), kind="taste"))

    assert found() == 0 and found(reads_order=False) > 20


def test_a_wrapped_model_is_tried_for_order_too(world):
    graph = timed_graph(world)
    neighbours = neighbours_of(graph)

    def latest(graph):
        return neighbours([[item] for item in graph.tables()["train"].groupby("user").item.last()])

    assert kc.wrap(latest, graph).reads_order
    assert not kc.wrap(lambda graph: graph.to_scipy().toarray(), graph).reads_order


def test_a_short_history_cannot_beat_chance(world):
    rows = world.tables["interactions"].groupby("user").head(6)
    graph = kc.KnowledgeGraph.from_tables(rows, attributes=world.tables["attributes"])
    model = kc.from_function(neighbours_of(graph), graph)
    results = list(kc.Explainer(model).explain_all(range(1, 60), kind="taste"))
    # Only a removal of three has twenty ways to fall.
    assert {len(why.edits) for why in results} <= {0, 3}
    assert any("random removal" in (why.reason or "") for why in results)


def test_hops_name_the_directors_country(world):
    attributes = world.tables["attributes"]
    genres = attributes[attributes.relation == "genre"]
    directed = genres.assign(relation="director", value="Director " + genres["item"].astype(str))
    facts = pd.DataFrame(
        {"head": directed.value, "relation": "country", "tail": genres.value + "land"}
    )
    graph = kc.KnowledgeGraph.from_tables(
        world.tables["interactions"], attributes=directed, triples=facts
    )
    model = kc.from_function(neighbours_of(graph), graph)
    assert not any(why.found for why in kc.Explainer(model).explain_all(USERS, kind="taste"))
    found = [
        why for why in kc.Explainer(model).explain_all(USERS, kind="taste", hops=2) if why.found
    ]
    assert len(found) > 10
    for why in found:
        ((relation, value),) = pairs_of(why)
        assert (relation, value) in reached(graph, why.item, 2)
        assert f"whose director has the country {value}" in why.summary
        assert len(why.edits) == len(without_taste(graph, why.user, pairs_of(why), 2))
        assert why.paths[0]["history_via"][0][0] == "director"
        assert_holds(model, why, hops=2)


def test_attributes_of_the_same_history_items_are_one_reason(world):
    attributes = world.tables["attributes"]
    twins = attributes.assign(relation="twin", value="Twin " + attributes.value)
    graph = kc.KnowledgeGraph.from_tables(
        world.tables["interactions"], attributes=pd.concat([attributes, twins])
    )
    explainer = kc.Explainer(kc.LightGCN(device="cpu", steps=60).fit(graph))
    for why in explainer.explain_all(USERS, kind="taste", alternatives=3):
        removed = [frozenset(one.edits) for one in (why, *why.alternatives)]
        assert len(set(removed)) == len(removed)
    doubled = [
        why
        for why in explainer.explain_all(USERS, kind="attribute")
        if len({value.removeprefix("Twin ") for _, value in pairs_of(why)}) < len(why.attributes)
    ]
    assert doubled and all(
        why.summary.count(pairs_of(why)[0][1].removeprefix("Twin ")) == 1 for why in doubled
    )


@pytest.fixture(scope="module")
def universal():
    world = kc.datasets.simulate_tastes("universal", users=400, items=300)
    return kc.LightGCN(device="cpu").fit(world.graph)


@pytest.mark.parametrize("kind", ["taste", "attribute", "swap", "history"])
def test_nothing_commonplace_is_named_unless_asked(universal, kind):
    def commonplace(**options):
        named = []
        for why in kc.Explainer(universal).explain_all(range(1, 41), kind=kind, **options):
            pairs = [*pairs_of(why), *((path["relation"], path["value"]) for path in why.paths)]
            named += [is_commonplace(universal.graph, why.user, pair) for pair in set(pairs)]
        assert named
        return sum(named)

    assert commonplace() == 0
    if kind in ("attribute", "history"):
        assert commonplace(commonplace=True) > 0


def test_common_attributes_are_no_louder_than_rare_ones(universal):
    scales = kc.debias.Backbone(steps=1, device="cpu").fit(universal.graph).weights["scales"]
    assert scales.unique().tolist() == pytest.approx([0.1, 1])  # the first is for idle relations


def test_a_popular_item_is_called_that_with_its_figure(model):
    results = list(kc.Explainer(model).explain_all(range(1, 60), max_edits=1))
    counts, popular = model.recommend()["item"].value_counts(), 0
    for why in (why for why in results if why.kind not in ("taste", "history")):
        share = (counts[why.item] - 1) / (len(model.graph.users) - 1)
        nothing = [
            {"op": "remove", "user": why.user, "item": i} for i in model.graph.history(why.user)
        ]
        anyway = why.item in top(model, why.user, 10, nothing)
        assert (why.status == "popular") == (anyway or share >= 1 / 3)
        if why.status == "popular":
            popular += 1
            assert why.popularity == {"share": share, "users": 499, "without_history": anyway}
            assert not why.edits and f"{share:.0%}" in why.text and "popular" in why.summary
    assert popular


def test_a_list_that_is_the_same_for_all_is_popular_and_ties_are_not(world):
    counts = world.graph.to_scipy().sum(axis=0)
    bestsellers = kc.from_function(lambda histories: [counts] * len(histories), world.graph)
    results = list(kc.Explainer(bestsellers).explain_all("7"))
    assert {why.status for why in results} == {"popular"} and "% of other" in results[0].summary
    neighbours = kc.from_function(neighbours_of(world.graph), world.graph)
    for why in kc.Explainer(neighbours).explain_all(range(1, 40), budget=0, proof_budget=0):
        assert not (why.popularity or {}).get("without_history")


@pytest.mark.parametrize("trap", ["decoys", "universal", "overlapping"])
def test_tastes_are_true_causes_and_the_users_own(trap):
    world = kc.datasets.simulate_tastes(trap, seed=3)
    results = kc.Explainer(kc.LightGCN(device="cpu").fit(world.graph)).explain_all(range(1, 41))
    named = [(why.user, set(pairs_of(why))) for why in results if why.attributes]
    assert np.mean([pair in world.causes for _, pairs in named for pair in pairs]) >= 0.85
    assert np.mean([bool(pairs & world.likes[user]) for user, pairs in named]) >= 0.65


@pytest.mark.parametrize("name", ["WMF", "ExpoMF", "plain"])
def test_models_that_read_no_attributes_have_tastes(name):
    graph = kc.datasets.simulate_films(users=200, items=150).graph
    model = (
        kc.LightGCN(plain=True, steps=60)
        if name == "plain"
        else getattr(kc.debias, name)(ridge=3, dim=16)
    )
    found = [
        why for why in kc.Explainer(model.fit(graph)).explain_all(USERS[:3]) if why.kind == "taste"
    ]
    assert found
    for why in found[:4]:
        assert_holds(model, why)
