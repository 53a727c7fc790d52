"""`evaluate` against figures worked out from the lists, and `refit`."""

import numpy as np
import pandas as pd
import pytest
from helpers import neighbours_of
from scipy.sparse import csr_array
from sklearn.metrics import ndcg_score

import kgcausal as kc
from kgcausal.models.ranking import same_for_all


def figures_of(lists, test):
    ranks = lists.merge(test.astype({"user": str, "item": str})).groupby("user")["rank"].min()
    return {"hit_rate": len(ranks), "mrr": (1 / ranks).sum()}


def test_hit_rate_mrr_and_the_popular_list(model):
    graph, figures = model.graph, model.evaluate()
    counts = pd.Series(graph.to_scipy().sum(axis=0), graph.items.index)
    order = counts.sort_values(ascending=False, kind="stable").index
    popular = pd.concat(
        pd.DataFrame({"user": user, "item": order[~order.isin(seen)][:10], "rank": range(1, 11)})
        for place, user in enumerate(graph.users)
        for seen in [graph.items.index[graph.seen.of(place)]]
    )
    for lists, prefix in ((model.recommend(), ""), (popular, "popular_")):
        for name, total in figures_of(lists, graph.test).items():
            assert figures[prefix + name] == pytest.approx(total / figures["users"])
    assert not figures["loses_to_popular"]


@pytest.mark.parametrize("seed", range(10))
def test_one_score_for_all_gives_each_user_their_own_list(seed):
    rng = np.random.default_rng(seed)
    scores, seen, k = rng.integers(4, size=9) * 1.0, rng.random((7, 9)) < rng.random(), seed + 1
    for row, items in zip(seen, same_for_all(scores, csr_array(seen * 1.0), k), strict=True):
        expected = sorted(np.flatnonzero(~row), key=lambda item: -scores[item])[:k]
        assert items[items >= 0].tolist() == expected


def test_weights_are_the_gains_of_ndcg(world):
    tables = world.graph.tables()
    test = tables["test"].assign(plays=np.random.default_rng(0).integers(1, 9, len(tables["test"])))
    model = kc.LightGCN(steps=5).fit(kc.KnowledgeGraph.from_tables(**tables | {"test": test}))
    items = list(model.graph.items)
    gains = test.astype({"item": str}).pivot(index="user", columns="item", values="plays")
    scores = model.recommend(k=300).pivot(index="user", columns="item", values="score")
    expected = ndcg_score(
        gains.reindex(columns=items).fillna(0), scores.loc[gains.index, items].fillna(-1e9), k=10
    )
    assert model.evaluate(weight="plays")["ndcg"] == pytest.approx(expected)
    assert model.evaluate()["ndcg"] != pytest.approx(expected)


def test_later_valid_rows_are_history_for_the_test_rows():
    graph = kc.datasets.simulate_chains(users=100, follows=1).split_last()
    width = len(graph.items)

    def successors(histories):
        return np.eye(width)[[graph.items.position((int(h[-1]) + 1) % width) for h in histories]]

    model = kc.from_function(successors, graph)
    assert model.evaluate()["mrr"] == model.evaluate(split="valid")["mrr"] == 1
    shuffled = kc.datasets.simulate_chains(users=100).split_random()
    model = kc.from_function(neighbours_of(shuffled), shuffled)
    figures = model.evaluate()
    expected = figures_of(model.recommend(), shuffled.test)["mrr"] / figures["users"]
    assert figures["mrr"] == pytest.approx(expected)


def test_the_command_says_when_the_model_loses(run, tmp_path):
    rows = kc.datasets.simulate_news(users=300).tables()["train"]
    rows.to_csv(data := tmp_path / "log.csv", index=False)
    train = ("train", data, "--out", file := tmp_path / "m.kgc", "--split-at", "2024-02-28")
    run(*train, "--model", "backbone", "--set", "steps=5")
    printed = run("evaluate", file).out
    assert "The popular list: NDCG@10" in printed and "MRR@10" in printed
    assert "loses to the" in printed.splitlines()[-1] and "trending list." in printed
    assert "leave out --split last" in run(*train, "--split", "last", status=2).err
    run("refit", file, "--out", tmp_path / "all.kgc")
    assert len(kc.load_model(tmp_path / "all.kgc").graph.train) == len(rows)


def test_refit_equals_training_on_all_rows_with_the_same_choices():
    log = kc.datasets.simulate_chains(users=200)
    tables = log.split_last().tables()
    new = pd.DataFrame({"user": ["stranger"], "item": ["new"], "timestamp": 1_800_000_000})
    tables["test"] = pd.concat([tables["test"].astype({"user": str, "item": str}), new])
    model = kc.LightGCN(device="cpu", max_steps=20).fit(kc.KnowledgeGraph.from_tables(**tables))
    again = model.refit()
    assert again.tuned == model.tuned and again.reads_order and len(model.graph.test)
    assert len(again.graph.train.log) == len(log.train.log) + 1
    assert not len(again.graph.valid) and not len(again.graph.test)
    assert again.graph.history("stranger") == ["new"]
    last = model.graph.test.set_index("user")["item"]
    firsts = again.recommend(k=1).set_index("user")["item"].drop("stranger")
    follows = [int(firsts[user]) == (int(last[user]) + 1) % 300 for user in firsts.index]
    assert np.mean(follows) > 0.6


def test_weights_from_elsewhere_cannot_be_refitted(world):
    graph = world.graph
    vectors = {"user_vectors": np.ones((500, 2)), "item_vectors": np.ones((300, 2))}
    given = kc.from_arrays(graph, **vectors, user_ids=graph.users, item_ids=graph.items)
    for model in (given, kc.from_function(neighbours_of(graph), graph)):
        with pytest.raises(kc.KgcausalError, match="was not made by fit"):
            model.refit()


def test_refit_keeps_a_fix(planted):
    model = planted["exposure"]
    fixed = kc.fix(model, "exposure", "popularity", strength=1.0).model

    def disparity(one):
        return kc.audit(one, causes=False).to_dict()["items"]["popularity"]["disparity"]

    again = fixed.refit()
    assert again.fixes == fixed.fixes
    assert disparity(again) < disparity(model.refit()) / 4
