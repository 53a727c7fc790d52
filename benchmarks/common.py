"""What the benchmarks share: the data sets, fitted models, and Markdown tables."""

import os
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.io

import kgcausal as kc

DATA = Path(os.environ.get("KGCAUSAL_DATA", Path(__file__).parents[2] / "shared" / "data"))
IMAGES = Path(__file__).parents[1] / "docs" / "images"
REFERENCE = ("movielens-100k", "movielens-1m", "lastfm")


def _read(path, *names, header=0):
    return pd.read_csv(
        DATA / "published" / path, sep=r"\s+", header=header, usecols=range(len(names)), names=names
    )


def _linked(links, triples):
    return links.merge(triples, on="head")[["item", "relation", "value"]]


def _kgcn_music():
    links = _read("kgcn-music/item_index2entity_id.txt", "item", "head", header=None)
    triples = _read("kgcn-music/kg.txt", "head", "relation", "value", header=None)
    plays = _read("kgcn-music/user_artists.dat", "user", "item")
    return plays[plays["item"].isin(links["item"])], _linked(links, triples)


def _freebase():
    links = _read("ml-100k-recbole-fix/ml-100k.link", "item", "head")
    triples = _read("ml-100k-recbole/ml-100k.kg", "head", "relation", "value")
    return _read("ml-100k-recbole/ml-100k.inter", "user", "item"), _linked(links, triples)


def _coat():
    folder = DATA / "published" / "coat"
    users, items = np.nonzero(np.loadtxt(folder / "train.ascii"))
    names = (folder / "user_item_features" / "item_features_map.txt").read_text().split("\n")
    holders, held = np.nonzero(np.loadtxt(folder / "user_item_features" / "item_features.ascii"))
    attributes = pd.DataFrame([names[n].split(":") for n in held], columns=["relation", "value"])
    return pd.DataFrame({"user": users, "item": items}), attributes.assign(item=holders)


def _ciao():
    rows = scipy.io.loadmat(DATA / "published" / "ciao" / "rating_with_timestamp.mat")["rating"]
    table = pd.DataFrame(rows[:, :3], columns=["user", "item", "value"])
    return table[["user", "item"]], table[["item", "value"]].assign(relation="category")


def _filmtrust():
    return _read("filmtrust/ratings.txt", "user", "item", header=None), None


OTHERS = {
    "kgcn-music": _kgcn_music,
    "ml-100k with Freebase": _freebase,
    "coat": _coat,
    "ciao": _ciao,
    "filmtrust": _filmtrust,
}


def load(name):
    if name not in OTHERS:
        return kc.load(DATA / name)
    interactions, attributes = OTHERS[name]()
    return kc.KnowledgeGraph.from_tables(interactions, attributes=attributes).split_random()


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


def show(title, rows):
    """Print dicts with the same keys as a Markdown table."""
    lines = [rows[0].keys(), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    print(f"\n{title}\n")
    print("\n".join(f"| {' | '.join(map(str, line))} |" for line in lines), flush=True)
