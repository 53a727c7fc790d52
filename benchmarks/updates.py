"""CIGC on movielens-1m, split 90/5/5 by time: old rows, new rows, and test rows."""

import sys

import numpy as np
import pandas as pd
from common import SEEDS, load, series, show, timed

import kgcausal as kc

TABLES = load("movielens-1m").tables()
FINE_TUNING = {"keep": 1, "share": 1, "distillation": 0}


def graph_of(rows, test=None):
    rows = rows.astype({"user": "str", "item": "str"})
    return kc.KnowledgeGraph.from_tables(rows, test=test, attributes=TABLES["attributes"])


def ndcg(model):
    return model.evaluate()["ndcg"]


def by_popularity(graph, rows):
    counts = rows["item"].astype("str").value_counts().reindex(graph.items.index, fill_value=0)
    vectors = {"user_vectors": np.ones((len(graph.users), 1)), "item_vectors": counts.to_frame()}
    return ndcg(kc.from_arrays(graph, **vectors, user_ids=graph.users, item_ids=graph.items))


def in_ten_steps(model, new, per_user):
    times = new.groupby("user")["timestamp"] if per_user else new["timestamp"]
    for _, part in new.groupby(np.ceil(10 * times.rank(method="first", pct=True))):
        model = model.update(part)
    return model


def compare(per_user, settings, seeds):
    everything = graph_of(pd.concat([TABLES[part] for part in ("train", "valid", "test")]))
    parts = everything.split_by_time(0.05, 0.05, per_user).tables()
    old, new, test = parts["train"], parts["valid"], parts["test"]
    both, results = graph_of(pd.concat([old, new]), test), []
    for seed in seeds:
        stale = kc.LightGCN(seed=seed, **settings).fit(graph_of(old, test))
        runs = {
            "full retraining": timed(kc.LightGCN(seed=seed, **settings).fit, both),
            "CIGC": timed(stale.update, new),
            "CIGC in ten updates": timed(in_ten_steps, stale, new, per_user),
            "fine-tuning on the new rows": timed(stale.update, new, **FINE_TUNING),
            "old weights on all rows": timed(stale.update, new, steps=0, keep=1),
            "stale model": (stale, 0.0),
        }
        results += [(name, ndcg(model), seconds) for name, (model, seconds) in runs.items()]
    results += [("popularity", by_popularity(both, pd.concat([old, new])), 0.0)]
    results += [("popularity in the new rows", by_popularity(both, new), 0.0)]
    groups = pd.DataFrame(results, columns=["model", "ndcg", "seconds"]).groupby(
        "model", sort=False
    )
    full = groups.mean().loc["full retraining"]
    rows = [
        {"model": name, "NDCG@10": ", ".join(f"{value:.3f}" for value in group["ndcg"])}
        | {"of full retraining": f"{group['ndcg'].mean() / full['ndcg']:.0%}"}
        | {"seconds": f"{group['seconds'].mean():.2f}" if group["seconds"].any() else ""}
        for name, group in groups
    ]
    show(
        f"{kc.LightGCN(**settings)!r}, by {'each user' if per_user else 'global'} time",
        rows,
    )


def widths():
    """Ten rows for each item, and an update with a tenth as many."""
    rows = []
    for items in (10_000, 100_000):
        tables = series(users=2 * items // 3, items=items).tables()
        model = kc.LightGCN(steps=5, link_weight=1).fit(
            graph := kc.KnowledgeGraph.from_tables(tables["train"])
        )
        seconds = timed(model.update, tables["valid"])[1]
        rows.append(
            {"items": f"{items:,}", "rows": f"{len(graph.train):,}", "seconds": f"{seconds:.1f}"}
        )
    show("An update, against the catalogue's width", rows)


PARTS = {
    "global": lambda: compare(False, {}, SEEDS),
    "user": lambda: compare(True, {"task": "next"}, SEEDS[:1]),
    "plain": lambda: compare(False, {"plain": True}, SEEDS[:1]),
    "widths": widths,
}
for part in sys.argv[1:] or PARTS:
    PARTS[part]()
