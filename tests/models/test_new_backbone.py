"""A model that the library has never seen gets fast, proven explanations from its structure."""

from itertools import combinations

import torch

import kgcausal as kc
from kgcausal.models.backbone.model import BackboneModel
from kgcausal.models.backbone.network import BackboneNetwork


class TanhNetwork(BackboneNetwork):
    """An item is the tanh of its attributes' plain sum, and a score is a bilinear form."""

    @classmethod
    def extras(cls, graph, settings):
        return {"form": torch.eye(settings.dim)}, {}

    def item_inputs(self, weights, sums, items):
        return (weights["item_ids"][items] + sums[..., :-1]).tanh()

    def queries(self, weights, vectors, users):
        return vectors @ weights["form"]

    def item_terms(self, weights, vectors, items):
        return vectors, weights["item_bias"][items]


class Tanh(BackboneModel):
    name = "tanh"
    network_type = TanhNetwork


def test_a_new_backbone_is_explained_without_a_forward_pass_and_with_proofs(world, monkeypatch):
    graph = world.graph
    model = Tanh(dim=16, steps=40, device="cpu").fit(graph)
    assert model.evaluate()["ndcg"] > 0.1
    with monkeypatch.context() as patch:
        patch.setattr(Tanh, "with_graph", None)  # which every plain pass goes through
        explain = kc.Explainer(model).explain_all
        removals = list(explain(range(1, 6), 30, "attribute"))
        others = [*explain(7, kind="history"), *explain(7, kind="swap")]
    assert all(why.minimality == "minimum" or why.status == "none_exists" for why in removals)
    assert {why.kind for why in others if why.minimality == "minimum"} == {"history", "swap"}

    def flips(why, edits):
        return why.item not in model.what_if(edits).recommend(why.user, why.k)["item"].tolist()

    assert all(flips(why, why.edits) for why in removals[::5] + others if why.found)
    why = max(removals, key=lambda why: len(why.edits))
    had = {pair for item in graph.history(why.user) for pair in graph.attributes_of(item)}
    own = had.intersection(graph.attributes_of(why.item))
    edits = [{"op": "remove", "item": why.item, "relation": r, "value": v} for r, v in own]
    assert len(why.edits) > 1
    assert not any(flips(why, fewer) for fewer in combinations(edits, len(why.edits) - 1))
