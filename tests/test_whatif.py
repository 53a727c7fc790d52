"""The fast evaluators against the plain forward pass."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from helpers import Opaque, every_edit, random_model, scores_after

import kgcausal as kc
from kgcausal.graph import Layer
from kgcausal.graph.changes import resolve, stack_candidates
from kgcausal.whatif import lowrank
from kgcausal.whatif.history_probe import HistoryProbe
from kgcausal.whatif.item_probe import ItemProbe
from kgcausal.whatif.probe import Probe
from kgcausal.whatif.standing import Standing
from kgcausal.whatif.subsets import subsets_above

FORMS = [{}, {"user_attributes": "gender"}, {"plain": True}]


def candidates_for(graph, user, rng):
    forms = every_edit(graph)
    single = [[edits[rng.integers(len(edits))]] for edits in forms.values()]
    mixed = [[single[n][0] for n in rng.choice(len(single), 4, replace=False)] for _ in range(6)]
    rows, own = forms["row", "remove"], lambda edit: edit["user"] == user
    item = rows[0]["item"]
    emptied = [
        list(filter(own, rows)),
        [edit for edit in rows if edit["item"] == item],
        [edit for edit in forms["item", "remove"] if edit["item"] == item],
        [edit for edit in forms["user", "remove"] if own(edit)],
    ]
    added = [edit for edit in forms["row", "add"] if own(edit) or edit["item"] == "i15"]
    return [[], *single, *mixed, *emptied, added[:2], added[-2:], emptied[0] + added[:3]]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("layers", [1, 2, 3])
@pytest.mark.parametrize("form", FORMS, ids=str)
def test_the_evaluator_equals_the_forward_pass(form, layers, seed):
    model = random_model(seed, layers=layers, **form)
    user = ["u0", "u5", "u8"][seed]  # the last has no history
    candidates = candidates_for(model.graph, user, np.random.default_rng([seed, layers]))
    expected = [scores_after(model, user, edits) for edits in candidates]
    np.testing.assert_allclose(kc.Evaluator(model).scores(user, candidates), expected, atol=2e-8)


def test_wide_edits_and_opaque_models_take_plain_passes(monkeypatch):
    model = random_model(0, layers=2)
    candidates = candidates_for(model.graph, "u0", np.random.default_rng(0))
    expected = kc.Evaluator(model).scores("u0", candidates)
    monkeypatch.setattr(lowrank, "MAX_TOUCHED", 2)
    monkeypatch.setattr(lowrank, "CELLS_AT_ONCE", 1)
    assert not kc.Evaluator(Opaque.around(model)).is_fast
    for other in (model, Opaque.around(model)):
        np.testing.assert_allclose(
            kc.Evaluator(other).scores("u0", candidates), expected, atol=2e-8
        )


def standing_of(model, user, k):
    return next(Standing.of(model, model.graph.users.positions(user), k))


@pytest.mark.parametrize("place", [0, 9, 14])
@pytest.mark.parametrize("layer", [Layer.ITEM_ATTRIBUTES, Layer.INTERACTIONS])
def test_the_closed_forms_equal_the_forward_pass(world, layer, place):
    model = kc.LightGCN(max_steps=20, link_weight=1, device="cpu").fit(world.graph)
    graph, rng = model.graph, np.random.default_rng(place)
    standing = standing_of(model, "7", 10)
    item = int(standing.leaders[place])
    if layer is Layer.INTERACTIONS:
        others = [graph.items[i] for i in standing.leaders[:5] if i != item]
        pool = [{"op": "remove", "user": "7", "item": i} for i in graph.history("7")]
        pool += [{"op": "add", "user": "7", "item": i} for i in others]
    else:
        own, name = graph.attributes_of(graph.items[item]), graph.items[item]
        pairs = [graph.attributes[a] for a in range(0, len(graph.attributes), 9)]
        pool = [
            {"op": "remove" if (r, v) in own else "add", "item": name, "relation": r, "value": v}
            for r, v in sorted({*own, *pairs})
        ]
    sets = [rng.choice(pool, size, replace=False) for size in rng.integers(1, 6, 25)]
    sets.append([edit for edit in pool if edit["op"] == "remove"])
    batch = stack_candidates([resolve(graph, edits) for edits in sets])
    fast = kc.Evaluator(model).probe(standing, item, layer)
    assert type(fast) is (HistoryProbe if layer is Layer.INTERACTIONS else ItemProbe)
    expected = Probe(model, standing, item).margins(batch)
    np.testing.assert_allclose(fast.margins(batch), expected, atol=3e-8)
    one_by_one = [fast.margins(changes[None])[0] for changes in batch]
    np.testing.assert_allclose(one_by_one, expected, atol=3e-8)


@pytest.mark.parametrize("seed", range(6))
def test_the_bound_never_rules_out_a_flip(seed):
    model = random_model(seed, attributes=12, temperature=[0.05, 1.0][seed % 2])
    graph, seen = model.graph, 0
    for standing in Standing.of(model, np.arange(8), 4):
        for item in standing.listed.tolist():
            name = graph.items[item]
            pairs = [pair for pair in graph.attributes_of(name) if pair[1] != "rare"]
            edits = [{"op": "remove", "item": name, "relation": r, "value": v} for r, v in pairs]
            removals, probe = resolve(graph, edits), ItemProbe(model, standing, item)
            for size in range(2, min(len(edits), 5) + 1):
                subsets = np.array(list(combinations(range(len(edits)), size)))
                flips = probe.margins(removals[subsets]) < 0
                suspects = set(map(frozenset, probe.suspects(removals, size, 10**6).tolist()))
                assert set(map(frozenset, subsets[flips].tolist())) <= suspects
                seen += flips.sum()
    assert seen > 100


@pytest.mark.parametrize("seed", range(20))
def test_subsets_above_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    gains, need, size = rng.normal(size=9), rng.normal(), int(rng.integers(1, 6))
    expected = [s for s in combinations(range(9), size) if gains[list(s)].sum() > need]
    found = subsets_above(gains, need, size, len(expected))
    assert sorted(tuple(sorted(subset)) for subset in found.tolist()) == expected
    assert not expected or subsets_above(gains, need, size, len(expected) - 1) is None


@pytest.mark.parametrize("twin", ["a", "z"])
def test_an_exact_tie_is_settled_by_id_as_in_the_list(twin):
    """Without `extra`, item m is the same as its twin in every way."""
    held = [("h", "x"), ("h", "extra"), ("m", "x"), ("m", "extra"), (twin, "x")]
    attributes = pd.DataFrame(held, columns=["item", "value"]).assign(relation="r")
    rows = pd.DataFrame({"user": ["u"], "item": ["h"]})
    graph = kc.KnowledgeGraph.from_tables(rows, attributes=attributes)
    model = kc.LightGCN(id_weight=0, max_steps=1).fit(graph)
    edit = {"op": "remove", "item": "m", "relation": "r", "value": "extra"}
    probe = ItemProbe(model, standing_of(model, "u", 1), graph.items.position("m"))
    stays = model.what_if(edit).recommend("u", k=1)["item"][0] == "m"
    assert (probe.margins(resolve(graph, edit)[None])[0] > 0) == stays == (twin == "z")
