"""The default model on each user's next row, on the end of a log, and on short-lived items.

Name parts to run only those: next_row, future, repeats, news.
"""

import sys
from itertools import product

from common import REFERENCE, SEEDS, latest_rows, show, timed, whole_log

import kgcausal as kc


def row(graphs, **settings):
    """For a graph for each seed: the model as it chooses, and the same without time."""
    runs = [timed(kc.LightGCN(seed=s, **settings).fit, graph) for s, graph in enumerate(graphs)]
    figures = [model.evaluate() for model, _ in runs]
    timeless = kc.LightGCN(**settings | {"task": "missing"}).fit(graphs[0]).evaluate()
    first = figures[0]
    return {
        "NDCG@10": ", ".join(f"{one['ndcg']:.3f}" for one in figures),
        "hit rate": f"{first['hit_rate']:.3f}",
        "MRR": f"{first['mrr']:.3f}",
        "seconds": f"{sum(seconds for _, seconds in runs) / len(runs):.0f}",
        "without time": f"{timeless['ndcg']:.3f}",
        **{name: f"{first[f'{name}_ndcg']:.3f}" for name in ("popular", "trending")},
    }


def next_row():
    logs = {name: whole_log(name) for name in REFERENCE[:2]}
    splits = {name: [log.split_last(seed=seed) for seed in SEEDS] for name, log in logs.items()}
    show("Each user's next row", [{"data": n, **row(some)} for n, some in splits.items()])


def future():
    names = (*REFERENCE[:2], "retail")
    rows = [{"data": name, **row([latest_rows(name)] * len(SEEDS))} for name in names]
    show("The last 5% of the log, known users, new items", rows)


def repeats():
    graph = latest_rows("retail")
    plain = kc.LightGCN().fit(graph).evaluate(repeats=True)["ndcg"]
    figures = row([graph], repeats=True) | {"trained without repeats": f"{plain:.3f}"}
    show("The same with repeat purchases", [{"data": "retail", **figures}])


def news():
    rows = []
    for life, taste, valid in product((1, 3, 20), (0, 1.5), (0, 0.1)):
        worlds = (kc.datasets.simulate_news(seed=10 + s, life=life, taste=taste) for s in SEEDS)
        graphs = (world.split_by_time(valid, at="2024-02-28") for world in worlds)
        figures = [kc.LightGCN().fit(graph).evaluate() for graph in graphs]
        pairs = [(one["ndcg"], one["trending_ndcg"]) for one in figures]
        rows.append(
            {
                "life, days": life,
                "taste": taste,
                "valid rows": "given" if valid else "its own",
                "NDCG@10": ", ".join(f"{ours:.3f}" for ours, _ in pairs),
                "trending": ", ".join(f"{theirs:.3f}" for _, theirs in pairs),
            }
        )
    show("Short-lived items, split at a date", rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("next_row", "future", "repeats", "news"):
        globals()[part]()
