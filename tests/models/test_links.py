"""Each kind of link against its definition, and on a catalogue too wide for a dense matrix."""

from itertools import chain, permutations, product

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.sparse import csr_array
from sklearn.linear_model import Ridge

import kgcausal as kc
from kgcausal.models.backbone.timelines import Timelines
from kgcausal.models.links import blocks, products
from kgcausal.models.links.filters import Filter
from kgcausal.models.links.regression import Regression
from kgcausal.models.links.spectrum import low_pass
from kgcausal.models.links.transitions import transitions
from kgcausal.models.sparse import SparseOperator, stored_matrix

LIKE = torch.zeros(0)


def series(users, count, seed=0):
    rng = np.random.default_rng(seed)
    rows = [
        (user, f"{one}.{part}")
        for user in range(users)
        for one in rng.choice(count, 3, replace=False)
        for part in range(3)
    ]
    return pd.DataFrame(rows, columns=["user", "item"])


@pytest.mark.parametrize("users", [12, 60])
def test_regression_solves_each_items_ridge_problem(users):
    rng = np.random.default_rng(users)
    rows, weights = 1.0 * (rng.random((users, 30)) < 0.6), rng.uniform(0.5, 2, users)
    whole = blocks.blocks_of(np.arange(30), None)
    links = Regression(csr_array(rows, dtype=np.float32), weights, whole, LIKE)(3.0)
    for item in (0, 17):
        others = np.delete(np.arange(30), item)
        ridge = Ridge(3, fit_intercept=False).fit(rows[:, others], rows[:, item], weights)
        np.testing.assert_allclose(links.toarray()[others, item], ridge.coef_, atol=1e-4)


def test_blocks_cover_every_item_once_and_come_close_to_the_whole_regression(monkeypatch):
    rows = kc.KnowledgeGraph.from_tables(series(900, 200)).train.matrix
    ones, items = np.ones(900), np.arange(600)
    exact = Regression(rows, ones, blocks.blocks_of(items, None), LIKE)(5.0).toarray()
    for name, value in {"WHOLE": 0, "_OWN": 50, "_NEIGHBOURS": 50}.items():
        monkeypatch.setattr(blocks, name, value)
    parts = blocks.blocks_of(items, lambda: Filter.of_users(rows, ones, LIKE)(0.5, 0.25))
    assert sorted(chain(*(part.items[: part.own] for part in parts))) == items.tolist()
    assert max(len(part.items) for part in parts) <= 100
    found = Regression(rows, ones, parts, LIKE)(5.0).toarray()
    strong = exact > 0.2
    assert strong.sum() == 1200 and np.abs(found - exact)[strong].max() < 0.05


@pytest.mark.parametrize("speed", [0, 1e9])
def test_a_filter_is_its_formula_cut_to_the_strongest(monkeypatch, speed):
    monkeypatch.setattr(products, "_DENSE_SPEED", speed)
    monkeypatch.setattr(products, "_ENTRIES_AT_ONCE", 500)
    rng = np.random.default_rng(0)
    rows, weights = 1.0 * (rng.random((40, 150)) < 0.4), rng.uniform(0.5, 2, 40)
    counts, sums = rows.sum(axis=0), rows.T @ (rows * (weights / rows.sum(axis=1))[:, None])
    np.fill_diagonal(sums, 0)
    expected = counts[:, None] ** -0.7 * sums * counts**-0.25
    links = Filter.of_users(csr_array(rows, dtype=np.float32), weights, LIKE)(0.7, 0.25).toarray()
    np.testing.assert_allclose(links[links > 0], expected[links > 0], rtol=1e-4)
    np.testing.assert_allclose(np.sort(links)[:, -100:], np.sort(expected)[:, -100:], rtol=1e-4)
    assert ((links > 0).sum(axis=1) == 100).all()


def test_the_low_pass_projects_on_the_leading_singular_vectors():
    rng = np.random.default_rng(0)
    groups = rng.integers(8, size=(300, 1)) == np.arange(64) % 8
    rows = 1.0 * (rng.random((300, 64)) < 0.02 + 0.7 * groups)
    counts = rows.sum(axis=0)
    vectors = np.linalg.svd(rows / np.sqrt(rows.sum(axis=1)[:, None] * counts))[2][:8]
    expected = counts[:, None] ** -0.35 * (vectors.T @ vectors) * counts**0.35
    np.fill_diagonal(expected, 0)
    links = low_pass(
        csr_array(rows, dtype=np.float32), blocks.blocks_of(np.arange(64), None), 0, LIKE
    )
    np.testing.assert_allclose(links.toarray(), expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_transitions_are_the_mean_over_all_orders_of_the_baskets(seed):
    sizes = np.random.default_rng(seed).integers(1, 4, 4)
    count, times = sizes.sum(), np.arange(4.0).repeat(sizes)
    timelines = Timelines(np.array([0, count]), np.arange(count), times, np.ones(count), count)
    baskets = np.split(np.arange(count), sizes.cumsum()[:-1])
    places = np.array([np.argsort([*chain(*o)]) for o in product(*map(permutations, baskets))])
    lags = places[:, None, :] - places[:, :, None]
    expected = np.where(lags > 0, lags.clip(min=1) ** -0.7, 0).mean(axis=0)
    links = transitions(timelines, 0.7, np.ones(1), LIKE)(0, 0)
    np.testing.assert_allclose(links.toarray(), expected, atol=1e-6)


def test_every_item_of_a_wide_catalogue_gets_links_and_nothing_is_dense(monkeypatch):
    for name in ("_OWN", "_NEIGHBOURS"):
        monkeypatch.setattr(blocks, name, 128)
    graph, sizes = kc.KnowledgeGraph.from_tables(series(7000, 2400)).split_random(0.01, 0.01), []
    add_to = SparseOperator.add_to
    monkeypatch.setattr(
        SparseOperator, "add_to", lambda *of: sizes.append(of[1].numel()) or add_to(*of)
    )
    model = kc.LightGCN(dim=4, max_steps=2, device="cpu").fit(graph)
    width = len(graph.items)
    links = stored_matrix(model.weights, "link", (width, width))
    assert width > 7000 and max(sizes) < width**2 / 10 and links.nnz < 300 * width
    assert np.count_nonzero(np.diff(links.indptr)) > 0.97 * width
    assert model.evaluate()["ndcg"] > 0.8
