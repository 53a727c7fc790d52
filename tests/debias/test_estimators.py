"""Propensities, off-policy estimators, weighted metrics and skewed splits, against known truths."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.special import softmax

import kgcausal as kc
from kgcausal.debias import Propensities, policy_value
from kgcausal.metrics.estimates import ratio_of
from kgcausal.metrics.off_policy import action_values, slate_values
from kgcausal.metrics.weighted_ranking import weighted_hits

RUNS = 400
LOGGING, TARGET = softmax(np.random.default_rng(0).normal(size=(2, 3, 6)), axis=2)
CLICKS = np.random.default_rng(1).uniform(0.05, 0.7, (3, 6))  # for each segment and item
VALUE = (TARGET * CLICKS).sum(axis=1).mean()


def choose(rng, chances):
    return (rng.random((len(chances), 1)) > chances.cumsum(axis=1)).sum(axis=1)


def bandit_log(rng, rows):
    segments = rng.integers(3, size=rows)
    items = choose(rng, LOGGING[segments])
    clicks = 1.0 * (rng.random(rows) < CLICKS[segments, items])
    return pd.DataFrame(
        {
            "segment": segments,
            "item": items,
            "click": clicks,
            "propensity": LOGGING[segments, items],
        }
    )


def assert_unbiased_and_covering(estimates, truth):
    values, lows, highs = np.array(estimates).T
    assert abs(values.mean() - truth) < 3 * values.std() / len(values) ** 0.5
    assert 0.915 < ((lows < truth) & (truth < highs)).mean() < 0.98


def repeated(guesses, cap=1e9, doubt=1.0):
    """`doubt` bends the propensities."""
    rng, runs = np.random.default_rng(2), []
    for _ in range(RUNS):
        segments, items, clicks, chances = map(
            np.array, bandit_log(rng, 1500).to_dict("list").values()
        )
        weights, expected = TARGET[segments, items] / chances**doubt, (TARGET * guesses).sum(axis=1)
        runs.append(
            action_values(clicks, weights, guesses[segments, items], expected[segments], cap)
        )
    return {name: [run[name] for run in runs] for name in runs[0]}


def test_right_propensities_suffice_for_all_but_the_direct_method():
    found = repeated(guesses=0.5 * CLICKS)
    assert np.mean(found.pop("DM"), axis=0)[0] == pytest.approx(VALUE / 2, rel=0.01)
    for estimates in found.values():
        assert_unbiased_and_covering(estimates, VALUE)


def test_a_right_reward_model_suffices_for_the_doubly_robust_ones():
    found = repeated(guesses=CLICKS, cap=1.0, doubt=0.7)
    for name in ("DM", "DR", "Switch-DR", "DRos"):
        assert_unbiased_and_covering(found[name], VALUE)
    spread = {name: np.std(estimates, axis=0)[0] for name, estimates in found.items()}
    assert max(spread["Switch-DR"], spread["DRos"]) < spread["DR"]
    assert np.mean(found["clipped IPS"], axis=0)[0] < np.mean(found["IPS"], axis=0)[0] < 0.9 * VALUE


def slate_clicks(items):
    """An item does less well below a copy of itself."""
    repeats = np.column_stack([0 * items[:, 0], items[:, 1:] == items[:, :-1]])
    return CLICKS[np.arange(3), items] * (1 - 0.8 * repeats)


def slate_log(rng, slates):
    items = np.column_stack([choose(rng, np.tile(chances, (slates, 1))) for chances in LOGGING])
    return items, 1.0 * (rng.random(items.shape) < slate_clicks(items))


EVERY_SLATE = np.array(list(product(range(6), repeat=3)))
SLATE_VALUE = TARGET[np.arange(3), EVERY_SLATE].prod(axis=1) @ slate_clicks(EVERY_SLATE).sum(axis=1)


def test_slate_estimators_are_unbiased_whatever_the_model():
    rng, runs, guesses = np.random.default_rng(3), [], CLICKS[::-1] * [[3], [2], [1]]
    for _ in range(RUNS):
        items, clicks = slate_log(rng, 20_000)
        weights, predicted = ((table[np.arange(3), items]) for table in (TARGET / LOGGING, guesses))
        runs.append(slate_values(clicks, weights, predicted, (TARGET * guesses).sum(axis=1)))
    for name in ("RIPS", "Cascade-DR"):
        assert_unbiased_and_covering([run[name] for run in runs], SLATE_VALUE)


def target_table(key):
    return pd.DataFrame(
        [(*cell, chance) for cell, chance in np.ndenumerate(TARGET)],
        columns=[key, "item", "probability"],
    )


def test_policy_value_reads_tables_of_actions_and_of_slates():
    rng = np.random.default_rng(4)
    found = policy_value(bandit_log(rng, 20_000), target_table("segment")).drop("DM")
    assert ((found.low < VALUE) & (found.high > VALUE) & (found.high - found.low < 0.05)).all()
    items, clicks = slate_log(rng, 20_000)
    slates, positions = np.indices(items.shape)
    columns = {"slate": slates, "position": positions, "item": items, "click": clicks}
    log = pd.DataFrame({name: values.ravel() for name, values in columns.items()})
    log["propensity"] = LOGGING[positions, items].ravel()
    found = policy_value(log.sample(frac=1, random_state=0), target_table("position"))
    widths = found.high - found.low
    assert (abs(found.value - SLATE_VALUE) < 0.75 * widths).all()  # three standard errors
    assert widths["Cascade-DR"] < widths["RIPS"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda log, target: (log.drop(columns="click"), target), "reward or click column"),
        (lambda log, target: (log.drop(columns="propensity"), target), "needs a propensity column"),
        (lambda log, target: (log.drop(columns="segment"), target), "no column 'segment'"),
        (lambda log, target: (log, target[1:]), "sum to 1 for each segment"),
        (lambda log, target: (log, target.assign(item=target["item"] + 9)), "never shows"),
    ],
)
def test_policy_value_names_what_is_wrong(change, message):
    with pytest.raises(kc.KgcausalError, match=message):
        policy_value(*change(bandit_log(np.random.default_rng(0), 50), target_table("segment")))


def test_weighted_recall_recovers_the_recall_on_all_relevant_items():
    rng, chances = np.random.default_rng(5), np.linspace(0.9, 0.1, 40)
    lists, runs, plain = np.tile(np.arange(10), (300, 1)), [], []
    for _ in range(RUNS):
        seen = rng.random((300, 40)) < 0.3 * chances
        for estimates, worth in ((runs, seen / chances), (plain, 1.0 * seen)):
            hits = weighted_hits(lists, csr_array(worth))
            estimates.append(ratio_of(hits["recall"], hits["total"]))
    assert_unbiased_and_covering(runs, 10 / 40)
    assert np.mean(plain, axis=0)[0] > 0.35


def observed(chances, rng, **columns):
    users, items = np.nonzero(rng.random(chances.shape) < chances)
    cells = {name: values[users, items] for name, values in columns.items()}
    return kc.KnowledgeGraph.from_tables(pd.DataFrame({"user": users, "item": items, **cells}))


def test_estimated_propensities_match_the_true_ones():
    rng = np.random.default_rng(6)
    chances = np.outer(rng.uniform(0.2, 1, 600), rng.uniform(0.02, 0.3, 300))
    graph = observed(chances, rng, truth=chances)
    truth = graph.train.data["truth"]
    logistic, by_count = (Propensities(graph, m).of(graph.train) for m in ("auto", "popularity"))
    assert np.median(abs(np.log(logistic / truth))) < 0.2
    assert np.corrcoef(by_count, truth)[0, 1] > 0.6

    ratings, by_rating = rng.integers(5, size=(600, 300)), np.array([0.02, 0.03, 0.05, 0.1, 0.2])
    graph = observed(by_rating[ratings], rng, rating=ratings, truth=by_rating[ratings])
    bayes = Propensities(graph, "naive-bayes", random_ratings=ratings[:20].ravel())
    np.testing.assert_allclose(bayes.of(graph.train), graph.train.data["truth"], rtol=0.15)


def test_the_summary_shows_clipping_and_pairs_that_are_never_seen():
    rng, chances = np.random.default_rng(7), np.full((400, 200), 0.2)
    chances[:200, :100], chances[200:, :100] = 0, 0.05
    graph = observed(chances, rng, propensity=chances)
    summary, weights = Propensities(graph).summary(), 1 / graph.train.data["propensity"]
    assert summary["overlap"] == pytest.approx(0.75, abs=0.03)
    assert summary["effective_rows"] == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    clipped = Propensities(graph, clip=2)
    assert clipped.of(graph.train).min() == pytest.approx(0.1)
    assert clipped.summary()["clipped_share"] == pytest.approx((weights > 10).mean())


@pytest.mark.parametrize("seed", range(3))
def test_a_skewed_split_holds_out_every_item_alike(seed):
    graph = observed(np.tile(np.geomspace(0.08, 0.8, 60), (1500, 1)), np.random.default_rng(seed))
    split = graph.split_skewed(0.05, 0.1, seed)
    assert len(split.train) + len(split.valid) + len(split.test) == len(graph.train)
    assert len(split.test) == pytest.approx(2 * len(split.valid), rel=0.12)
    assert len(split.test) == pytest.approx(0.1 * len(graph.train), rel=0.06)
    popular = (split.test["item"].astype(int) >= 30).mean()
    assert popular == pytest.approx(0.5, abs=0.03) and (graph.train.targets >= 30).mean() > 0.7
