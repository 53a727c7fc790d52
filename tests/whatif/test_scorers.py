"""The fast scorers against the plain forward pass."""

from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import FORMS, Opaque, candidates_for, random_model, random_tables, scores_after

import kgcausal as kc
from kgcausal import debias
from kgcausal.graph import EdgeType
from kgcausal.graph.changes import NONE, resolve, stack_candidates
from kgcausal.models.backbone.model import BackboneModel
from kgcausal.models.backbone.network import BackboneNetwork
from kgcausal.models.backbone.propagation import Propagation
from kgcausal.whatif import lowrank
from kgcausal.whatif.cases import BaseRanking, Cases
from kgcausal.whatif.evaluator import effects_for, scorer_for
from kgcausal.whatif.scorer import Scorer
from kgcausal.whatif.subsets import all_subsets, count_subsets, subsets_above

METHODS = {
    "macr": lambda **more: debias.MACR(c=0.4, **more),
    "macr with a negative bar": lambda **more: debias.MACR(c=1.5, **more),
    "dice": debias.DICE,
    "dice without conformity": lambda **more: debias.DICE(conformity=0, **more),
    "decrs": lambda **more: debias.DecRS(group="b", **more),
    "decrs with a group of one": lambda **more: debias.DecRS(group="a", **more),
    "tide": debias.TIDE,
}


@cache
def random_method(name, seed, attributes=4):
    tables = random_tables(seed, attributes=attributes)
    tables["interactions"]["timestamp"] = np.arange(len(tables["interactions"]))
    model = METHODS[name](seed=seed, dim=7, steps=12, learning_rate=0.2, device="cpu")
    return model.fit(kc.KnowledgeGraph.from_tables(**tables))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("layers", [1, 2, 3])
@pytest.mark.parametrize("form", FORMS, ids=str)
def test_the_evaluator_equals_the_forward_pass(form, layers, seed):
    model = random_model(seed, layers=layers, **form)
    user = ["u0", "u5", "u8"][seed]  # the last has no history
    candidates = candidates_for(model.graph, user, np.random.default_rng([seed, layers]))
    expected = [scores_after(model, user, edits) for edits in candidates]
    np.testing.assert_allclose(kc.Evaluator(model).scores(user, candidates), expected, atol=2e-8)


@pytest.mark.parametrize("name", METHODS)
def test_the_evaluator_equals_a_deconfounders_forward_pass(name):
    model = random_method(name, 0)
    candidates = candidates_for(model.graph, "u0", np.random.default_rng(0))
    expected = [scores_after(model, "u0", edits) for edits in candidates]
    assert kc.Evaluator(model).is_fast
    np.testing.assert_allclose(kc.Evaluator(model).scores("u0", candidates), expected, atol=2e-8)


def test_wide_edits_and_opaque_models_take_plain_passes(monkeypatch):
    model = random_model(0, layers=2)
    candidates = candidates_for(model.graph, "u0", np.random.default_rng(0))
    expected = kc.Evaluator(model).scores("u0", candidates)
    monkeypatch.setattr(lowrank, "MOST_CHANGES", 2)
    monkeypatch.setattr(lowrank, "_CACHED_CELLS", 1)
    assert not kc.Evaluator(Opaque.around(model)).is_fast
    for other in (model.with_graph(model.graph), Opaque.around(model)):
        np.testing.assert_allclose(
            kc.Evaluator(other).scores("u0", candidates), expected, atol=2e-8
        )


class DeepNetwork(BackboneNetwork):
    propagation = Propagation(layers=2)


class OwnKeys:
    def item_terms(self, weights, vectors, items):
        return vectors.tanh(), weights["item_bias"][items]


@pytest.mark.parametrize(
    ("bases", "is_fast"),
    [((DeepNetwork,), True), ((OwnKeys, BackboneNetwork), True), ((OwnKeys, DeepNetwork), False)],
)
def test_a_backbone_gets_only_the_shortcuts_that_hold_for_it(bases, is_fast):
    model = BackboneModel(dim=5, steps=5, device="cpu")
    model.network_type = type("Own", bases, {})
    model.fit(random_model(0).graph)
    candidates = candidates_for(model.graph, "u0", np.random.default_rng(0))
    expected = [scores_after(model, "u0", edits) for edits in candidates]
    assert kc.Evaluator(model).is_fast == is_fast
    assert (model.network_type.half_spaces is BackboneNetwork.half_spaces) == (OwnKeys not in bases)
    np.testing.assert_allclose(kc.Evaluator(model).scores("u0", candidates), expected, atol=2e-8)


