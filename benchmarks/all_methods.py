"""Every ranking method that movielens-1m has the columns for, by time and on a skewed split."""

import sys

import pandas as pd
from common import IMAGES, load, show

import kgcausal as kc
from kgcausal.report.comparison import save_comparison
from kgcausal.store import model_named

NAMES = (
    "backbone",
    "lightgcn",
    "wmf",
    "expomf",
    "rel-mf",
    "macr",
    "dice",
    "pd",
    "pda",
    "tide",
    "decrs",
    "cadsi",
)

tables = load("movielens-1m").tables()
everything = pd.concat([tables[part] for part in ("train", "valid", "test")])
graph = kc.KnowledgeGraph.from_tables(everything, attributes=tables["attributes"])
for name in sys.argv[1:] or ("time", "skewed"):
    split = graph.split_by_time() if name == "time" else graph.split_skewed()
    results = kc.compare(split, {model: model_named(model)() for model in NAMES})
    save_comparison(results, IMAGES / f"methods-{name}.png")
    rows = [
        {"model": model}
        | {
            title: f"{row[key]:.3f} ± {(row[f'{key}_high'] - row[f'{key}_low']) / 2:.3f}"
            for title, key in (("NDCG@10", "ndcg"), ("debiased recall", "debiased_recall"))
        }
        | {
            "tail's share": f"{row['tail_share']:.0%}",
            "seconds": f"{row['seconds']:.0f}",
            "against backbone": row["verdict"],
        }
        for model, row in results.iterrows()
    ]
    show(f"movielens-1m, {name}", rows)
