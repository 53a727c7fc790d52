"""Whole commands on generated graphs of one and ten million interactions."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import command, show

import kgcausal as kc

EXPLAINED = 2000


def generate(folder, rows, seed=0):
    """A tenth as many users and a hundredth as many items. Each user likes two topics."""
    rng, users, items = np.random.default_rng(seed), rows // 10, rows // 100
    topics = items // 100
    fame = rng.lognormal(0, 1.2, items).cumsum()  # an item's topic is its number // 100
    edges = np.append(0, fame[99::100])
    owners = rng.choice(users, rows * 11 // 10, p=(p := rng.lognormal(0, 0.7, users)) / p.sum())
    owners[:users] = np.arange(users)
    liked = rng.integers(topics, size=(users, 2))[owners, rng.integers(2, size=len(owners))]
    draws = rng.uniform(edges[liked], edges[liked + 1])
    draws = np.where(rng.random(len(draws)) < 0.2, rng.uniform(0, fame[-1], len(draws)), draws)
    pairs = pd.DataFrame({"user": owners, "item": fame.searchsorted(draws)}).drop_duplicates()
    pairs[:rows].to_parquet(folder / "interactions.parquet")
    numbers = np.arange(items)
    values = {"topic": numbers // 100, "genre": numbers // 100 % 20, "maker": numbers // 10}
    values |= {f"tag {n}": rng.integers(topics, size=items) for n in range(3)}
    held = pd.DataFrame({"item": numbers, **values}).melt("item", var_name="relation")
    held.to_parquet(folder / "attributes.parquet")


def run(folder, rows):
    generate(folder, rows)
    model, some = folder / "model.kgc", [w for user in range(EXPLAINED) for w in ("--user", user)]
    lines = {
        "train": ["train", folder, "--out", model],
        "recommend for all": ["recommend", model, "--out", folder / "lists.parquet"],
        "explain one list": ["explain", model, "--user", 7],
        f"explain {EXPLAINED:,} lists": ["explain", model, *some, "--out", folder / "why.jsonl"],
    }
    row = {"rows": f"{rows:,}"}
    for name, line in lines.items():
        row[name] = "{:.0f} s, {:,.0f} MB".format(*command(*line))
        print(name, row[name], file=sys.stderr, flush=True)
    found = pd.read_json(folder / "why.jsonl", lines=True)["status"].eq("found").mean()
    graph, lists = kc.load_model(model).graph, pd.read_parquet(folder / "lists.parquet")[:50_000]
    topics = {user: {int(i) // 100 for i in graph.history(user)} for user in lists["user"].unique()}
    known = np.mean([int(item) // 100 in topics[user] for user, item in lists.to_numpy()[:, :2]])
    return row | {"explained": f"{found:.0%}", "slots in the history's topics": f"{known:.0%}"}


if __name__ == "__main__":
    results = []
    for size in map(int, sys.argv[1:] or (10**6, 10**7)):
        with tempfile.TemporaryDirectory() as scratch:
            results.append(run(Path(scratch), size))
    show("Generated graphs", results)
