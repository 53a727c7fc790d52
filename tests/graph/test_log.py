"""Rows are an ordered log: repeats, exact times, ties, and rows that are no positives."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_graph, write

import kgcausal as kc
from kgcausal.base.arrays import lexical_order

from_tables = kc.KnowledgeGraph.from_tables


def random_log(seed, size=300):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "user": rng.integers(12, size=size).astype(str),
            "item": rng.integers(40, size=size).astype(str),
            "rating": rng.integers(1, 6, size=size).astype(float),
            "timestamp": rng.permutation(size),
        }
    )


def pairs(table):
    return set(zip(table["user"], table["item"], strict=True))


def listed(graph):
    return pairs(kc.LightGCN(device="cpu", max_steps=1, dim=4).fit(graph).recommend(k=1000))


@pytest.mark.parametrize("seed", range(3))
def test_the_log_keeps_every_row_and_the_matrix_the_latest(seed):
    log = random_log(seed)
    graph, expected = from_tables(log), log.sort_values(["user", "timestamp"])
    assert graph.tables()["train"].to_numpy().tolist() == expected.to_numpy().tolist()
    latest = expected.drop_duplicates(["user", "item"], keep="last").sort_values(["user", "item"])
    view = graph.train.table(graph.users, graph.items)
    assert view.to_numpy().tolist() == latest.to_numpy().tolist()


def test_rows_with_one_time_follow_neither_the_file_nor_the_ids():
    rows = pd.DataFrame([(u, i, 5) for u in range(200) for i in range(10)])
    rows.columns = ["user", "item", "timestamp"]
    graphs = [from_tables(table) for table in (rows, rows.sample(frac=1, random_state=0))]
    assert_same_graph(*graphs)
    last = graphs[0].tables()["train"].groupby("user").tail(1)["item"].astype(int)
    assert 3.5 < last.mean() < 5.5
    for per_user in (True, False):
        tests = [g.split_by_time(per_user=per_user).test for g in graphs]
        assert pairs(tests[0]) == pairs(tests[1])
        assert pairs(tests[0]) != pairs(graphs[0].split_by_time(per_user=per_user, seed=1).test)
        assert 3.5 < tests[0]["item"].astype(int).mean() < 5.5
        assert 70 < tests[0]["user"].astype(int).mean() < 130


BIG = 1_700_000_000_000_000_000
NANOSECONDS = [f"2023-11-14 22:13:20.00000000{n}" for n in (3, 1, 2)]


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ([BIG + 3, BIG + 1, BIG + 2], [BIG + 1, BIG + 2, BIG + 3]),
        (NANOSECONDS, [Decimal(f"1700000000.00000000{n}") for n in (1, 2, 3)]),
        (
            [f"1700000000.00000000{n}" for n in (3, 1, 2)],
            [Decimal(f"1700000000.00000000{n}") for n in (1, 2, 3)],
        ),
        ([2.5, 0.25, 1.0], [0.25, 1.0, 2.5]),
        (["2021-01-03", "2021-01-01", "2021-01-02"], [1609459200, 1609545600, 1609632000]),
    ],
)
def test_times_are_held_exactly_from_the_file_to_a_saved_model(times, expected, tmp_path):
    rows = pd.DataFrame({"user": "u", "item": list("abc"), "timestamp": times})
    rows.to_csv(tmp_path / "train.csv", index=False)
    for graph in (from_tables(rows), kc.load(tmp_path)):
        model = kc.LightGCN(device="cpu", max_steps=1).fit(graph)
        model.save(tmp_path / "m.kgc")
        graph.save_rdf(tmp_path / "g.nt")
        for again in (kc.load_model(tmp_path / "m.kgc").graph, kc.load(tmp_path / "g.nt")):
            table = again.tables()["train"]
            assert (table["item"].tolist(), table["timestamp"].tolist()) == (list("bca"), expected)
        assert graph.split_by_time(0, 0.34).test["item"].tolist() == ["a"]
        assert len(kc.from_pyg(graph.to_pyg()).train) == 3
        untimed = model.update(pd.DataFrame({"user": ["u"], "item": ["d"]})).graph.tables()["train"]
        assert untimed["timestamp"][:3].tolist() == expected and untimed["item"][3] == "d"


def test_codes_in_other_columns_keep_their_digits(tmp_path):
    write(tmp_path, train__csv=f"user,item,shop,session\nu,a,007,{BIG + 1}\nu,b,7,{BIG + 2}\n")
    table = kc.load(tmp_path).tables()["train"]
    assert table["shop"].tolist() == ["007", "7"] and table["session"].nunique() == 2


@pytest.mark.parametrize("per_user", [False, True])
@pytest.mark.parametrize("min_rating", [None, 3])
def test_a_split_by_time_equals_loading_the_past_and_the_future(per_user, min_rating):
    log = random_log(0)
    split = from_tables(log, min_rating=min_rating).split_by_time(0, 0.3, per_user)
    is_past = log["timestamp"].isin(split.train.log.data["timestamp"])
    past, future = log[is_past], log[~is_past]
    by = "user" if per_user else lambda _: 0
    assert (past.groupby(by)["timestamp"].max() < future.groupby(by)["timestamp"].min()).all()
    assert (future["rating"] >= (min_rating or 0)).sum() == pytest.approx(
        0.3 * (log["rating"] >= (min_rating or 0)).sum(), abs=4
    )
    expected = from_tables(past, test=future, items=log[["item"]], min_rating=min_rating)
    assert_same_graph(split, expected)
    assert pairs(future) & pairs(past)  # so a repeat was among them
    assert not listed(split) & pairs(past)


@pytest.mark.parametrize("split", ["split_random", "split_skewed"])
def test_a_random_split_moves_a_pair_whole(split):
    tables = getattr(from_tables(log := random_log(1)), split)().tables()
    parts = [tables[part] for part in ("train", "valid", "test")]
    assert sum(map(len, parts)) == len(log) and sum(len(pairs(p)) for p in parts) == len(pairs(log))


def round_trips(graph, folder):
    graph.save_rdf(folder / "g.nt")
    for name, table in graph.tables().items():
        table.to_csv(folder / f"{name}.csv", index=False)
    yield kc.load(folder / "g.nt")
    (folder / "g.nt").unlink()
    yield from (kc.load(folder), from_tables(**graph.tables()))
    yield from (kc.from_pyg(graph.to_pyg()), kc.from_networkx(graph.to_networkx()))
    kc.LightGCN(device="cpu", max_steps=1).fit(graph).save(folder / "m.kgc")
    yield kc.load_model(folder / "m.kgc").graph


def test_no_list_offers_what_its_user_rated_low(tmp_path):
    log = random_log(2)
    graph = from_tables(log[:200], valid=log[200:], min_rating=4)
    everything = {(user, item) for user in graph.users for item in graph.items}
    for again in (graph, *round_trips(graph, tmp_path)):
        assert listed(again) == everything - pairs(log)
        assert (again.train.matrix != graph.train.matrix).nnz == 0
    split = from_tables(log, min_rating=4).split_random()
    assert listed(split) == (everything - pairs(log)) | pairs(split.test)


@pytest.mark.parametrize(
    ("column", "cells", "liked"),
    [
        ("click", [1, 0, 0, 1], "ac"),  # a later showing without a click takes nothing back
        ("Label", ["true", "false", "false", "true"], "ac"),
        ("liked", [1, 0, 0, 1], "c"),
        ("rating", [1, -1, -1, 1], "c"),
        ("rating", [5, 0, 0, 3], "abc"),  # a point on a scale
        ("rating", [0, 0, 0, 0], "abc"),  # a placeholder
    ],
)
def test_a_row_that_says_no_is_no_positive(column, cells, liked, tmp_path):
    rows = pd.DataFrame({"user": "u", "item": list("aabc"), column: cells})
    graph = from_tables(rows, items=pd.DataFrame({"item": ["d"]}))
    for again in (graph, *round_trips(graph, tmp_path)):
        assert again.history("u") == list(liked)
        assert listed(again) == {("u", "d")}


@pytest.mark.parametrize("cell", ["#VALUE!", "inf", "about 1"])
def test_a_stray_cell_among_clicks_is_named(cell):
    rows = pd.DataFrame({"user": "u", "item": list("abc"), "click": ["1", cell, "0"]})
    with pytest.raises(kc.KgcausalError, match=f"row 1: click '{cell}' is neither"):
        from_tables(rows)


def test_a_rating_model_learns_from_the_noes_and_a_no_is_never_a_hit():
    rows = pd.DataFrame([(u, i, i % 2) for u in range(30) for i in range(20) if (u + i) % 3])
    rows.columns = ["user", "item", "rating"]
    graph = from_tables(rows).split_random()
    assert (graph.test["rating"] == 1).all() and (graph.tables()["test"]["rating"] == 0).any()
    model = kc.MF(device="cpu").fit(graph)
    low, high = model.predict(pd.DataFrame({"user": 0, "item": [0, 3]}))
    assert low < 0.3 and high > 0.7 and model.evaluate()["rmse"] < 0.3


@pytest.mark.parametrize("bits", [(3,), (31, 2, 31), (1, 40, 25, 30), (0, 5)])
def test_the_radix_order_is_lexsorts(bits):
    rng = np.random.default_rng(0)
    keys = [rng.choice(rng.integers(2**count, size=6), 500) for count in bits]
    np.testing.assert_array_equal(lexical_order(*keys), np.lexsort(keys[::-1]))


def test_edits_change_the_log():
    graph = from_tables(
        pd.DataFrame({"user": list("uuuv"), "item": list("abac"), "timestamp": BIG + np.arange(4)})
    )
    edits = [{"op": op, "user": "u", "item": item} for op, item in (("remove", "a"), ("add", "c"))]
    table = graph.edit(edits).tables()["train"]
    assert table["item"].tolist() == list("bcc")
    assert table["timestamp"].tolist() == [BIG + 1, pd.NA, BIG + 3]


def timed_rows(seed):
    rng = np.random.default_rng(seed)
    cells = {"user": rng.integers(30, size=120), "item": np.arange(120)}
    return pd.DataFrame(cells | {"timestamp": 86_400 * rng.integers(8, size=120)})


@pytest.mark.parametrize("seed", range(5))
def test_split_last_takes_each_users_last_two_rows(seed):
    rows = timed_rows(seed)
    tables = kc.KnowledgeGraph.from_tables(rows).split_last(seed=seed).tables()
    parts = [tables[name].assign(part=n) for n, name in enumerate(("train", "valid", "test"))]
    for _, own in pd.concat([p.astype({"user": int}) for p in parts]).groupby("user"):
        held = [[], [], [2], [1, 2]][min(len(own), 3)]
        assert own["part"].tolist() == [0] * (len(own) - len(held)) + held
        assert own["timestamp"].is_monotonic_increasing
    assert sum(map(len, parts)) == len(rows)


def test_split_last_draws_among_ties_and_passes_over_dislikes():
    rows = pd.DataFrame({"user": "u", "item": [*"abcd"], "timestamp": [1, 2, 2, 3]})
    graph = kc.KnowledgeGraph.from_tables(rows.assign(rating=[5, 5, 5, 1]), min_rating=4)
    assert {graph.split_last(seed=seed).test["item"].item() for seed in range(20)} == {"b", "c"}


@pytest.mark.parametrize(
    "at",
    [
        "1970-01-06",
        "1970-01-06T02:00+02:00",
        432_000,
        "432000",
        431_999.5,
        pd.Timestamp(1970, 1, 6),
    ],
)
@pytest.mark.parametrize("valid", [None, 0.2])
def test_a_split_at_a_date(at, valid):
    rows = timed_rows(0)
    graph = kc.KnowledgeGraph.from_tables(rows).split_by_time(valid, at=at)
    later = rows["timestamp"] >= 432_000
    assert set(graph.test["item"].astype(int)) == set(rows["item"][later])
    assert len(graph.valid) == round((valid or 0) * (~later).sum())
    assert not (graph.valid.log.times < graph.train.log.times.max()).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": "2024-01-01"}, "leaves no test rows.*run from 0 to 604800"),
        ({"at": 0}, "leaves no training rows"),
        ({"at": "soon"}, "'soon'"),
        ({"at": 9, "test": 0.1}, "leave out test"),
    ],
)
def test_a_bad_date_is_named(options, message):
    with pytest.raises(kc.KgcausalError, match=message):
        kc.KnowledgeGraph.from_tables(timed_rows(0)).split_by_time(**options)
