import numpy as np
import pandas as pd
import pytest
import torch
from helpers import random_model, top
from scipy.sparse import csr_array

import kgcausal as kc
from kgcausal.models.backbone import shortlist
from kgcausal.models.lightgcn import whole_graph
from kgcausal.models.masking import softmax_loss
from kgcausal.models.parameters import Parameters
from kgcausal.models.ranking import top_k
from kgcausal.models.settings import Settings
from kgcausal.models.sparse import stored_matrix
from kgcausal.models.trainer import train


def all_scores(model):
    return model.score_users(np.arange(len(model.graph.users))).numpy()


@pytest.mark.parametrize("layers", [1, 2, 3])
def test_the_plain_form_is_the_papers_formula(layers):
    model = random_model(0, plain=True, layers=layers)
    rows = model.graph.train.matrix.toarray().astype(float)
    users, items = rows.shape
    adjacency = np.block([[np.zeros((users, users)), rows], [rows.T, np.zeros((items, items))]])
    scale = np.maximum(adjacency.sum(axis=1), 1) ** -0.5
    step = scale[:, None] * adjacency * scale
    inputs = torch.cat([model.weights["user_ids"], model.weights["item_ids"]]).double().numpy()
    final = np.mean([np.linalg.matrix_power(step, k) @ inputs for k in range(layers + 1)], axis=0)
    np.testing.assert_allclose(all_scores(model), final[:users] @ final[users:].T, atol=1e-12)


def test_the_default_form_is_the_documented_formula():
    model = random_model(1, hops=1)
    weights = {name: values.numpy().astype(float) for name, values in model.weights.items()}
    rows = model.graph.train.matrix.toarray().astype(float)
    held = model.graph.item_attributes.matrix.toarray().astype(float)
    held = held[:, held.sum(axis=0) >= 2]
    items = (
        weights["item_ids"] + held @ weights["attributes"] / np.sqrt(held.sum(1).clip(1))[:, None]
    )
    users = rows @ items / rows.sum(axis=1).clip(1)[:, None]
    users, items = (v / np.sqrt((v * v).sum(axis=1) + 4e-6)[:, None] for v in (users, items))
    linked = rows @ stored_matrix(model.weights, "link", (len(items),) * 2).toarray()
    expected = users @ items.T / weights["temperature"] + weights["item_bias"] + linked
    assert linked.any()
    np.testing.assert_allclose(all_scores(model), expected, atol=1e-9)


def test_the_hand_written_gradient_is_right():
    generator = torch.Generator().manual_seed(0)
    shapes = ((3, 2), (5, 2), (5,))
    inputs = [torch.randn(s, generator=generator).double().requires_grad_() for s in shapes]
    shown = csr_array(np.array([[1, 0, 0, 0, 0], [0, 1, 1, 0, 0], [1, 1, 1, 1, 1]]))
    hidden = csr_array(np.array([[0, 1, 0, 1, 0], [1, 0, 0, 0, 0], [0, 0, 0, 0, 0]]))
    assert torch.autograd.gradcheck(
        lambda *x: softmax_loss(*x, shown, hidden, np.arange(1, 4)), inputs
    )


@pytest.mark.parametrize("layers", [1, 3])
def test_a_user_is_only_their_history(layers):
    model = random_model(2, layers=layers)
    known = model.recommend("u3").drop(columns="user")
    pd.testing.assert_frame_equal(model.recommend_for(model.graph.history("u3")), known)


def test_user_columns_are_read_only_when_asked_for():
    switch = {"op": "replace", "user": "u0", "relation": "gender", "value": "F", "new_value": "M"}
    for settings, moves in (({}, False), ({"user_attributes": "gender"}, True)):
        model = random_model(0, **settings)
        assert model.what_if(switch).recommend("u0").equals(model.recommend("u0")) != moves


