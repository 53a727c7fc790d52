"""The path sampler against greedy and random search, on users that it was not trained on."""

import matplotlib.pyplot as plt
import numpy as np
from common import IMAGES, REFERENCE, fitted, show, some_users

import kgcausal as kc
from kgcausal.whatif import evaluator
from kgcausal.whatif.effects import Effects

BUDGETS = (1, 2, 8, 32)
SEARCHES = ("policy", "greedy", "random")
USERS = 150


def flips(name):
    """The share of `swap` cases that each search flips within each budget."""
    model = fitted(name)
    held_out, others = some_users(model, USERS)
    explainer = kc.Explainer(model).train_sampler(others)
    options = {"kind": "swap", "proof_budget": 0}
    return {
        search: [
            np.mean(
                [
                    w.found
                    for w in explainer.explain_all(held_out, search=search, budget=b, **options)
                ]
            )
            for b in BUDGETS
        ]
        for search in SEARCHES
    }


def main():
    results = {name: flips(name) for name in REFERENCE}
    # The searches now see only what they see of a model with no fast path: the graph and scores.
    evaluator.Gradients = Effects
    results[f"{REFERENCE[0]}, no gradients"] = flips(REFERENCE[0])
    rows = [
        {"data": name, "search": search}
        | {b: f"{s:.1%}" for b, s in zip(BUDGETS, shares, strict=True)}
        for name, curves in results.items()
        for search, shares in curves.items()
    ]
    show(f"`swap` cases flipped, by budget: top 10 of {USERS} held-out users", rows)
    figure, axes = plt.subplots(
        1, len(results), figsize=(11, 2.8), sharey=True, layout="constrained"
    )
    for axis, (name, curves) in zip(axes, results.items(), strict=True):
        for (search, shares), style in zip(curves.items(), ("o-", "s--", "^:"), strict=True):
            axis.plot(BUDGETS, np.multiply(shares, 100), style, label=search, markersize=4)
        axis.set_xscale("log", base=2)
        axis.set_xticks(BUDGETS, BUDGETS)
        axis.set(title=name, xlabel="budget, in evaluations")
    axes[0].set_ylabel("cases flipped, %")
    axes[0].legend()
    figure.savefig(IMAGES / "flips-by-budget.png", dpi=110)


if __name__ == "__main__":
    main()
