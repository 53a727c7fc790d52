"""Accuracy, fitting time, and the four main commands on the reference sets."""

import tempfile
from pathlib import Path

import numpy as np
from common import DATA, REFERENCE, command, load, show, timed

import kgcausal as kc

USER_GROUPS = {"lastfm": [], **{name: ["--user-group", "gender"] for name in REFERENCE[:2]}}


def accuracy():
    rows = []
    for name in REFERENCE:
        graph = load(name)
        runs = [timed(kc.LightGCN(seed=seed).fit, graph) for seed in range(3)]
        results = [model.evaluate() for model, _ in runs]
        rows.append(
            {
                "data": name,
                "NDCG@10, seeds 0 to 2": ", ".join(f"{r['ndcg']:.3f}" for r in results),
                "Recall@10, mean": f"{np.mean([r['recall'] for r in results]):.3f}",
                "fit, seconds": ", ".join(f"{seconds:.1f}" for _, seconds in runs),
            }
        )
    show("Accuracy on the test rows", rows)


def commands(folder):
    rows = []
    for name in REFERENCE:
        model = folder / f"{name}.kgc"
        lines = {
            "train": ["train", DATA / name, "--out", model],
            "recommend": ["recommend", model, "--out", folder / "lists.csv"],
            "explain": ["explain", model, "--out", folder / "why.jsonl"],
            "audit": ["audit", model, *USER_GROUPS[name], "--out", folder / "audit.json"],
        }
        costs = {key: "{:.1f} s, {:,.0f} MB".format(*command(*line)) for key, line in lines.items()}
        rows.append({"data": name} | costs)
    show("Whole commands, for all users, start-up included", rows)
    print("\ndemo: {:.1f} s, {:,.0f} MB".format(*command("demo", "--out", folder / "demo")))


def start_up(model):
    item = kc.load_model(model).recommend("7", k=1)["item"][0]
    for line in (["--help"], ["explain", model, "--user", 7, "--item", item]):
        print(f"{line[0]}: {np.median([command(*line)[0] for _ in range(5)]):.2f} s")


if __name__ == "__main__":
    accuracy()
    with tempfile.TemporaryDirectory() as scratch:
        commands(Path(scratch))
        start_up(Path(scratch, "movielens-1m.kgc"))
