"""Ours and the peers side by side, on the same rows. It rewrites the tables in docs/peers.md.

LensKit needs an older pandas: set LENSKIT_PYTHON to the python of an environment that has it.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from common import IMAGES, OTHERS, REFERENCE, load, markdown, timed
from peer_models import als, ease, gains, ndcg

import kgcausal as kc
from kgcausal.models.holdout import Holdout

LENSKIT_EPOCHS = {0.01: 80, 0.03: 40}  # for each learning rate; the first is its default


def record(name, rows):
    page = IMAGES.parent / "peers.md"
    table = f"<!-- {name} -->\n{markdown(rows)}\n<!-- end -->"
    print(table, flush=True)
    text = page.read_text(encoding="utf-8")
    text = re.sub(rf"<!-- {name} -->.*?<!-- end -->", lambda _: table, text, flags=re.S)
    page.write_text(text, encoding="utf-8")


def accuracy():
    rows = []
    for name in (*REFERENCE, *OTHERS, "adressa", "lastfm-multimodal", "simulated series"):
        graph = load(name)
        model, seconds = timed(kc.LightGCN(device="cpu").fit, graph)
        ours, test = model.evaluate()["ndcg"], Holdout.test(graph)
        row = {"data": name, "kgcausal": f"{ours:.3f} ({seconds:.1f} s)"}
        found, each = {}, {"ours": gains(graph, model.score_users, test)}
        for title, peer in (("EASE", ease), ("ALS", als)):
            _, score, seconds = peer(graph)
            found[title], each[title] = ndcg(graph, score, test), gains(graph, score, test)
            row[title] = f"{found[title]:.3f} ({seconds:.1f} s)"
        theirs = each[max(found, key=found.get)]
        leads, best = each["ours"] - theirs, theirs.mean()
        error = 1.96 * leads.std() / len(leads) ** 0.5
        rows.append(
            row | {"against the better": f"{leads.mean() / best:+.1%} ± {error / best:.1%}"}
        )
        print(rows[-1], file=sys.stderr, flush=True)
    record("accuracy", rows)


def lenskit_epochs(graph, rate):
    """Valid NDCG, test NDCG and the seconds so far, after each epoch."""
    holdouts = Holdout.valid(graph), Holdout.test(graph)
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/train.npy", [graph.train.sources, graph.train.targets])
        script, epochs = Path(__file__).with_name("lenskit_run.py"), LENSKIT_EPOCHS[rate]
        line = [os.environ["LENSKIT_PYTHON"], script, folder, str(rate), str(epochs)]
        subprocess.run(line, check=True, stdout=subprocess.DEVNULL)
        for epoch in range(epochs):
            saved = np.load(f"{folder}/{epoch}.npz")
            users, items = (np.zeros((len(ids), 64)) for ids in (graph.users, graph.items))
            users[saved["user_ids"]], items[saved["item_ids"]] = saved["users"], saved["items"]
            scores = torch.from_numpy(users @ items.T)
            yield *(ndcg(graph, scores.__getitem__, rows) for rows in holdouts), saved["seconds"]


def speed():
    name = REFERENCE[0]
    kc.LightGCN(device="cpu", max_steps=1).fit(load(name))  # torch's own start-up
    runs = [timed(kc.LightGCN(device="cpu", seed=seed).fit, load(name)) for seed in range(3)]
    ours = np.mean([seconds for _, seconds in runs])
    quality = np.mean([model.evaluate()["ndcg"] for model, _ in runs])
    results = {"kgcausal, the whole fit": (quality, ours)}
    for rate in LENSKIT_EPOCHS:
        epochs = list(lenskit_epochs(load(name), rate))
        best = max(range(len(epochs)), key=lambda epoch: epochs[epoch][0])
        results[f"LensKit at rate {rate}, to its best epoch, {best + 1}"] = epochs[best][1:]
    rows = [
        {"model": title, "NDCG@10": f"{quality:.3f}", "seconds": f"{seconds:.1f}"}
        | {"times ours": f"{seconds / ours:.1f}"}
        for title, (quality, seconds) in results.items()
    ]
    record("speed", rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("speed", "accuracy"):
        globals()[part]()
