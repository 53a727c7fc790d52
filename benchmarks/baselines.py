"""Other explainers on the same model and cases, all judged by real deletion.

Each baseline orders the attributes that the item shares with the history. It is credited with the
shortest prefix, of at most five, that takes the item out in the plain forward pass. Baselines
with settings get the best of a few, chosen on other users.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from common import REFERENCE, fitted, show, some_users, timed
from pyg_models import PygLightGCN, SameModel
from torch_geometric.explain import CaptumExplainer, Explainer, GNNExplainer

import kgcausal as kc
from kgcausal.explain import quality
from kgcausal.explain.quality import is_listed
from kgcausal.graph import AttributeEdit

USERS, TUNING_USERS, MAX_EDITS = 30, 5, 5
REGRESSION = {"mode": "regression", "task_level": "graph", "return_type": "raw"}


def edge_mask(module, algorithm, x):
    explainer = Explainer(module, algorithm, "model", REGRESSION, edge_mask_type="object")
    return explainer(x, module.edge_index).edge_mask


def pyg(algorithm, module, margin):
    return edge_mask(module, algorithm(), module.x)[: len(module.pairs)].detach().numpy()


def at_random(module, margin):
    return torch.rand(len(module.pairs)).numpy()


def relaxation(module, margin, hinge):
    """As CountER (Tan et al. 2021): the least continuous weakening that loses the margin."""
    weights, count = module.first, len(module.pairs)
    goal = module(module.x, module.edge_index).item() - margin
    change = torch.zeros(count, requires_grad=True)
    optimiser = torch.optim.Adam([change], lr=0.05)
    for _ in range(100):
        module.first = torch.cat([weights[:count] * (1 - change), weights[count:]])
        excess = torch.relu(0.2 + module(module.x, module.edge_index).squeeze() - goal)
        optimiser.zero_grad()
        (change.square().sum() + change.sum() + hinge * excess).backward()
        optimiser.step()
        change.data.clamp_(0, 1)
    return change.detach().numpy()


BASELINES = {
    "random order": [at_random],
    "CountER-style relaxation": [partial(relaxation, hinge=hinge) for hinge in (1, 10, 100)],
    "PyG GNNExplainer": [
        partial(pyg, partial(GNNExplainer, lr=rate, edge_size=size))
        for rate in (0.01, 0.1)
        for size in (1e-4, 5e-3)
    ],
    "Captum saliency": [
        partial(pyg, partial(CaptumExplainer, "Saliency", abs=unsigned))
        for unsigned in (True, False)
    ],
}


def run(model, cases, baseline):
    """The baseline's explanations, and its seconds for each without the checks that we add."""
    torch.manual_seed(0)
    graph, results, spent = model.graph, [], 0.0
    for case in cases:
        module = SameModel(model, case.user, case.item)
        scores = model.recommend(case.user, k=case.k + 1).score.to_numpy()
        importance, seconds = timed(baseline, module, scores[case.rank - 1] - scores[-1])
        spent += seconds
        familiar = {pair for item in graph.history(case.user) for pair in graph.attributes_of(item)}
        pairs = [module.pairs[n] for n in np.argsort(-importance) if module.pairs[n] in familiar]
        edits = [AttributeEdit("remove", case.item, *pair) for pair in pairs[:MAX_EDITS]]
        prefixes = (edits[:size] for size in range(1, len(edits) + 1))
        flipping = (p for p in prefixes if not is_listed(model, case.user, case.item, case.k, p))
        results.append(replace(case, edits=tuple(next(flipping, edits))))
    return results, spent / len(cases)


def row(name, model, results, seconds):
    figures = quality(model, results, retrainings=0)
    shares = {key: f"{figures[key]:.1%}" for key in ("validity", "necessity", "sufficiency")}
    return {
        "explainer": name,
        **shares,
        "size": f"{figures['size']:.2f}",
        "ms": f"{seconds * 1e3:.2f}",
    }


def check_same_model(model, case):
    """PyG's copy gives the model's own similarity."""
    module, graph = SameModel(model, case.user, case.item), model.graph
    forward = model.forward
    ours = forward.keys @ forward.queries(graph.users.positions(case.user))[0]
    theirs = module(module.x, module.edge_index).item()
    assert abs(ours[graph.items.position(case.item)] - theirs) < 1e-3


def main():
    model = fitted(REFERENCE[0])
    explainer = kc.Explainer(model)
    users, others = some_users(model, USERS)
    tuning = list(explainer.explain_all(others[:TUNING_USERS], kind="attribute", commonplace=True))
    check_same_model(model, tuning[0])
    rows = []
    for name, options in (
        ("kgcausal greedy, no proofs", {"search": "greedy", "proof_budget": 0}),
        ("kgcausal", {}),
    ):
        cases, seconds = timed(
            list,
            explainer.explain_all(users, kind="attribute", commonplace=True, jobs=1, **options),
        )
        rows.insert(0, row(name, model, cases, seconds / len(cases)))
    for name, variants in BASELINES.items():
        tried = [
            quality(model, run(model, tuning, variant)[0], retrainings=0) for variant in variants
        ]
        best = max(range(len(tried)), key=lambda n: (tried[n]["validity"], -tried[n]["size"]))
        rows.append(row(name, model, *run(model, cases, variants[best])))
    show(f"`attribute` explanations on {REFERENCE[0]}: top 10 of {USERS} users", rows)

    module = PygLightGCN(model.graph)
    x = module.model.embedding.weight.detach()
    saliency = np.median(
        [timed(edge_mask, module, CaptumExplainer("Saliency"), x)[1] for _ in range(7)]
    )
    results, seconds = timed(list, explainer.explain_all(kind="attribute", commonplace=True))
    ours = seconds / len(results)
    print(f"\nOne saliency pass through PyG's LightGCN: {saliency * 1e3:.0f} ms.")
    print(f"One of ours in bulk: {ours * 1e3:.2f} ms, which is {saliency / ours:,.0f} times less.")


if __name__ == "__main__":
    main()
