import numpy as np
import pandas as pd
import pytest
import torch
from helpers import assert_holds, every_edit, random_model, scores_after, top
from torch_geometric import explain as pyg
from torch_geometric import nn
from torch_geometric.data import HeteroData
from torch_geometric.nn import HeteroConv, SAGEConv
from torch_geometric.transforms import RandomLinkSplit, ToUndirected

import kgcausal as kc
from kgcausal.explain.pyg import Counterfactual
from kgcausal.graph import EdgeType
from kgcausal.whatif.subgraph import Subgraphs

K = 3


class Sage(torch.nn.Module):
    def __init__(self, data, layers=2):
        super().__init__()
        self.layers = torch.nn.ModuleList(
            nn.HeteroConv({key: nn.SAGEConv(8, 8) for key in data.edge_types})
            for _ in range(layers)
        )
        self.dropout = torch.nn.Dropout(0.5)

    def vectors(self, x, edges):
        for layer in self.layers:
            x = {kind: self.dropout(h).tanh() for kind, h in layer(x, edges).items()}
        return x

    def forward(self, data):
        return self.vectors(data.x_dict, data.edge_index_dict)


class LinkPredictor(Sage):
    def forward(self, x, edges, edge_label_index):
        z, (users, items) = self.vectors(x, edges), edge_label_index
        return (z["user"][users] * z["item"][items]).sum(dim=1)


def hetero(graph):
    torch.manual_seed(0)
    data = ToUndirected()(graph.to_pyg())
    for nodes in data.node_stores:
        nodes.x = torch.randn(nodes.num_nodes, 8)
    return data


@pytest.fixture(scope="module")
def graph():
    return random_model(0).graph


@pytest.mark.parametrize("form", ["scores", "vectors", "decoder"])
def test_a_function_of_the_graph_gets_the_proofs_of_the_model_it_wraps(form):
    ours = random_model(0, attributes=5, link_weight=0)

    def forward(graph):
        model = ours.with_graph(graph)
        if form == "scores":
            return model.score_users(np.arange(len(graph.users))).numpy()
        f = model.forward
        users = torch.nn.functional.pad(f.queries(np.arange(len(graph.users))), (0, 1), value=1)
        return users, torch.cat([f.keys, f.bias[:, None]], dim=1)

    decoder = (lambda users, items: (users * items).sum(dim=1)) if form == "decoder" else None
    wrapped = kc.wrap(forward, ours.graph, decoder=decoder)
    assert wrapped.responds_to == ours.responds_to
    pd.testing.assert_frame_equal(wrapped.recommend(), ours.recommend())
    answers = (kc.Explainer(model).explain_all(["u0", "u1"], K) for model in (wrapped, ours))
    for theirs, expected in zip(*answers, strict=True):
        assert (theirs.kind, len(theirs.edits)) == (expected.kind, len(expected.edits))
        if theirs.found:
            assert_holds(ours, theirs)


def test_every_edit_reaches_a_pyg_models_own_graph_in_both_directions(graph):
    data = hetero(graph)
    sage = Sage(data)
    model = kc.wrap(sage, data)
    assert sage.training and EdgeType.USER_ATTRIBUTES not in model.responds_to
    forms = every_edit(graph)
    for form in [form for form in forms if form[0] in ("row", "item", "head")]:
        edit = next(edit for edit in forms[form] if edit.get("relation") in (None, "a", "country"))
        again = ToUndirected()(graph.edit(edit).to_pyg())
        for kind in again.node_types:
            again[kind].x = data[kind].x[[data[kind].ids.index(name) for name in again[kind].ids]]
        z = sage.eval()(again)
        found = scores_after(model, "u1", [edit]).to_numpy()
        expected = (z["user"][1] @ z["item"].T).detach().numpy()
        np.testing.assert_allclose(
            found[np.isfinite(found)], expected[np.isfinite(found)], atol=1e-5
        )


def test_a_pyg_model_is_explained_and_audited_and_one_out_of_reach_says_so(graph):
    data = hetero(graph)
    model = kc.wrap(Sage(data), data)
    found = [why for why in kc.Explainer(model).explain_all(["u0", "u1"], K) if why.found]
    assert len(found) >= 3
    for why in found:
        assert_holds(model, why)
    assert kc.audit(model, ["gender"], k=K).to_dict()["coverage"] > 0
    blind = kc.wrap(lambda data: data.x_dict, data)
    assert kc.Explainer(blind).explain("u0", top(blind, "u0", K)[0], K).status == "unsupported"


