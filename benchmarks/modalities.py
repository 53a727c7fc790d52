"""MMGCN on real features. With --plots, on movielens-100k, which needs the extra `text`."""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from common import DATA, SEEDS, show, timed
from sklearn.metrics import ndcg_score

import kgcausal as kc
from kgcausal.graph.leaks import known_pairs

COLD = 300


def content_scores(graph, items):
    """The mean cosine to the history, in centred features; valid rows choose the modalities."""
    blocks = [
        np.nan_to_num(values - np.nanmean(values, axis=0)) for values in graph.features.values()
    ]
    blocks = [
        block / np.linalg.norm(block, axis=1, keepdims=True).clip(min=1e-9) for block in blocks
    ]
    valid, history = graph.valid.matrix.toarray(), graph.train.matrix

    def on_valid(features):
        scores = history @ features @ features.T - 1e6 * history.toarray()
        return ndcg_score(valid, scores, k=10, ignore_ties=True)

    features = max([*blocks, np.hstack(blocks)], key=on_valid)
    return history @ features @ features[items].T


def cold_start(graph, seed):
    """Some items lose all of their rows, and are then ranked among themselves."""
    rng = np.random.default_rng(seed)
    items = rng.choice(np.unique(graph.modalities.sources), COLD, replace=False)
    train, valid = (e.select(~np.isin(e.targets, items)) for e in (graph.train, graph.valid))
    warm = replace(graph, train=train, valid=valid, seen=train.pairs_with(valid))
    test = known_pairs(graph.test, graph.users, graph.items)
    truth = graph.seen.pairs_with(test).matrix[:, items].toarray()
    users = np.flatnonzero(truth.any(axis=1))
    scores = {
        "MMGCN": kc.MMGCN(seed=seed).fit(warm).score_users(users)[:, items].numpy(),
        "content similarity": content_scores(warm, items)[users],
        "random": rng.random((len(users), COLD)),
    }
    return {name: ndcg_score(truth[users], values, k=10) for name, values in scores.items()}


def figures(values):
    return ", ".join(f"{value:.3f}" for value in values)


def compare(name, graph):
    forms = {"MMGCN": (kc.MMGCN, {}), "LightGCN": (kc.LightGCN, {})}
    for modality in graph.modality_names if len(graph.modality_names) > 1 else ():
        forms[f"MMGCN, {modality} alone"] = (kc.MMGCN, {"modalities": [modality]})
    rows = []
    for form, (kind, settings) in forms.items():
        models, seconds = zip(
            *(timed(kind(seed=seed, **settings).fit, graph) for seed in SEEDS), strict=True
        )
        ndcgs = [model.evaluate()["ndcg"] for model in models]
        rows.append(
            {"model": form, "NDCG@10": figures(ndcgs), "fit, seconds": f"{np.median(seconds):.1f}"}
        )
    show(name, rows)
    cold = pd.DataFrame([cold_start(graph, seed) for seed in SEEDS])
    show(
        f"{name}, {COLD} new items",
        [{"model": form, "NDCG@10": figures(cold[form])} for form in cold],
    )


if "--plots" in sys.argv:
    plots, seconds = timed(kc.embed_text, pd.read_csv(DATA / "movielens-100k" / "plots.csv"))
    print(f"{len(plots):,} plots embedded in {seconds:.0f} s")
    tables = kc.load(DATA / "movielens-100k").tables()
    compare("movielens-100k", kc.KnowledgeGraph.from_tables(**tables, features={"plot": plots}))
else:
    compare("lastfm-multimodal", kc.load(DATA / "published" / "lastfm-multimodal"))
