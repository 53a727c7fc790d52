"""How many recommendations get an explanation, how small it is, and how long it takes.

Pass --verify-all to check every movielens-100k result by plain forward passes, not a sample.
"""

import sys
from itertools import combinations

import numpy as np
import pandas as pd
from common import OTHERS, REFERENCE, fitted, load, show, some_users, timed

import kgcausal as kc
from kgcausal.explain.quality import is_listed

USERS = 1000
VERIFIED = 60  # of each kind on each data set


def holds(model, why):
    """By plain forward passes: the edits flip the item, and no proper subset does."""
    question = (model, why.user, why.item, why.k)
    subsets = (s for size in range(1, len(why.edits)) for s in combinations(why.edits, size))
    return not is_listed(*question, why.edits) and all(is_listed(*question, s) for s in subsets)


def table_of(results):
    rows = [(w.rank, w.kind, w.found, len(w.edits), w.minimality == "minimum") for w in results]
    return pd.DataFrame(rows, columns=["rank", "kind", "found", "size", "minimum"])


def coverage(names):
    overall, by_rank, rng = [], [], np.random.default_rng(0)
    for name in names:
        model = fitted(name)
        results = list(kc.Explainer(model).explain_all(some_users(model, USERS)[0]))
        table = table_of(results)
        found = table[table.found]
        checked = []
        for _, group in found.groupby("kind"):
            everything = "--verify-all" in sys.argv and name == REFERENCE[0]
            rows = rng.permutation(group.index)[: None if everything else VERIFIED]
            checked += [holds(model, results[row]) for row in rows]
        # `auto` tries `attribute` first, so these are the results of that kind alone.
        table["attribute"] = table.found & (table.kind == "attribute")
        by_attribute = table[table.attribute]
        overall.append(
            {
                "data": name,
                "NDCG@10": f"{model.evaluate()['ndcg']:.3f}",
                "`auto` finds": f"{table.found.mean():.1%}",
                "mean size": f"{found['size'].mean():.2f}",
                "`attribute` finds": f"{table.attribute.mean():.1%}",
                "its mean size": f"{by_attribute['size'].mean():.2f}" if len(by_attribute) else "-",
                "proven `minimum`": f"{by_attribute.minimum.mean():.1%}"
                if len(by_attribute)
                else "-",
                "hold and are minimal": f"{sum(checked):,} of {len(checked):,}",
            }
        )
        for label, column in (("auto", "found"), ("attribute", "attribute")):
            shares = table.groupby("rank")[column].mean()
            by_rank.append({"data": name, "kind": label} | shares.map("{:.0%}".format).to_dict())
    show(f"Top 10 of up to {USERS:,} users, default settings", overall)
    show("Found, by rank", by_rank)


def speed():
    explainer, rows = kc.Explainer(fitted(REFERENCE[0])), []
    for jobs in (None, 1):
        runs = [timed(list, explainer.explain_all(kind="attribute", jobs=jobs)) for _ in range(3)]
        each = np.median([seconds / len(results) for results, seconds in runs])
        cores = "one process" if jobs else "default"
        rows.append(
            {"job": f"movielens-100k, bulk `attribute`, {cores}", "ms": f"{each * 1e3:.2f}"}
        )
    model = fitted(REFERENCE[1])
    explainer, lists = kc.Explainer(model), model.recommend().sample(2001, random_state=0)
    seconds = [timed(explainer.explain, *pair)[1] for pair in lists[["user", "item"]].to_numpy()]
    for percentile in (50, 95, 99):
        job = f"movielens-1m, one warm `auto` request, {percentile}th percentile"
        rows.append({"job": job, "ms": f"{np.percentile(seconds[1:], percentile) * 1e3:.1f}"})
    show("Time for one explanation, proofs included", rows)


def other_models():
    graph, rows = load(REFERENCE[0]), []
    methods = ("Backbone", "RelMF", "MACR", "DICE", "PD", "PDA", "TIDE", "DecRS")
    others = [getattr(kc.debias, name)() for name in methods]
    for model in (kc.LightGCN(), *others, kc.LightGCN(layers=2), kc.LightGCN(plain=True)):
        explainer = kc.Explainer(model.fit(graph))
        users = some_users(model, 30 if getattr(model.settings, "layers", 1) > 1 else 300)[0]
        runs = [timed(list, explainer.explain_all(users, jobs=1)) for _ in range(3)]
        table = table_of(runs[0][0])
        rows.append(
            {
                "model": f"`{model!r}`",
                "ms": f"{np.median([seconds for _, seconds in runs]) / len(table) * 1e3:.2f}",
                "found": f"{table.found.mean():.1%}",
                "proven `minimum`": f"{table.minimum.mean():.1%}",
            }
        )
    show("Bulk `auto` on movielens-100k, in one process", rows)


def true_causes():
    rows = []
    for seed in range(10, 15):
        world = kc.datasets.simulate_films(seed=seed)
        results = kc.Explainer(kc.LightGCN().fit(world.graph)).explain_all(kind="attribute")
        named = [(why.user, edit) for why in results for edit in why.edits]
        true = np.mean([(edit.relation, edit.value) in world.causes for _, edit in named])
        own = np.mean([(edit.relation, edit.value) in world.likes[user] for user, edit in named])
        rows.append({"seed": seed, "not a decoy": f"{true:.1%}", "that user's own": f"{own:.1%}"})
    show("Attributes named in simulated worlds, where half of all attributes are decoys", rows)


if __name__ == "__main__":
    coverage(REFERENCE)
    speed()
    other_models()
    coverage(OTHERS)
    true_causes()
