"""Whether default explanations name what truly drives choices, in worlds where that is known."""

import numpy as np
from common import show, some_users
from outside_models import trainers

import kgcausal as kc

SEEDS = (10, 11, 12)
USERS = 150


def worlds(name):
    for seed in SEEDS:
        if name == "films":
            yield kc.datasets.simulate_films(seed=seed)
        else:
            yield kc.datasets.simulate_tastes(name, seed=seed)


def figures(world, model):
    whys = list(kc.Explainer(model).explain_all(some_users(model, USERS)[0]))
    named = [(why.user, {tuple(one.values()) for one in why.attributes}) for why in whys]
    true = [one in world.causes for _, attributes in named for one in attributes]
    own = [bool(attributes & world.likes[user]) for user, attributes in named]
    naming = np.array([bool(attributes) for _, attributes in named])
    found = np.array([why.found for why in whys])
    has_one = [bool(set(world.graph.attributes_of(w.item)) & world.likes[w.user]) for w in whys]
    return (
        np.mean(has_one, where=found),
        naming.mean(),
        np.mean(true),
        np.mean(own, where=found),
        np.mean(own, where=naming),
    )


def main():
    rows = []
    columns = (
        "item has an own taste",
        "name attributes",
        "true causes",
        "own taste, of found",
        "own taste, of naming",
    )
    for name in ("films", "decoys", "universal", "overlapping"):
        results = {"default": [], "ALS": []}
        for world in worlds(name):
            results["default"].append(figures(world, kc.LightGCN().fit(world.graph)))
            results["ALS"].append(figures(world, trainers(world.graph)["ALS"](world.graph, 0)))
        for model, runs in results.items():
            means = (f"{share:.1%}" for share in np.mean(runs, axis=0))
            rows.append({"world": name, "model": model, **dict(zip(columns, means, strict=True))})
    show(f"`auto` for the top 10 of {USERS} users, over {len(SEEDS)} seeds", rows)


if __name__ == "__main__":
    main()