def test_a_subgraph_gives_the_whole_graphs_answers_or_an_error():
    ring = np.arange(120)
    plays = pd.DataFrame(
        {"user": np.repeat(ring, 3), "item": (ring[:, None] + [0, 1, 2]).ravel() % 120}
    )
    attributes = pd.DataFrame(
        {"item": ring, "relation": "shelf", "value": [f"s{n // 4}" for n in ring]}
    )
    data = hetero(kc.KnowledgeGraph.from_tables(plays, attributes=attributes))
    sage = Sage(data)
    whole, local = kc.wrap(sage, data), kc.wrap(sage, data, hops=2)
    answers = [list(kc.Explainer(m).explain_all([7, 60], K, "history")) for m in (whole, local)]
    assert answers[0] == answers[1] and any(why.found for why in answers[0])
    assert local.cached(Subgraphs).passes > 10
    with pytest.raises(kc.KgcausalError, match="Raise hops"):
        list(kc.Explainer(kc.wrap(Sage(data, layers=4), data, hops=1)).explain_all("7", K))


def test_a_model_that_breaks_the_protocol_is_told_how(graph, tmp_path):
    shape = len(graph.users), len(graph.items)
    faults = {
        "other scores each time": lambda _: torch.rand(shape),
        "the shape": lambda _: torch.zeros(shape).T,
        "NaN": lambda _: torch.full(shape, torch.nan),
        "not a NoneType": lambda _: None,
    }
    for message, forward in faults.items():
        with pytest.raises(kc.KgcausalError, match=message):
            kc.wrap(forward, graph)
    with pytest.raises(kc.KgcausalError, match="cannot be saved"):
        kc.wrap(lambda _: torch.zeros(shape), graph).save(tmp_path / "m.kgc")


def test_pygs_explainer_returns_a_mask_whose_deletion_flips_the_link(graph):
    data = hetero(graph)
    predictor = LinkPredictor(data).eval()
    seen = graph.to_scipy().toarray()[1] > 0

    def ranks(edges):
        pairs = torch.stack([torch.ones(len(seen), dtype=torch.long), torch.arange(len(seen))])
        scores = predictor(data.x_dict, edges, pairs).detach().numpy()
        return np.argsort(-np.where(seen, -np.inf, scores)).tolist()

    item = ranks(data.edge_index_dict)[K - 1]
    config = {"mode": "regression", "task_level": "edge", "return_type": "raw"}
    explainer = pyg.Explainer(predictor, Counterfactual(k=K), "model", config, None, "object")
    links = torch.tensor([[0, 1], [0, item]])
    result = explainer(data.x_dict, data.edge_index_dict, edge_label_index=links, index=1)
    assert isinstance(result, pyg.HeteroExplanation) and result.counterfactual.found
    masks = result.edge_mask_dict
    assert sum(mask.sum() for mask in masks.values()) == 2 * len(result.counterfactual.edits)
    kept = {key: pairs[:, masks[key] == 0] for key, pairs in data.edge_index_dict.items()}
    assert ranks(kept).index(item) + 1 == result.counterfactual.new_rank > K
    with pytest.raises(ValueError, match="does not support"):
        pyg.Explainer(predictor, Counterfactual(), "model", config, "attributes", "object")


@pytest.fixture(scope="module")
def pyg_lightgcn():
    torch.manual_seed(0)
    pairs = (torch.rand(12, 30) < 0.2).nonzero().T + torch.tensor([[0], [12]])
    return nn.LightGCN(42, 8, num_layers=2), torch.cat([pairs, pairs.flip(0)], dim=1)


def test_pygs_lightgcn_gives_the_same_lists_on_the_fast_path(pyg_lightgcn, tmp_path):
    theirs, edges = pyg_lightgcn
    kc.from_pyg_lightgcn(theirs, edges, 12).save(tmp_path / "m.kgc")
    model = kc.load_model(tmp_path / "m.kgc", device="cpu")
    assert kc.Evaluator(model).is_fast
    for user in range(12):
        unseen = torch.tensor([n for n in range(12, 42) if n not in edges[1, edges[0] == user]])
        at_home = theirs.recommend(edges, src_index=torch.tensor([user]), dst_index=unseen, k=5)
        assert top(model, user, 5) == [str(node - 12) for node in at_home[0].tolist()]
    assert_holds(model, next(why for why in kc.Explainer(model).explain_all(k=5) if why.found))
    with pytest.raises(kc.KgcausalError, match="differ from a plain LightGCN's"):
        kc.from_pyg_lightgcn(theirs, edges[:, :-5], 12)
    with pytest.raises(kc.KgcausalError, match="must join"):
        kc.from_pyg_lightgcn(theirs, edges, 20)


