import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import assert_same_graph, random_tables, rows
from scipy.sparse import coo_array
from torch_geometric.data import HeteroData
from torch_geometric.transforms import ToUndirected

import kgcausal as kc
from kgcausal.base.errors import DataError


def test_one_graph_gives_the_same_explanations_from_every_format(games):
    graph = kc.load(games)
    others = [kc.load(folder) for folder in games.parent.glob("games-*")]
    others += [kc.from_pyg(ToUndirected()(graph.to_pyg())), kc.from_networkx(graph.to_networkx())]
    expected, *answers = (
        list(kc.Explainer(kc.LightGCN(device="cpu").fit(one)).explain_all(["u1", "u2"], k=3))
        for one in (graph, *others)
    )
    assert any(why.found for why in expected)
    assert answers == [expected] * 5


@pytest.mark.parametrize("seed", range(3))
def test_round_trips_keep_everything_and_pass_no_held_out_edge(seed):
    tables = random_tables(seed) | {"friends": pd.DataFrame({"user": ["u0"], "friend": ["u1"]})}
    tables["interactions"]["rating"] = np.arange(len(tables["interactions"])) / 3
    graph = kc.KnowledgeGraph.from_tables(**tables).split_random(0.2, 0.2)
    data, network = graph.to_pyg(), graph.to_networkx()
    assert data.validate()
    assert_same_graph(kc.from_pyg(data), graph)
    assert_same_graph(kc.from_networkx(network), graph)
    both_ways = ToUndirected()(data).edge_index_dict
    between = sum(
        pairs.shape[1] for key, pairs in both_ways.items() if {*key[::2]} == {"user", "item"}
    )
    assert between == 2 * len(graph.train)


def foreign():
    data = HeteroData()
    data["reader"].ids, data["book"].x = ["007", "NA"], torch.eye(3)
    data["genre"].ids, data["author"].num_nodes, data["land"].ids = ["War"], 2, ["Peru"]
    edges = {
        ("reader", "buys", "book"): [[0, 1, 1], [0, 1, 2]],
        ("book", "to", "genre"): [[2], [0]],
        ("book", "to", "land"): [[0], [0]],
        ("author", "wrote", "book"): [[1, 1], [0, 2]],
        ("land", "home of", "author"): [[0], [1]],
        ("reader", "lives in", "land"): [[1], [0]],
    }
    data.set_value_dict("edge_index", {key: torch.tensor(pairs) for key, pairs in edges.items()})
    data["reader", "buys", "book"].time = torch.tensor([5, 6, 7])
    return data


def named_edges(data):
    ids = {kind: nodes.get("ids", list("012")) for kind, nodes in data.node_items()}
    return {
        key: sorted((ids[key[0]][a], ids[key[2]][b]) for a, b in pairs.T.tolist())
        for key, pairs in data.edge_index_dict.items()
    }


def test_foreign_ids_and_types_are_kept(tmp_path):
    graph = kc.from_pyg(ToUndirected()(foreign()), ("reader", "buys", "book"))
    assert rows(graph, "train") == [("007", "0", 5), ("NA", "1", 6), ("NA", "2", 7)]
    assert graph.attributes_of(2) == [("to genre", "War"), ("wrote", "author 1")]
    assert rows(graph, "triples") == [("Peru", "home of", "author 1")]
    assert rows(graph, "users") == [("007", ""), ("NA", "Peru")]
    kc.LightGCN(device="cpu", max_steps=1).fit(graph).save(tmp_path / "m.kgc")
    back = kc.load_model(tmp_path / "m.kgc").graph.to_pyg()
    assert named_edges(back) == named_edges(foreign())
    assert torch.equal(back["book"].x, torch.eye(3))
    assert_same_graph(kc.from_networkx(graph.to_networkx(), ("reader", "book")), graph)


def test_a_second_relation_between_users_and_items_is_left_out():
    data = foreign()
    data["reader", "likes", "book"].edge_index = torch.tensor([[0], [2]])
    with pytest.raises(DataError, match="say which edges"):
        kc.from_pyg(data, ("reader", "book"))
    graph = kc.from_pyg(data, ("reader", "buys", "book"))
    assert len(graph.train) == 3 and "'likes', 'book'): not read" in graph.notes[-1]
    data["book", "to", "genre"].edge_index += 1
    with pytest.raises(DataError, match="not there"):
        kc.from_pyg(data, ("reader", "buys", "book"))


def test_an_undirected_networkx_graph():
    network = nx.Graph([("War", "a"), ("a", "u"), ("v", "a"), ("u", "v")])
    with pytest.raises(DataError, match="'War' has no 'type'"):
        kc.from_networkx(network)
    nx.set_node_attributes(network, {"War": "genre", "a": "item", "u": "user", "v": "user"}, "type")
    graph = kc.from_networkx(network)
    assert (rows(graph, "train"), graph.attributes_of("a")) == (
        [("u", "a"), ("v", "a")],
        [("genre", "War")],
    )
    assert rows(graph, "friends") == [("u", "v"), ("v", "u")]


def test_scipy():
    matrix = coo_array(([4.0, 0.0, 2.0], ([0, 0, 10], [1, 0, 0])), shape=(12, 3))
    graph = kc.from_scipy(matrix, item_ids=["b", "a", "007"])
    assert rows(graph, "train") == [("0", "a", 4.0), ("10", "b", 2.0)]
    back = pd.DataFrame(graph.to_scipy().toarray(), list(graph.users), list(graph.items))
    assert back.shape == (12, 3) and back.loc["10", "b"] == back.loc["0", "a"] == 1
    with pytest.raises(DataError, match="3 items, but 2 ids"):
        kc.from_scipy(matrix, item_ids=["a", "b"])
