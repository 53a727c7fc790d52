"""Every status and every claim of minimality, against brute force by plain forward passes."""

from collections import Counter
from itertools import combinations

import pytest
from helpers import Opaque, assert_holds, is_commonplace, random_model, top

import kgcausal as kc
from kgcausal.explain.explanation import Explanation

K = 3


def edit_sets(graph, user, item, kind, size, why_not=False, listed=(), commonplace=False):
    """The contract's edit spaces, written out naively."""
    own, history = graph.attributes_of(item), graph.history(user)
    familiar = sorted({pair for other in history for pair in graph.attributes_of(other)})
    named = {p for p in {*familiar, *own} if commonplace or not is_commonplace(graph, user, p)}
    op = "add" if why_not else "remove"
    if kind == "attribute":
        pairs = [pair for pair in familiar if (pair in own) != why_not and pair in named]
        edits = [{"op": op, "item": item, "relation": r, "value": v} for r, v in pairs]
        yield from combinations(edits, size)
    elif kind == "history":
        others = [i for i in graph.items if i not in [*history, item, *listed]]
        items = others if why_not else history
        yield from combinations([{"op": op, "user": user, "item": i} for i in items], size)
    elif kind == "swap":
        swaps = set()
        for other in graph.items:
            theirs = graph.attributes_of(other)
            if other != item and set(theirs) & set(own):
                pairs = [
                    (r, v, w) for r, v in own for s, w in theirs if s == r and (r, w) not in own
                ]
                pairs = [
                    (r, v, w)
                    for r, v, w in pairs
                    if (r, v) in named and not is_commonplace(graph, user, (r, w))
                ]
                swaps |= set(combinations(pairs, size))
        for chosen in sorted(swaps):
            if len({v for _, v, _ in chosen}) == len({w for _, _, w in chosen}) == size:
                yield [
                    {"op": "replace", "item": item, "relation": r, "value": v, "new_value": w}
                    for r, v, w in chosen
                ]


def key(edits):
    """Swaps that take out and put in the same values are the same, however they are paired."""
    return frozenset(value for edit in edits for value in edit.items())


def flipping(model, why: Explanation, kind, size, commonplace=False):
    why_not = why.question == "why_not"
    listed = top(model, why.user, why.k)
    for edits in edit_sets(
        model.graph, why.user, why.item, kind, size, why_not, listed, commonplace
    ):
        if (why.item in top(model, why.user, why.k, edits)) == why_not:
            yield edits


def smallest(model, why, kind, max_edits):
    sizes = range(1, max_edits + 1)
    return next((size for size in sizes if any(flipping(model, why, kind, size))), None)


def check(model, why, kind, max_edits):
    size = smallest(model, why, kind, max_edits)
    if size is None:
        assert why.status == "none_exists"
        return
    assert (why.status, why.minimality, len(why.edits)) == ("found", "minimum", size)
    allowed = flipping(model, why, kind, size)
    assert key(why.to_dict()["edits"]) in map(key, allowed)
    assert_holds(model, why)


@pytest.mark.parametrize("kind", ["attribute", "history", "swap"])
@pytest.mark.parametrize(
    ("seed", "settings"),
    [(0, {}), (1, {"temperature": 2.0}), (2, {"layers": 2}), (3, {"user_attributes": "gender"})],
)
def test_minimum_and_none_exists_are_true(kind, seed, settings):
    model = random_model(seed, attributes=5, **settings)
    results = list(kc.Explainer(model).explain_all(k=K, kind=kind, max_edits=3))
    for why in results:
        check(model, why, kind, 3)
    assert {why.status for why in results} == {"found", "none_exists"}


@pytest.mark.parametrize("kind", ["attribute", "history"])
@pytest.mark.parametrize("layers", [1, 2])
def test_why_not_finds_the_fewest_additions(kind, layers):
    model = random_model(4, layers=layers)
    results = [
        kc.Explainer(model).why_not(user, item, K, kind, max_edits=2, plausible=False)
        for user in ("u0", "u1", "u2")
        for item in top(model, user, 16)[K::3]
    ]
    for why in results:
        check(model, why, kind, 2)
    assert any(why.found for why in results)