def test_recboles_arrays_have_a_padding_row(pyg_lightgcn):
    theirs, edges = pyg_lightgcn
    weights = theirs.embedding.weight.detach().numpy()
    arrays = {
        "user_embedding.weight": np.vstack([weights[:1], weights[:12]]),
        "item_embedding.weight": np.vstack([weights[:1], weights[12:]]),
        "pairs": edges[:, edges[0] < 12].numpy() + np.c_[[1, -11]],
        "user_ids": ["[PAD]", *range(12)],
        "item_ids": ["[PAD]", *range(30)],
        "layers": 2,
    }
    lists = kc.from_recbole_lightgcn(arrays).recommend()
    pd.testing.assert_frame_equal(lists, kc.from_pyg_lightgcn(theirs, edges, 12).recommend())


def test_arrays_in_any_order_are_audited_like_their_lists(model):
    graph, rng = model.graph, np.random.default_rng(0)
    users, items = (rng.permutation(list(ids))[5:] for ids in (graph.users, graph.items))
    left, right, bias = (
        rng.normal(size=(len(users), 4)),
        rng.normal(size=(len(items), 4)),
        rng.normal(size=len(items)),
    )
    ids = {"user_ids": users, "item_ids": items}
    scores = pd.DataFrame(left @ right.T + bias, users, items)
    lists = kc.from_arrays(graph, scores, **ids).recommend()
    assert set(lists["user"]) == set(users) and set(lists["item"]) <= set(items)
    assert lists["score"][0] == pytest.approx(scores.loc[lists["user"][0], lists["item"][0]])
    vectors = kc.from_arrays(graph, user_vectors=left, item_vectors=right, item_bias=bias, **ids)
    ours, expected = (
        kc.audit(*one, **more).to_dict()
        for *one, more in ((vectors, ["gender"], {}), (lists, ["gender"], {"graph": graph}))
    )
    assert (ours["ndcg"], ours["gini"]) == (expected["ndcg"], expected["gini"])
    assert ours["items"]["popularity"]["causes"]["status"] == "unsupported"


class TutorialModel(torch.nn.Module):
    """As in PyG's MovieLens tutorial, it scores the pairs in the data's `edge_label_index`."""

    def __init__(self, data):
        super().__init__()
        self.users = torch.nn.Embedding(data["user"].num_nodes, 8)
        self.movies = torch.nn.Linear(data["movie"].x.shape[1], 8)
        self.convolve = HeteroConv({key: SAGEConv(8, 8) for key in data.edge_types})

    def scored(self, x, edges, pairs):
        x = self.convolve({"user": self.users.weight, "movie": self.movies(x["movie"])}, edges)
        return (x["user"][pairs[0]] * x["movie"][pairs[1]]).sum(dim=-1)

    def forward(self, data):
        pairs = data["user", "rates", "movie"].edge_label_index
        return self.scored(data.x_dict, data.edge_index_dict, pairs)


@pytest.mark.parametrize("form", ["whole", "split", "arguments"])
def test_pygs_link_predictors_are_taken_as_they_are_written(form):
    torch.manual_seed(0)
    data, key = HeteroData(), ("user", "rates", "movie")
    data["user"].node_id, data["movie"].x = torch.arange(12), torch.randn(40, 5)
    data[key].edge_index = (torch.rand(12, 40) < 0.2).nonzero().T
    data = ToUndirected()(data)
    if form == "split":
        data = RandomLinkSplit(edge_types=key, rev_edge_types=("movie", "rev_rates", "user"))(data)[
            0
        ]
    theirs = TutorialModel(data)
    model = kc.wrap(theirs.scored if form == "arguments" else theirs, data, interaction=key)
    pairs = torch.stack([torch.full([40], 3), torch.arange(40)])
    expected = theirs.scored(data.x_dict, data.edge_index_dict, pairs).detach()
    found = model.predict(pd.DataFrame({"user": 3, "item": range(40)}))
    np.testing.assert_allclose(found, expected, atol=1e-6)
    assert ("edge_label_index" in data[key]) == (form == "split")
    assert_holds(
        model,
        next(
            why for why in kc.Explainer(model).explain_all(k=3, batch_size=1, jobs=1) if why.found
        ),
    )
