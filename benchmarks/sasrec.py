"""Ours beside RecTools' SASRec, on the same next-row split of movielens-100k.

RecTools needs numpy 1: set RECTOOLS_PYTHON to the python of an environment that has it.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import REFERENCE, show, timed, whole_log

import kgcausal as kc
from kgcausal.models.holdout import Holdout

SMALL = {"n_factors": 64, "n_heads": 1, "session_max_len": 50, "every": 5}
SETTINGS = {
    "rate 0.005, dropout 0.2": SMALL | {"lr": 0.005, "dropout_rate": 0.2, "epochs": 100},
    "rate 0.01, dropout 0.5": SMALL | {"lr": 0.01, "dropout_rate": 0.5, "epochs": 150},
}


def ndcg(graph, holdout, file):
    table = pd.read_csv(file, dtype={"user_id": str, "item_id": str})
    lists = np.full((len(graph.users), 10), -1)
    users = graph.users.positions(table["user_id"])
    lists[users, table["rank"] - 1] = graph.items.positions(table["item_id"])
    return holdout.means(lists, 10)["ndcg"], table["seconds"][0]


def epochs_of(graph, settings):
    """The valid NDCG, the test NDCG and the seconds of training so far."""
    with tempfile.TemporaryDirectory() as folder:
        for name in ("train", "valid"):
            rows = getattr(graph, name).log.table(graph.users, graph.items)
            rows[["user", "item"]].to_csv(f"{folder}/{name}.csv", index=False)
        script = Path(__file__).with_name("sasrec_run.py")
        line = [os.environ["RECTOOLS_PYTHON"], script, folder, json.dumps(settings)]
        subprocess.run(line, check=True, stdout=subprocess.DEVNULL)
        for epoch in range(settings["every"], settings["epochs"] + 1, settings["every"]):
            valid = ndcg(graph, Holdout.valid(graph), f"{folder}/valid-{epoch}.csv")[0]
            yield valid, *ndcg(graph, Holdout.test(graph), f"{folder}/test-{epoch}.csv"), epoch


def main():
    graph = whole_log(REFERENCE[0]).split_last()
    kc.LightGCN(steps=1).fit(graph)  # torch's own start-up
    model, ours = timed(kc.LightGCN(device="cpu").fit, graph)
    results = {"kgcausal, the whole fit": (model.evaluate()["ndcg"], ours)}
    tried = [(*one, name) for name, given in SETTINGS.items() for one in epochs_of(graph, given)]
    for valid, _, seconds, epoch, name in tried:
        print(f"{name}, epoch {epoch}, {seconds:.0f} s: valid {valid:.4f}", file=sys.stderr)
    for title, most in (("within ten times our time", 10 * ours), ("at its best", np.inf)):
        _, test, seconds, epoch, name = max(one for one in tried if one[2] <= most)
        results[f"SASRec {title}: {name}, epoch {epoch}"] = test, seconds
    rows = [
        {"model": name, "NDCG@10": f"{quality:.3f}", "seconds": f"{seconds:.1f}"}
        for name, (quality, seconds) in results.items()
    ]
    show("Each user's next row, on movielens-100k", rows)


if __name__ == "__main__":
    main()