def test_auto_takes_the_first_kind_that_finds_one(model):
    explainer, users = kc.Explainer(model), range(1, 25)
    kinds = ("taste", "history", "attribute")
    alone = zip(
        *(explainer.explain_all(users, kind=kind, max_edits=1) for kind in kinds), strict=True
    )
    results = list(explainer.explain_all(users, max_edits=1))
    for why, answers in zip(results, alone, strict=True):
        first = next((one for one in answers if one.found), None)
        if why.status == "popular":
            assert not (answers[0].found or answers[1].found)
        else:
            assert (why.kind, why.edits) == ((first.kind, first.edits) if first else ("auto", ()))
    assert {why.kind for why in results} == {*kinds, "auto"}


@pytest.mark.parametrize("search", ["greedy", "random", "policy"])
@pytest.mark.parametrize("kind", ["attribute", "history", "swap", "auto"])
def test_small_budgets_claim_no_more_than_they_show(kind, search):
    model = random_model(5, attributes=6)
    statuses = Counter()
    for budget, proof_budget in ((1, 0), (2, 4)):
        options = {"search": search, "budget": budget, "proof_budget": proof_budget}
        for why in kc.Explainer(model).explain_all(["u0", "u1", "u4"], K, kind, **options):
            statuses[why.status] += 1
            assert why.evaluations <= budget
            if why.found:
                assert_holds(model, why)
                allowed = edit_sets(model.graph, why.user, why.item, why.kind, len(why.edits))
                assert key(why.to_dict()["edits"]) in map(key, allowed)
            if why.minimality == "minimum":
                assert smallest(model, why, why.kind, len(why.edits) - 1) is None
            if why.status == "none_exists" and kind != "auto":
                assert smallest(model, why, kind, 5) is None
    assert statuses["found"]


def minimal_sets(model, why, kind):
    found = []
    for size in range(1, 6):
        for edits in flipping(model, why, kind, size, commonplace=True):
            if not any(all(edit in edits for edit in smaller) for smaller in found):
                found.append(edits)
    return found


@pytest.mark.parametrize("kind", ["attribute", "history"])
def test_alternatives_are_all_the_minimal_sets(kind):
    model, most = random_model(6, attributes=7), 0
    for why in kc.Explainer(model).explain_all(
        ["u0", "u2", "u3"], K, kind, alternatives=50, commonplace=True
    ):
        answers = [why, *why.alternatives] if why.found else []
        expected = minimal_sets(model, why, kind)
        assert Counter(key(a.to_dict()["edits"]) for a in answers) == Counter(map(key, expected))
        for answer in answers:
            assert (answer.minimality == "minimum") == (len(answer.edits) == len(expected[0]))
        most = max(most, len(answers))
    assert most >= 3


def test_costs_give_the_cheapest_minimal_set():
    model, costs = random_model(6, attributes=7), {"a": 5.0, "b": 1.0, "c": 0.4}
    claims = set()
    for why in kc.Explainer(model).explain_all(
        k=K, kind="attribute", costs=costs, commonplace=True
    ):
        if why.found:
            sets = minimal_sets(model, why, "attribute")
            cheapest = min(sum(costs[edit["relation"]] for edit in edits) for edits in sets)
            assert why.cost == pytest.approx(cheapest)
            assert (why.minimality == "minimum") == (len(why.edits) == len(sets[0]))
            assert_holds(model, why)
            claims.add(why.minimality)
    assert claims == {"minimum", "minimal"}


def test_a_model_without_a_fast_path_gets_the_same_proofs():
    model = random_model(0, attributes=5)
    slow = kc.Explainer(Opaque.around(model)).explain_all(["u0", "u1"], K, search="greedy")
    for ours, theirs in zip(kc.Explainer(model).explain_all(["u0", "u1"], K), slow, strict=True):
        assert (ours.status, ours.kind, len(ours.edits)) == (
            theirs.status,
            theirs.kind,
            len(theirs.edits),
        )
