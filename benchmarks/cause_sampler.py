"""Searches for the causes of a disparity, without gradients, at equal numbers of evaluations."""

import sys
from functools import partial

import numpy as np
from common import REFERENCE, load, show
from outside_models import als, ease

import kgcausal as kc
from kgcausal.fairness.cause_sampler import logits_of, trained_sampler, untrained_sampler
from kgcausal.fairness.cause_search import Candidates, Removals, Trials, growing_sets
from kgcausal.fairness.disparities import ExposureDisparity
from kgcausal.fairness.item_groups import ItemGroups

BUDGETS = (5, 20)


class BlackBox(kc.LightGCN):
    """Scoring in its own way, it declares no structure, and so has no gradients."""

    def score_users(self, users):
        return super().score_users(users)


def cuts(model, group, policies):
    """By each guide, within each budget: the share of the disparity that its best set cuts."""
    graph, found = model.graph, {}
    disparity = ExposureDisparity(ItemGroups.by(graph, group), graph)
    users = np.sort(np.random.default_rng(1).permutation(len(graph.users))[:500])
    removals = Removals(model, disparity.seen, users, 10)
    candidates = Candidates.of(model, disparity, removals.unedited)
    for name, policy in policies.items() if len(candidates.edits) > max(BUDGETS) else ():
        for budget in BUDGETS:
            trials = Trials(removals, disparity, candidates)
            guide = trials.estimates if policy is None else partial(logits_of, policy, trials)
            sets = [[], *growing_sets(trials, guide, 10, budget)]
            found[name, budget] = 1 - trials(sets[-1]) / trials([])
    return found


def main(names):
    rows = []
    for name in names:
        graph = load(name)
        groups = ["popularity", *graph.attributes.relations]
        models = {
            "ALS": als(graph, 0, 10, 1),
            "EASE": ease(graph, 0, len(graph.train) ** 0.5),
        }
        if name == REFERENCE[0]:
            models["LightGCN as a black box"] = BlackBox(device="cpu").fit(graph)
        for title, model in models.items():
            policies = {
                "greedy": None,
                "untrained": untrained_sampler(model),
                "trained": trained_sampler(model),
            }
            found = [one for group in groups if (one := cuts(model, group, policies))]
            for budget in BUDGETS:
                means = {
                    guide: f"{np.mean([one[guide, budget] for one in found]):.1%}"
                    for guide in policies
                }
                leads = np.array([one["trained", budget] - one["greedy", budget] for one in found])
                means["trained against greedy"] = (
                    f"{(leads > 0).sum()} won, {(leads < 0).sum()} lost"
                )
                rows.append(
                    {
                        "data": name,
                        "model": title,
                        "groupings": len(found),
                        "evaluations": budget,
                        **means,
                    }
                )
            show("The mean share of the disparity that is cut", rows[-2:])


if __name__ == "__main__":
    main(sys.argv[1:] or REFERENCE[:2])
