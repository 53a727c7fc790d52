"""What the benchmarks share: the data sets, fitted models, and Markdown tables."""

import os
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import kgcausal as kc
from kgcausal.graph.growth import with_all_in_train

DATA = Path(os.environ.get("KGCAUSAL_DATA", Path(__file__).parents[2] / "shared" / "data"))
IMAGES = Path(__file__).parents[1] / "docs" / "images"
REFERENCE = ("movielens-100k", "movielens-1m", "lastfm")
SEEDS = (0, 1, 2)


OTHERS = ("kgcn-music", "ml-100k-recbole-fix", "coat", "ciao", "filmtrust")


def load(name):
    if name in REFERENCE:
        return kc.load(DATA / name)
    if name == "simulated series":
        return series()
    if name == "lastfm-multimodal":
        return kc.load(DATA / "published" / name)
    from published import load

    return load(name).without_test().split_random()


def whole_log(name):
    """One of the sets that have timestamps, with all of its rows in train."""
    return with_all_in_train(kc.load(DATA / name)).graph


def latest_rows(name, share=0.05):
    """The end of the log as test rows, but for those of users who have no earlier row."""
    tables = whole_log(name).split_by_time(0, share).tables()
    train, test = tables["train"], tables["test"]
    known = test[test["user"].isin(set(train["user"]))]
    return kc.KnowledgeGraph.from_tables(**tables | {"test": known})


@cache
def fitted(name):
    return kc.LightGCN().fit(load(name))


def some_users(model, count, seed=0):
    """A random sample of users, and the others."""
    users = np.random.default_rng(seed).permutation(list(model.graph.users)).tolist()
    return users[:count], users[count:]


def timed(work, *arguments, **options):
    start = time.perf_counter()
    result = work(*arguments, **options)
    return result, time.perf_counter() - start


def command(*arguments):
    """Run kgcausal, and return the seconds and the peak memory of its largest process, in MB."""
    launcher = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, capture_output=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    # A child's peak starts at its parent's size, so a small launcher stands between.
    line = [sys.executable, "-c", launcher, sys.executable, "-m", "kgcausal", *map(str, arguments)]
    kilobytes, seconds = timed(subprocess.check_output, line)
    return seconds, int(kilobytes) / 1024


def markdown(rows):
    """Dicts with the same keys, as a table."""
    lines = [rows[0].keys(), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def show(title, rows):
    print(f"\n{title}\n\n{markdown(rows)}", flush=True)


def series(seed=0, users=3000, items=3000):
    """Users follow series of five, from the start, in two genres. Only genres are attributes."""
    rng, count = np.random.default_rng(seed), items // 5
    genres, fame, rows = rng.integers(15, size=count), rng.lognormal(0, 1, count), []
    for user in range(users):
        odds = fame * (1 + 10 * np.isin(genres, rng.choice(15, 2)))
        for one in rng.choice(count, rng.integers(3, 12), replace=False, p=odds / odds.sum()):
            rows += [(user, 5 * one + part) for part in range(rng.integers(1, 6))]
    held = pd.DataFrame({"item": range(items), "relation": "genre", "value": genres.repeat(5)})
    rows = pd.DataFrame(rows, columns=["user", "item"])
    return kc.KnowledgeGraph.from_tables(rows, attributes=held).split_random()
