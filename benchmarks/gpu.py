"""All that is measured on a GPU, and then the tests that compare CUDA with the CPU."""

import subprocess
import sys
from pathlib import Path

import published
from common import load, show, some_users, timed, whole_log

import kgcausal as kc


def fits():
    gowalla, rows = published.load("gowalla"), []
    jobs = {
        "movielens-1m": (load("movielens-1m"), {}, 10, "ndcg"),
        "movielens-1m, the next row": (whole_log("movielens-1m").split_last(), {}, 10, "ndcg"),
        "Gowalla": (gowalla, {}, 20, "recall"),
        "Gowalla, `plain=True`": (gowalla, {"plain": True}, 20, "recall"),
    }
    for name, (graph, settings, k, metric) in jobs.items():
        model, seconds = timed(kc.LightGCN(device="cuda", **settings).fit, graph)
        quality = f"{metric}@{k} {model.evaluate(k)[metric]:.4f}"
        rows.append({"fit": name, "seconds": f"{seconds:.0f}", "quality": quality})
    show("Fits", rows)


def explanations():
    model = kc.LightGCN(device="cuda").fit(load("movielens-1m"))
    explainer, users = kc.Explainer(model), some_users(model, 1000)[0]
    explainer.table()
    table, seconds = timed(explainer.table)
    print(f"`table`: {len(table) / seconds:,.0f} a second", flush=True)
    for size in (32, 500):
        whys, seconds = timed(list, explainer.explain_all(users, jobs=1, batch_size=size))
        print(f"`auto`, {size} users at a time: {seconds / len(whys) * 1e3:.2f} ms", flush=True)


def tests():
    line = [sys.executable, "-m", "pytest", "-k", "cuda"]
    sys.exit(subprocess.run(line, cwd=Path(__file__).parents[1]).returncode)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("explanations", "fits", "tests"):
        globals()[part]()
