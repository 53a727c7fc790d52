import json
from functools import cache

import numpy as np
import pytest
from helpers import HOSTILE, hostile_model, neighbours_of

import kgcausal as kc

CAUSES, DECOYS = {"genre", "setting", "theme"}, {"poster colour", "release month", "distributor"}


def by_name(found):
    return {signal["name"]: signal for signal in found.to_dict()["signals"]}


def changed(model, other, users=None):
    before, after = (one.recommend(users) for one in (model, other))
    return 1 - len(before.merge(after, on=["user", "item"])) / len(before)


@pytest.mark.parametrize("outside", [False, True])
def test_causes_rank_above_decoys(model, world, outside):
    model = kc.from_function(neighbours_of(model.graph), model.graph) if outside else model
    signals = kc.drivers(model).signals
    shares = [signal.slots_changed for signal in signals]
    assert shares == sorted(shares, reverse=True)
    relations = [signal.name for signal in signals if signal.kind == "relation"]
    assert (set(relations[:3]), set(relations[3:])) == (CAUSES, DECOYS)
    singles = [signal for signal in signals if signal.kind == "attribute"]
    assert len(singles) == 10 and {(one.relation, one.value) for one in singles} <= world.causes
    assert all((one.by_chance is not None) == outside for one in singles)


def test_the_figures_are_those_of_what_if(model):
    found, graph = kc.drivers(model, "gender", attributes=1), model.graph
    single = next(signal for signal in found.signals if signal.kind == "attribute")
    genres = {
        pair for item in graph.items for pair in graph.attributes_of(item) if pair[0] == "genre"
    }
    women = graph.tables()["users"].query("gender == 'F'")["user"]
    for name, pairs in (("genre", genres), (single.name, [(single.relation, single.value)])):
        other = model.what_if({"op": "remove", "relation": r, "value": v} for r, v in pairs)
        signal = by_name(found)[name]
        assert signal["slots_changed"] == pytest.approx(changed(model, other))
        assert signal["groups"]["gender"]["F"]["slots_changed"] == pytest.approx(
            changed(model, other, women)
        )
        assert signal["ndcg_lost"] == pytest.approx(
            model.evaluate()["ndcg"] - other.evaluate()["ndcg"]
        )
    unbiased = model.with_weights(model.weights | {"item_bias": 0 * model.weights["item_bias"]})
    assert by_name(found)["popularity"]["slots_changed"] == pytest.approx(changed(model, unbiased))
    assert not by_name(found)["trend"]["used"] and not by_name(found)["recency"]["used"]


@cache
def timed(simulate):
    return by_name(kc.drivers(kc.LightGCN(max_steps=20, device="cpu").fit(simulate())))


def test_trend_drives_news_and_order_drives_chains():
    news = timed(lambda: kc.datasets.simulate_news(300, 400).split_by_time(0, 0.05))
    chains = timed(lambda: kc.datasets.simulate_chains(users=300).split_last())
    assert news["trend"]["slots_changed"] > 0.5 > chains["trend"]["slots_changed"]
    assert chains["recency"]["ndcg_lost"] > 0.05 and chains["item links"]["ndcg_lost"] > 0.02


def test_a_function_that_reads_order_and_one_that_follows_popularity(model):
    graph, score = model.graph, neighbours_of(model.graph)
    counts = np.log1p(graph.to_scipy().sum(axis=0))
    latest = by_name(
        kc.drivers(kc.from_function(lambda hs: score([h[-2:] for h in hs]), graph), attributes=0)
    )
    famous = by_name(
        kc.drivers(kc.from_function(lambda hs: score(hs) + 50 * counts, graph), attributes=0)
    )
    assert latest["recency"]["slots_changed"] > 0.5 and not famous["recency"]["used"]
    assert famous["popularity"]["slots_changed"] > 0.6 > latest["popularity"]["slots_changed"]


def test_user_columns_fixes_and_filters_are_signals_too(world):
    model = kc.LightGCN(user_attributes="gender", steps=20, device="cpu").fit(world.graph)
    fixed = kc.fix(model, "exposure", strength=0.3).model
    filtered = fixed.with_filter(exclude={"genre": "Drama"})
    signals = by_name(kc.drivers(filtered, attributes=0))
    assert signals["gender"]["kind"] == "user column" and signals["gender"]["slots_changed"] > 0
    assert signals["filter"]["slots_changed"] == pytest.approx(changed(filtered, fixed))
    unfixed = model.with_filter(exclude={"genre": "Drama"})
    assert signals["fixes"]["slots_changed"] == pytest.approx(changed(filtered, unfixed))


def test_the_page_is_plain_and_keeps_text_as_text(tmp_path):
    found = kc.drivers(hostile_model(), "gender")
    for name in ("drivers.html", "drivers.json"):
        found.save(tmp_path / name)
    page = (tmp_path / "drivers.html").read_text()
    assert "The item&#39;s genre." in page and "would be other ones" in page
    assert HOSTILE not in page and "NDCG" not in page and "slots" not in page
    assert json.loads((tmp_path / "drivers.json").read_text()) == found.to_dict()
