"""`drivers`, `reach`, `mute` and exported vectors."""

import sys
from collections import Counter

import numpy as np
from common import REFERENCE, fitted, show, timed, whole_log
from outside_models import als

import kgcausal as kc

SEEDS = range(100, 140)


def planted_drivers():
    counts = Counter()
    for seed in SEEDS:
        world = kc.datasets.simulate_films(seed=seed)
        causes = {relation for relation, _ in world.causes}
        models = {"default": kc.LightGCN().fit(world.graph), "ALS": als(world.graph, 0, 10, 1)}
        for name, model in models.items():
            signals = kc.drivers(model).signals
            relations = [one.name for one in signals if one.kind == "relation"]
            singles = {(one.relation, one.value) for one in signals if one.kind == "attribute"}
            counts[name, "relations"] += set(relations[: len(causes)]) == causes
            counts[name, "attributes"] += singles <= world.causes
    rows = [
        {
            "model": name,
            "all causal relations above all decoys": counts[name, "relations"],
            "no decoy among the ten attributes": counts[name, "attributes"],
        }
        for name in models
    ]
    show(f"Seeds out of {len(SEEDS)}", rows)


def real_data():
    rows, rng = [], np.random.default_rng(0)
    for name in REFERENCE:
        model = fitted(name)
        lists = model.recommend()
        listed = lists["item"].value_counts().index
        first = timed(kc.reach, model.with_graph(model.graph), listed[0])[1]
        reaches = [timed(kc.reach, model, item) for item in rng.choice(listed, 30, replace=False)]
        for found, _ in reaches[:3]:
            for change in found.losses[:2] + found.gains[:1]:
                assert len(model.what_if(change.edits).shown_to(found.item)) == change.users
        seconds = [one[1] for one in reaches]
        mutes = [
            kc.mute(model, *pair)
            for pair in lists[["user", "item"]].sample(100, random_state=0).to_numpy()
        ]
        kinds = Counter(muted.kind for muted in mutes)
        rows.append(
            {
                "data": name,
                "`drivers`, s": f"{timed(kc.drivers, model)[1]:.0f}",
                "`reach`, s: median, slowest": f"{np.median(seconds):.2f}, {max(seconds):.2f}",
                "first call, for the most listed item": f"{first:.2f}",
                "items with a gain": f"{np.mean([bool(found.gains) for found, _ in reaches]):.0%}",
                "mutes": ", ".join(f"{count} {kind}" for kind, count in kinds.most_common()),
                "other items lost": f"{np.mean([len(muted.others_gone) for muted in mutes]):.2f}",
            }
        )
    show("30 listed items and 100 slots, at random", rows)


def vectors():
    models, rows = {name: fitted(name) for name in REFERENCE}, []
    models["retail, with repeats"] = kc.LightGCN(repeats=True).fit(
        whole_log("retail").split_by_time(0, 0.05)
    )
    for name, model in models.items():
        bare, full = (kc.vectors(model, link_dim=dim) for dim in (0, 64))
        rows.append(
            {
                "data": name,
                "top 10 kept": f"{full.kept:.0%}",
                "with `link_dim=0`": f"{bare.kept:.0%}",
                "within their top 100": f"{full.kept_in_wider:.1%}",
                "NDCG": f"{full.ndcg:.3f}",
                "the model's": f"{full.model_ndcg:.3f}",
            }
        )
    show("Exported vectors", rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("planted_drivers", "real_data", "vectors"):
        globals()[part]()
