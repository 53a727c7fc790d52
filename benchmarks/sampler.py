"""The path sampler on outside models, within a budget, for users that it was not trained on."""

from unittest.mock import patch

import matplotlib.pyplot as plt
import numpy as np
import torch
from common import IMAGES, REFERENCE, load, show, some_users, timed
from outside_models import trainers

import kgcausal as kc
from kgcausal.explain import features
from kgcausal.explain.policy import ITEM_FEATURES

BUDGET, BUDGETS = 8, (1, 2, 4, 8, 16)
USERS = 60


def by_shared_attributes(cases, histories):
    held = cases.inquiry.graph.item_attributes.matrix
    return torch.from_numpy((held[cases.table[1]] @ held.T).toarray()).double().gather(1, histories)


# For each item of each history, how early it is to be removed.
ORDERS = {
    "latest first": lambda _, histories: (
        1 / (1 + torch.arange(histories.shape[1]).double())
    ).expand_as(histories),
    "co-occurrence": lambda cases, histories: cases.effects.of_items.gather(1, histories),
    "shared attributes": by_shared_attributes,
}


def fixed(order):
    """The untrained policy follows the first feature of an item, so the order takes its place."""

    def described(cases, _, histories):
        scores = features.standardised(order(cases, histories.clip(min=0)) * (histories >= 0))
        return torch.nn.functional.pad(scores[histories >= 0][:, None], (0, ITEM_FEATURES - 1))

    return patch.object(features, "_of_history", described)


def found(model, users, **options):
    return np.array([why.found for why in kc.Explainer(model).explain_all(users, **options)])


def shares(model, kind, budgets):
    """Of what a search without a budget finds, by search and budget."""
    (users, others), flips = some_users(model, USERS), {}

    def within(model, search="auto"):
        options = {"kind": kind, "search": search, "proof_budget": 0}
        return np.array([found(model, users, budget=budget, **options) for budget in budgets])

    untrained = model.with_graph(model.graph)
    untrained.parts.clear()
    if not model.parts:
        print(f"Trained in {timed(kc.Explainer(model).train_sampler, others)[1]:.0f} s")
    flips["trained"], flips["untrained"] = within(model), within(untrained)
    for name, order in ORDERS.items():
        with fixed(order):
            flips[name] = within(untrained)
    flips["random"] = within(untrained, "random")
    possible = found(model, users, kind=kind)
    return {name: flipped[:, possible] for name, flipped in flips.items()}


def plot(curves):
    figure, axes = plt.subplots(
        1, len(curves), figsize=(10, 2.8), sharey=True, layout="constrained"
    )
    for axis, (name, flips) in zip(axes, curves.items(), strict=True):
        for (search, flipped), marker in zip(flips.items(), "os^vDx", strict=True):
            axis.plot(BUDGETS, 100 * flipped.mean(axis=1), f"{marker}-", label=search, markersize=4)
        axis.set_xscale("log", base=2)
        axis.set_xticks(BUDGETS, BUDGETS)
        axis.set(title=name, xlabel="budget, in evaluations")
    axes[0].set_ylabel("found, %")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
    figure.savefig(IMAGES / "flips-by-budget.png", dpi=110)


def main():
    for name in REFERENCE:
        graph, rows = load(name), []
        models = {label: train(graph, 0) for label, train in trainers(graph).items()}
        for kind in ("auto", "history"):
            results = {label: shares(model, kind, [BUDGET]) for label, model in models.items()}
            for label, flips in results.items():
                figures = {search: f"{flipped.mean():.1%}" for search, flipped in flips.items()}
                rows.append({"data": name, "kind": kind, "model": label, **figures})
            misses = {
                search: sum((~flips[search]).sum() for flips in results.values())
                for search in flips
            }
            rows.append({"data": name, "kind": kind, "model": "missed in all", **misses})
        show(f"Found with {BUDGET} evaluations, of what is found without a budget", rows)
        if name == REFERENCE[0]:
            plot({label: shares(model, "history", BUDGETS) for label, model in models.items()})


if __name__ == "__main__":
    main()