def test_id_vectors_without_a_layer_are_moved_by_no_edit():
    model = debias.MACR(backbone="mf", steps=5, device="cpu").fit(random_model(0).graph)
    edit = {"op": "remove", "user": "u0", "item": model.graph.history("u0")[0]}
    np.testing.assert_allclose(
        kc.Evaluator(model).scores("u0", [edit]), [scores_after(model, "u0", [])], atol=2e-8
    )


def cases_of(model, users, k, places):
    ranking = BaseRanking(model, model.graph.users.positions(users), k)
    table = [
        (row, leaders[place], place + 1)
        for row, leaders in enumerate(ranking.leaders)
        for place in places
    ]
    return Cases(ranking, np.array(table).T)


def batch_of(graph, sets):
    return torch.from_numpy(stack_candidates([resolve(graph, edits) for edits in sets])).long()


MODELS = {
    "default": lambda: kc.LightGCN(steps=20, link_weight=1, device="cpu"),
    "user columns": lambda: kc.LightGCN(steps=20, user_attributes="gender", device="cpu"),
    "two layers": lambda: kc.LightGCN(steps=20, layers=2, link_weight=1, device="cpu"),
    "three layers": lambda: kc.LightGCN(steps=20, layers=3, user_attributes="gender", device="cpu"),
    "paper": lambda: kc.LightGCN(steps=20, plain=True, device="cpu"),
    "paper, one layer": lambda: kc.LightGCN(steps=20, plain=True, layers=1, device="cpu"),
    "macr": lambda: debias.MACR(steps=20, device="cpu"),
    "cadsi": lambda: kc.CaDSI(steps=5, dim=4, device="cpu"),
}


@pytest.fixture(scope="module", params=MODELS)
def fitted(request, world):
    return MODELS[request.param]().fit(world.graph)


@pytest.mark.parametrize("places", [(0, 9), (14,)])
@pytest.mark.parametrize("edge_type", [EdgeType.ITEM_ATTRIBUTES, EdgeType.INTERACTIONS])
def test_every_scorer_equals_the_forward_pass_for_many_cases_at_once(fitted, edge_type, places):
    graph, rng, owners, sets = fitted.graph, np.random.default_rng(places), [], []
    cases = cases_of(fitted, ["7", "8"], 10, places)
    for owner, (row, item, _) in enumerate(cases.table.T):
        user, name = "78"[row], graph.items[item]
        if edge_type is EdgeType.INTERACTIONS:
            others = [graph.items[i] for i in cases.ranking.leaders[row, 16:21]]
            pool = [{"op": "remove", "user": user, "item": i} for i in graph.history(user)]
            pool += [{"op": "add", "user": user, "item": i} for i in others]
        else:
            own = graph.attributes_of(name)
            pairs = [graph.attributes[a] for a in range(0, len(graph.attributes), 9)]
            pool = [
                {
                    "op": "remove" if (r, v) in own else "add",
                    "item": name,
                    "relation": r,
                    "value": v,
                }
                for r, v in sorted({*own, *pairs})
            ]
        sets += [rng.choice(pool, size, replace=False) for size in rng.integers(1, 6, 7)]
        sets.append([edit for edit in pool if edit["op"] == "remove"][:30])
        owners += [owner] * 8
    owners, batch = torch.tensor(owners), batch_of(graph, sets)
    fast, plain = scorer_for(fitted, edge_type)(cases), Scorer(cases)
    assert (type(fast) is Scorer) == (fitted.name == "cadsi" and edge_type != EdgeType.INTERACTIONS)
    expected = plain.margins(owners, batch)
    np.testing.assert_allclose(fast.margins(owners, batch), expected, atol=3e-8)
    one_by_one = torch.cat(list(map(fast.margins, owners.split(1), batch.split(1))))
    np.testing.assert_allclose(one_by_one, expected, atol=3e-8)
    assert torch.equal(fast.outcomes(owners, batch), plain.outcomes(owners, batch))


def test_gradients_say_which_single_removals_matter_most(fitted):
    cases = cases_of(fitted, ["7"], 10, range(10))
    history = fitted.graph.train.of(cases.ranking.users[0])
    batch = batch_of(
        fitted.graph, [{"op": "remove", "user": 7, "item": i} for i in fitted.graph.history(7)]
    )
    plain, correlations = Scorer(cases), []
    for case, effects in enumerate(effects_for(cases).of_items[:, history]):
        falls = cases.margins[case] - plain.margins(torch.full([len(batch)], case), batch)
        correlations.append(np.corrcoef(falls, effects)[0, 1])
    assert np.mean(correlations) > (0.2 if fitted.name == "cadsi" else 0.6)


def bounded_models():
    for seed in range(4):
        yield random_model(seed, attributes=12, temperature=[0.05, 1.0][seed % 2])
    yield from (random_method(name, 1, 12) for name in METHODS if "of one" not in name)


