"""Whether audits flag real gaps and only those, and whether the causes they name are real."""

import sys
from collections import Counter

import numpy as np
import pandas as pd
from common import REFERENCE, fitted, show, timed

import kgcausal as kc
from kgcausal.datasets import PLANTED
from kgcausal.fairness.item_groups import ItemGroups
from kgcausal.metrics.exposure import disparity
from kgcausal.models.holdout import Holdout

GROUPINGS = 400
SEEDS = range(100, 140)


def gender_gap():
    report, seconds = timed(kc.audit, fitted(REFERENCE[1]), ["gender"], ["popularity"])
    print(f"\nA full audit of {REFERENCE[1]} took {seconds:.1f} s:\n\n{report}")


def false_alarms():
    """Groups are drawn at random, so every alarm is false."""
    model, rng = fitted(REFERENCE[0]), np.random.default_rng(0)
    tables, lists = model.graph.tables(), model.recommend()
    users, items = model.graph.users.index, model.graph.items.index
    splits = {
        "two equal groups": [1, 1],
        "eight equal groups": [1] * 8,
        "eight groups, from 50% to 0.4%": 2.0 ** -np.arange(8),
        "two groups, of 95% and 5%": [95, 5],
        "two equal groups, and two users without a label": [470, 470, 2],
    }
    targets = {"catalogue": "catalogue", "merit": "merit", "given shares": None}
    flagged, gated = Counter(), Counter()
    for _ in range(GROUPINGS):
        labels = {
            name: rng.choice(len(sizes), len(users), p=np.divide(sizes, np.sum(sizes)))
            for name, sizes in splits.items()
        }
        coins = pd.DataFrame({"item": items, "relation": "coin"})
        coins["value"] = rng.choice(["heads", "tails"], len(items))
        drawn = {"users": pd.DataFrame({"user": users, **labels}), "attributes": coins}
        graph = kc.KnowledgeGraph.from_tables(**tables | drawn)
        for name in splits:
            report = kc.audit(lists, [name], (), graph=graph)
            flagged[f"users in {name}"] += report.to_dict()["findings"][0]["flagged"]
            gated[f"users in {name}"] += bool(report.breaches(max_gap=0.03))
        for name, target in targets.items():
            wanted = {"coin": target or {"heads": 0.5, "tails": 0.5}}
            report = kc.audit(lists, (), "coin", graph=graph, targets=wanted)
            flagged[f"items by a coin, against {name}"] += report.to_dict()["findings"][0][
                "flagged"
            ]
        report = kc.audit(lists, list(splits), "coin", graph=graph)
        flagged["all of them in one audit"] += report.to_dict()["findings"][0]["flagged"]
        gated["all of them in one audit"] += bool(report.breaches(max_gap=0.03))
    rows = [
        {
            "groups": name,
            "flagged": f"{count / GROUPINGS:.1%}",
            "break `--max-gap 0.03`": f"{gated[name] / GROUPINGS:.1%}" if name in gated else "-",
        }
        for name, count in flagged.items()
    ]
    show(f"False alarms in {GROUPINGS} groupings of {REFERENCE[0]}", rows)


def planted_causes():
    questions = [
        ("exposure", "items", "provider", "an attribute favours one provider"),
        ("quality", "users", "gender", "an attribute serves one gender"),
        ("nothing", "items", "provider", "no gap"),
        ("nothing", "users", "gender", "no gap"),
        ("fame", "items", "provider", "a gap from fame alone"),
        ("nothing", "users", "viewer", "a gap from history length alone"),
    ]
    rows = []
    for planted in dict.fromkeys(question[0] for question in questions):
        worlds = (kc.datasets.simulate_films(seed=seed, planted=planted) for seed in SEEDS)
        models = [kc.LightGCN().fit(world.graph) for world in worlds]
        for _, side, group, truth in (question for question in questions if question[0] == planted):
            groups = ([group], []) if side == "users" else ([], [group])
            causes = [
                kc.audit(model, *groups, remedies=False).to_dict()[side][group]["causes"]
                for model in models
            ]
            first = [
                (c["edits"][0]["relation"], c["edits"][0]["value"]) for c in causes if c["edits"]
            ]
            rows.append(
                {
                    "truth": truth,
                    "side": side,
                    "planted cause named first": first.count(PLANTED)
                    if "attribute" in truth
                    else "-",
                    "`found`": sum(c["status"] == "found" for c in causes),
                    "any attribute listed": len(first),
                }
            )
    show(f"Simulated worlds: counts out of {len(SEEDS)} seeds", rows)


def against_other_attributes():
    """A rival removes as many attributes, or fewer where that already costs as much NDCG."""
    rows, rng = [], np.random.default_rng(0)
    for name, group in [(n, g) for n in REFERENCE[:2] for g in ("popularity", "genre")]:
        model = fitted(name)
        graph, groups, test = (
            model.graph,
            ItemGroups.by(model.graph, group),
            Holdout.test(model.graph),
        )

        def outcome(edits, model=model, groups=groups, test=test):
            lists = model.what_if(edits).lists(model.graph.users.select(None), 10).items
            return disparity(groups.slot_shares(lists), groups.target), test.means(lists, 10)[
                "ndcg"
            ]

        before, ndcg = outcome([])
        holders = graph.item_attributes.matrix.sum(axis=0)
        pool = [graph.attributes[a] for a in np.argsort(-holders) if holders[a] >= 2]
        pool = [{"op": "remove", "relation": r, "value": v} for r, v in pool if r != group]
        row = {"data": name, "group": group, "disparity": f"{before:.3f}"}
        causes = kc.audit(model, (), group, remedies=False).to_dict()["items"][group]["causes"]
        loss = 1 - causes["ndcg_after"] / ndcg
        row["greedy"] = f"{before - causes['after']:.4f} ({loss:.1%})"
        count = row["attributes"] = len(causes["edits"])
        draws = np.mean([outcome(rng.choice(pool, count, replace=False)) for _ in range(5)], axis=0)
        row["random"] = f"{before - draws[0]:.4f} ({1 - draws[1] / ndcg:.1%})"
        frequent = np.array([outcome(pool[:size]) for size in range(count + 1)])
        cuts, losses = before - frequent[:, 0], np.maximum.accumulate(1 - frequent[:, 1] / ndcg)
        row["most frequent"] = f"{cuts[-1]:.4f} ({losses[-1]:.1%})"
        row["most frequent, at greedy's NDCG"] = f"{np.interp(loss, losses, cuts):.4f}"
        rows.append(row)
    show("The cut in disparity (and the share of NDCG lost) from removing attributes", rows)


if __name__ == "__main__":
    parts = ("gender_gap", "against_other_attributes", "false_alarms", "planted_causes")
    for part in sys.argv[1:] or parts:
        globals()[part]()