@pytest.mark.parametrize("seed", range(20))
def test_ties_go_to_the_lower_id(seed):
    rng = np.random.default_rng(seed)
    scores = rng.choice([0.0, 1.0, 2.0, -np.inf], (6, 12))
    k = int(rng.integers(1, 14))
    noisy = torch.from_numpy(scores + rng.normal(0, 1e-13, scores.shape))
    for row, items in zip(scores, top_k(noisy, k).items, strict=True):
        expected = sorted(np.flatnonzero(np.isfinite(row)), key=lambda i: (-row[i], i))[:k]
        assert items[items >= 0].tolist() == expected


def test_links_take_over_where_vectors_cannot_tell_sequels_apart():
    rng = np.random.default_rng(0)
    rows = [
        (user, f"{series}.{part}")
        for user in range(600)
        for series in rng.choice(300, 5, replace=False)
        for part in range(3)
    ]
    graph = kc.KnowledgeGraph.from_tables(
        pd.DataFrame(rows, columns=["user", "item"])
    ).split_random()
    model = kc.LightGCN(dim=8, max_steps=40).fit(graph)
    assert model.tuned["link_weight"] >= 2
    assert model.evaluate()["ndcg"] > 0.6


def test_sampled_items_train_about_as_well(world, model):
    sampled = kc.LightGCN(batch_items=150, batch_users=256).fit(world.graph)
    assert sampled.evaluate()["ndcg"] > 0.9 * model.evaluate()["ndcg"]


def test_unknown_test_users_and_items_count_as_misses():
    train = pd.DataFrame({"user": ["u", "v", "v"], "item": ["a", "a", "b"]})
    test = pd.DataFrame({"user": ["u", "u", "u", "stranger"], "item": ["b", "new", "a", "a"]})
    model = kc.LightGCN(max_steps=2).fit(kc.KnowledgeGraph.from_tables(train, test=test))
    assert top(model, "u", 10) == ["b"]
    ndcg = 1 / (1 + 1 / np.log2(3))
    expected = {"k": 10, "ndcg": ndcg / 2, "recall": 0.25, "users": 2, "unknown_users": 1}
    expected |= {"hit_rate": 0.5, "mrr": 0.5}
    figures = model.evaluate()
    assert {name: figures[name] for name in expected} == pytest.approx(expected)


def test_the_trainer_does_not_depend_on_the_weights_memory_layout():
    goal = torch.arange(6.0).view(2, 3)
    found = [
        train(Parameters({"w": start}), lambda p: (p.w - goal).square().sum(), Settings(), steps=50)
        for start in (torch.full((2, 3), 2.5), torch.full((3, 2), 2.5).T)
    ]
    assert torch.equal(found[0].network.w, found[1].network.w)


def test_the_papers_form_trains_on_the_whole_graph_only_where_that_wins(world, monkeypatch):
    monkeypatch.setattr(whole_graph, "_BLOCK", 128)

    def fit(**settings):
        return kc.LightGCN(
            plain=True, device="cpu", max_steps=40, validate_every=2, **settings
        ).fit(world.graph)

    whole, halves = fit(whole_graph=True, steps=40), fit(whole_graph=False, batch_users=60)
    assert whole.tuned["steps"] == 40
    assert whole.evaluate()["ndcg"] > 0.06  # chance gives 0.02
    raced = fit(batch_users=60, learning_rate=0.2)
    assert "whole_graph" not in raced.tuned | halves.tuned
    assert fit(batch_users=1).tuned["whole_graph"] == 1


@pytest.mark.parametrize("k", [1, 10])
@pytest.mark.parametrize("spread", [1, 1e-7, 0])
def test_shortlists_change_no_list_even_among_ties(world, monkeypatch, k, spread):
    model = kc.LightGCN(device="cpu", max_steps=5, link_weight=1).fit(world.graph)
    faint = ("item_bias", "link_values", "item_ids", "attributes")
    model = model.with_weights(model.weights | {n: model.weights[n] * spread for n in faint})
    model = model.what_if([{"op": "add", "user": 7, "item": i} for i in top(model, "7", 999)[4:]])
    expected = model.recommend(k=k)
    monkeypatch.setattr(shortlist, "_WIDE", 1)
    assert shortlist.is_worthwhile(model.forward, 500, k)
    pd.testing.assert_frame_equal(model.recommend(k=k), expected)
