"""Tasks, order, trend, repeats and weights, in worlds whose truth is known."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import kgcausal as kc
from kgcausal.models.backbone.timelines import Recency, Timelines
from kgcausal.models.tasks import held_out, resolved

DATE = "2024-02-28"
from_tables = kc.KnowledgeGraph.from_tables


def fit(graph, **settings):
    return kc.LightGCN(device="cpu", dim=16, **{"max_steps": 40} | settings).fit(graph)


@cache
def chains():
    return fit(kc.datasets.simulate_chains(seed=1).split_last())


def log_of(graph):
    return graph.train.log.table(graph.users, graph.items).astype({"user": str, "item": str})


def test_the_task_follows_the_valid_rows_and_held_out_rows_mirror_it():
    log = kc.datasets.simulate_news(users=200)
    graphs = {
        "future": [log, log.split_by_time(), log.split_by_time(at="2024-02-20")],
        "next": [log.split_last(), log.split_by_time(per_user=True)],
        "missing": [log.split_random(), from_tables(log_of(log)[["user", "item"]])],
    }
    for task, some in graphs.items():
        assert [resolved("auto", graph) for graph in some] == [task] * len(some)
        for graph in (log, log.split_random(), log.split_last()):
            assert resolved("auto", held_out(graph, task, 0)) == task
    with pytest.raises(kc.KgcausalError, match="task='next' needs a timestamp"):
        fit(graphs["missing"][1], task="next")


def test_a_stray_date_does_not_hide_that_valid_rows_are_the_future():
    tables = kc.datasets.simulate_chains(users=200).split_by_time().tables()
    tables["train"].loc[0, "timestamp"] = 4_000_000_000
    assert resolved("auto", from_tables(**tables)) == "future"


def test_lists_stay_personal_where_no_user_ever_returns(world):
    rows = log_of(world.graph).assign(timestamp=range(len(world.graph.train.log)))
    graph = from_tables(**world.graph.tables() | {"train": rows, "valid": None})
    future, missing = fit(graph), fit(graph, task="missing")
    assert future.tuned["task"] == "future"
    assert future.evaluate()["ndcg"] > 0.9 * missing.evaluate()["ndcg"]


def test_it_recovers_a_planted_chain():
    model = chains()
    assert model.tuned["task"] == "next" and model.reads_order
    firsts = [model.recommend_for([3 * n + 100, n])["item"][0] for n in range(50)]
    assert np.mean([first == str(n + 1) for n, first in enumerate(firsts)]) > 0.95
    without = fit(model.graph, task="missing")
    assert not without.reads_order
    assert model.evaluate()["ndcg"] > max(0.55, 1.5 * without.evaluate()["ndcg"])


@pytest.mark.parametrize("seed", range(2))
def test_order_is_not_read_where_it_says_nothing(seed):
    model = fit(kc.datasets.simulate_chains(seed=seed, follows=0).split_last())
    assert not model.reads_order


def test_a_known_user_gets_what_their_history_gives():
    model = fit(chains().graph, recency=1.0)
    history = log_of(model.graph).query("user == '5'")["item"].tolist()
    known = model.recommend("5", k=300).set_index("item")["score"]
    new = model.recommend_for(history, k=300).set_index("item")["score"]
    pd.testing.assert_series_equal(new[known.index], known)


def test_recency_is_the_documented_formula():
    rows = pd.DataFrame({"user": "u", "item": [*"abcde"], "timestamp": [0, 50, 50, 50, 60]})
    found = Timelines.of(from_tables(rows), None, False).matrix(Recency(0.7, 0.6, 20.0))
    steps, elapsed = np.array([4, 2, 2, 2, 0]), np.array([60, 10, 10, 10, 0])
    expected = (1 + steps) ** -0.7 * (0.4 + 0.6 * np.exp(-elapsed / 20))
    np.testing.assert_allclose(found.toarray()[0], expected)


def test_neither_a_baskets_order_nor_the_unit_of_time_changes_a_score():
    rows = log_of(kc.datasets.simulate_chains(users=200))
    rows["timestamp"] //= 3 * 3600
    settings = {"task": "next", "max_steps": 2}
    one = fit(from_tables(rows), **settings)
    other = rows[::-1].assign(timestamp=1000 * rows["timestamp"])
    assert one.reads_order
    pd.testing.assert_frame_equal(fit(from_tables(other), **settings).recommend(), one.recommend())
    backwards = Timelines.of(one.graph, None, False)
    order = np.lexsort((-np.arange(len(backwards.items)), backwards.baskets))
    parts = backwards.items[order], backwards.times, backwards.strengths
    reordered = Timelines(backwards.starts, *parts, backwards.width)
    assert (reordered.items != backwards.items).any()
    assert (reordered.matrix(Recency(1)) != backwards.matrix(Recency(1))).nnz == 0


def test_an_added_row_happens_now_unless_it_has_a_time():
    model = chains()
    item = next(
        n for n in range(200, 290) if {str(n), str(n + 1)}.isdisjoint(model.graph.history(5))
    )
    add = {"op": "add", "user": 5, "item": item}
    assert model.what_if(add).recommend(5)["item"][0] == str(item + 1)
    long_ago = model.what_if(add | {"timestamp": "2020-01-01"})
    assert long_ago.recommend(5)["item"][0] == model.recommend(5)["item"][0] != str(item + 1)
    assert log_of(long_ago.graph).query("user == '5'").iloc[0].tolist() == [
        "5",
        str(item),
        1577836800,
    ]
    with pytest.raises(kc.KgcausalError, match="'soon' is n"):
        model.what_if(add | {"timestamp": "soon"})
    with pytest.raises(kc.KgcausalError, match="only with add"):
        model.what_if(add | {"op": "remove", "timestamp": 1})


@pytest.mark.parametrize(("life", "taste", "valid"), [(1, 0, 0), (3, 1.5, 0.1), (20, 1.5, 0)])
def test_it_does_not_lose_to_a_trending_list(life, taste, valid):
    graph = kc.datasets.simulate_news(seed=3, life=life, taste=taste).split_by_time(valid, at=DATE)
    figures = fit(graph).evaluate()
    trending = figures["trending_ndcg"]
    assert figures["ndcg"] > (1.05 if taste else 0.99) * trending
    if life < 20 and not valid:
        timeless = fit(graph, trend_weight=0, recency=0).evaluate()
        assert timeless["ndcg"] < 0.9 * trending and timeless["loses_to_trending"]


def test_valid_rows_that_are_trained_on_do_not_flatter_their_own_figure():
    graph = kc.datasets.simulate_news(seed=3, life=1, taste=0).split_by_time(0.1, at=DATE)
    model = fit(graph, forget=True, trend_weight=0, link_weight=1)
    figures, leaked = model.evaluate(split="valid"), model.with_graph(graph)
    leaked.tuned = {}
    assert leaked.evaluate(split="valid")["ndcg"] > 1.5 * figures["ndcg"]
    curve = kc.fix(model, "exposure", "popularity", strength=0.5).curve
    assert curve["valid_ndcg"][0] == pytest.approx(figures["ndcg"])


def test_an_item_that_is_listed_for_its_trend_is_called_trending():
    model = fit(kc.datasets.simulate_news(seed=3, taste=0))
    whys = list(kc.Explainer(model).explain_all(list(model.graph.users)[:6]))
    weights = model.weights
    flat = model.with_weights(weights | {"item_bias": weights["item_bias"] - weights["item_trend"]})
    assert np.mean([why.trending for why in whys]) > 0.5
    for why in whys:
        assert why.trending == (why.item not in flat.recommend(why.user)["item"].tolist())
        said = why.trending and not why.found
        assert said == ("trending" in why.summary) == ("trending" in why.text)


def shopping(seed=0):
    """Each customer keeps buying their own five items, among others."""
    rng = np.random.default_rng(seed)
    own = rng.integers(200, size=(300, 5))
    users = rng.integers(300, size=9000)
    items = np.where(
        rng.random(9000) < 0.6, own[users, rng.integers(5, size=9000)], rng.integers(200, size=9000)
    )
    return pd.DataFrame({"user": users, "item": items, "timestamp": np.arange(9000)})


@pytest.mark.parametrize("task", ["future", "missing"])
def test_repeat_purchases_are_learnt_listed_and_counted(task, tmp_path):
    graph = from_tables(shopping()).split_by_time(0, 0.1)
    model, plain = fit(graph, repeats=True, task=task), fit(graph, task=task)
    had = set(graph.history(0))
    assert set(model.recommend(0, k=3)["item"]) <= had
    assert had.isdisjoint(model.recommend(0, repeats=False)["item"])
    assert had.isdisjoint(plain.recommend(0)["item"])
    assert model.recommend_for([7, 8, 8, 8, 9])["item"][0] == "8"
    assert model.evaluate()["ndcg"] > max(0.4, 1.5 * plain.evaluate(repeats=True)["ndcg"])
    model.save(tmp_path / "m.kgc")
    pd.testing.assert_frame_equal(kc.load_model(tmp_path / "m.kgc").recommend(), model.recommend())
    newer = model.update(pd.DataFrame({"user": "new", "item": [7, 8, 8, 8], "timestamp": 9001}))
    assert newer.recommend("new")["item"][0] == "8"


def test_a_disliked_item_is_never_repeated():
    rows = pd.DataFrame({"user": "u", "item": [*"abc"], "rating": [5, 1, 5]})
    model = fit(from_tables(rows, min_rating=4), repeats=True)
    assert set(model.recommend("u")["item"]) == {"a", "c"}
    removed = model.what_if({"op": "remove", "user": "u", "item": "a"})
    assert set(removed.recommend("u")["item"]) == {"a", "c"}


def browsing(seed=0):
    """Each user buys in one aisle, and looks at more in another. Their later rows are purchases."""
    rng = np.random.default_rng(seed)
    bought, viewed = rng.integers(10, size=(2, 400, 1))
    aisles = np.hstack([bought.repeat(6, axis=1), viewed.repeat(10, axis=1)])
    rows = pd.DataFrame(
        {"user": np.arange(400).repeat(16), "event": np.tile(["buy"] * 6 + ["view"] * 10, 400)}
    )
    rows["item"] = (30 * aisles + rng.integers(30, size=aisles.shape)).ravel()
    rows["amount"] = np.where(rows["event"] == "buy", 8, 0.1)
    place = rows.index % 16
    return from_tables(rows[place > 1], valid=rows[place == 0], test=rows[place == 1])


def test_rows_count_by_their_weights():
    graph = browsing()
    by_number, plain = fit(graph, weight="amount"), fit(graph)
    by_type = fit(graph, weight='{"event": {"buy": 8, "view": 0.1}}')
    pd.testing.assert_frame_equal(by_type.recommend(), by_number.recommend())
    assert by_number.evaluate()["ndcg"] > 1.5 * plain.evaluate()["ndcg"]
    for weights, aisle in (([8, 0.1, 0.1], 0), ([0.1, 8, 0.1], 1)):
        listed = by_number.recommend_for([0, 30, 60], weights=weights)["item"]
        assert (listed.astype(int) // 30 == aisle).mean() > 0.7


@pytest.mark.parametrize(
    ("weight", "message"),
    [
        ("plays", "no column 'plays' to weigh by: they have event, amount"),
        ("event", "give each of its values a weight"),
        ({"event": {"buy": 5}}, "event 'view' has no weight"),
        ({"event": {"buy": 5, "view": -1}}, "weight"),
        ({"buy": 5, "view": 1}, "give a column"),
        ("{oops", "weight"),
    ],
)
def test_a_bad_weight_is_named(weight, message):
    with pytest.raises(kc.KgcausalError, match=message):
        fit(browsing(), weight=weight)
