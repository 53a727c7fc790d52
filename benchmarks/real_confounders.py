"""DENC, CaDSI and HINpolicy on real data, beside their plain baselines."""

import sys

import numpy as np
import pandas as pd
import published
from common import SEEDS, load, show, timed

import kgcausal as kc


def ratings():
    rows = []
    for name in ("filmtrust", "ciao"):
        graph = published.load(name)
        for kind in (kc.MF, kc.DENC):
            models, seconds = zip(
                *(timed(kind(seed=s).fit, graph.split_random(0, 0.2, s)) for s in SEEDS),
                strict=True,
            )
            errors = pd.DataFrame([model.evaluate() for model in models])
            rows.append(
                {"data": name, "model": kind.__name__}
                | {"RMSE, by seed": ", ".join(f"{value:.3f}" for value in errors["rmse"])}
                | {"mean": f"{errors['rmse'].mean():.4f}", "MAE": f"{errors['mae'].mean():.3f}"}
                | {"RMSE, items equal": f"{errors['rmse_by_item'].mean():.3f}"}
                | {"strength": ", ".join(f"{m.tuned.get('strength', 0):g}" for m in models)}
                | {"fit, seconds": f"{np.median(seconds):.0f}"}
            )
    show("Ratings, on a random 80/20 split", rows)


def contexts():
    graph, rows = load("movielens-100k"), []
    for kind, settings in (
        (kc.LightGCN, {}),
        (kc.LightGCN, {"link_weight": 0}),
        (kc.CaDSI, {}),
        (kc.CaDSI, {"context": "producer"}),
        (kc.CaDSI, {"adjustment": 1}),
    ):
        ndcgs = [kind(seed=seed, **settings).fit(graph).evaluate()["ndcg"] for seed in SEEDS]
        rows.append({"model": repr(kind(**settings)), "NDCG@10": f"{np.mean(ndcgs):.3f}"})
    show("movielens-100k", rows)


def slates():
    """Coat's own choices are the log, with a click for 4 stars or more. Its test is randomised."""
    tables = published.load("coat").tables()
    for name in ("train", "test"):
        tables[name]["click"] = 1.0 * (tables[name]["rating"] >= 4)
    graph, test, rows = kc.KnowledgeGraph.from_tables(**tables), tables["test"], []
    for weighted in (False, True):
        rates = []
        for seed in SEEDS:
            scores = kc.HINpolicy(seed=seed, weighted=weighted).fit(graph).predict(test)
            rates.append(
                test.assign(score=scores)
                .sort_values("score")
                .groupby("user")
                .tail(5)["click"]
                .mean()
            )
        rows.append(
            {
                "weighted": weighted,
                "liked among the best 5 of 16": ", ".join(f"{r:.3f}" for r in rates),
            }
        )
    show(f"Coat, where {test['click'].mean():.3f} of random coats are liked", rows)


if __name__ == "__main__":
    for name in sys.argv[1:] or ("ratings", "contexts", "slates"):
        globals()[name]()