@pytest.mark.parametrize("number", range(10))
def test_no_bound_rules_out_a_flip(number):
    model = list(bounded_models())[number]
    graph, cases = model.graph, cases_of(model, [f"u{n}" for n in range(8)], 4, range(4))
    scorer, flips = scorer_for(model, EdgeType.ITEM_ATTRIBUTES)(cases), 0
    for owner, item in enumerate(cases.table[1].tolist()):
        own = graph.item_attributes.of(item).tolist()
        read = torch.tensor([a for a in own if graph.attributes[a][1] != "rare"] + [NONE] * 5)
        gains, needs = scorer.removal_bounds(torch.tensor([owner]), read[None], 5)
        for size in range(2, min(len(read) - 5, 5) + 1):
            subsets = torch.tensor(list(combinations(range(len(read) - 5), size)))
            changes = torch.tensor([EdgeType.ITEM_ATTRIBUTES, item, 0, NONE]).repeat(
                *subsets.shape, 1
            )
            changes[..., 2] = read[subsets]
            flipped = scorer.margins(torch.full([len(subsets)], owner), changes) < 0
            possible = (
                gains[0, size - 1][:, subsets].sum(dim=2) > needs[0, size - 1, :, None]
            ).any(dim=0)
            assert possible[flipped].all()
            flips += flipped.sum()
        news = torch.tensor(sorted({*range(len(graph.attributes))} - {*own}))
        pairs = torch.cartesian_prod(torch.tensor(own, dtype=int), news).view(-1, 2)
        if len(pairs):
            swaps = torch.cat(
                [torch.tensor([EdgeType.ITEM_ATTRIBUTES, item]).expand(len(pairs), 2), pairs], dim=1
            )
            flipped = scorer.margins(torch.full([len(pairs)], owner), swaps[:, None]) < 0
            may = scorer.may_swap(torch.full([len(own)], owner), torch.tensor(own), news)
            assert may.flatten()[flipped].all()
    assert flips > 100


@pytest.mark.parametrize("name", ["macr", "dice", "decrs"])
def test_a_methods_bounds_change_no_answer(name, monkeypatch):
    model = random_method(name, 1, 12)

    def answers():
        results = kc.Explainer(model).explain_all(k=4, kind="attribute", commonplace=True)
        return [(why.edits, why.status, why.minimality) for why in results]

    bounded = answers()
    monkeypatch.setattr(type(model.network), "half_spaces", lambda *_: None)
    assert bounded == answers() and any(len(edits) > 1 for edits, *_ in bounded)


@pytest.mark.parametrize("seed", range(10))
def test_subsets_equal_brute_force(seed):
    rng = np.random.default_rng(seed)
    gains, needs, size = rng.normal(size=(4, 9)), rng.normal(size=4), int(rng.integers(1, 6))
    expected = [
        [s for s in combinations(range(9), size) if row[list(s)].sum() > need]
        for row, need in zip(gains, needs, strict=True)
    ]
    limits = torch.tensor(list(map(len, expected))) - torch.tensor([0, 1, 0, 0])
    rows, places, blocked = subsets_above(torch.tensor(gains), torch.tensor(needs), size, limits)
    assert blocked.tolist() == [False, True, False, False] or not expected[1]
    for row in (0, 2, 3):
        assert sorted(tuple(sorted(s)) for s in places[rows == row].tolist()) == expected[row]
    counts = torch.from_numpy(rng.integers(8, size=5))
    rows, places = all_subsets(counts, size)
    every = [
        (row, *s) for row, n in enumerate(counts.tolist()) for s in combinations(range(n), size)
    ]
    assert list(map(tuple, torch.column_stack([rows, places]).tolist())) == every
    assert count_subsets(counts, size).sum() == len(every)


@pytest.mark.parametrize("twin", ["a", "z"])
def test_an_exact_tie_is_settled_by_id_as_in_the_list(twin):
    """Without `extra`, item m is the same as its twin in every way."""
    held = [("h", "x"), ("h", "extra"), ("m", "x"), ("m", "extra"), (twin, "x")]
    attributes = pd.DataFrame(held, columns=["item", "value"]).assign(relation="r")
    rows = pd.DataFrame({"user": ["u"], "item": ["h"]})
    graph = kc.KnowledgeGraph.from_tables(rows, attributes=attributes)
    model = kc.LightGCN(id_weight=0, max_steps=1).fit(graph)
    edit = {"op": "remove", "item": "m", "relation": "r", "value": "extra"}
    scorer = scorer_for(model, EdgeType.ITEM_ATTRIBUTES)(cases_of(model, "u", 1, [0]))
    stays = model.what_if(edit).recommend("u", k=1)["item"][0] == "m"
    assert (
        (scorer.margins(torch.tensor([0]), batch_of(graph, [edit]))[0] > 0)
        == stays
        == (twin == "z")
    )
