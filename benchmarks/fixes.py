"""Each fix as a curve of fairness against accuracy. Strengths are chosen on the valid rows."""

import sys

import matplotlib.pyplot as plt
from common import IMAGES, REFERENCE, fitted, load, show, timed
from outside_models import als, tuned

import kgcausal as kc
from kgcausal.fairness.probes import leakage
from kgcausal.fairness.user_groups import UserGroups

SMALL, LARGE = REFERENCE[:2]
PANELS = [
    (SMALL, "popularity", ("exposure", "fairco", "remove-causes")),
    (LARGE, "popularity", ("exposure", "fairco", "remove-causes")),
    (LARGE, "gender", ("erase", "adversarial")),
    (LARGE, "gender", ("tailor", "reweight", "remove-causes")),
]


def tail_share(lists, graph):
    return kc.audit(lists, graph=graph).to_dict()["items"]["popularity"]["groups"]["tail"]["share"]


def probes(model):
    aucs = leakage(model.user_vectors(), UserGroups.by(model.graph, "gender"), seed=0)
    return f"{aucs.linear:.2f} / {aucs.nonlinear:.2f}"


def summary(name, model, fix, seconds):
    curve = fix.curve.set_index("strength")
    start, end = curve.loc[0], curve.loc[fix.strength]
    change = f"{fix.measure} {start.test_unfairness:.3f} to {end.test_unfairness:.3f}"
    if fix.group == "popularity":
        before, after = (tail_share(lists, model.graph) for lists in (model.recommend(), fix.lists))
        change = f"tail's share {before:.1%} to {after:.1%} ({after / before:.1f} times)"
    elif "probe" in fix.measure:
        change += f"; the audit's probes {probes(model)} to {probes(fix.model)}"
    else:
        tried = curve.iloc[1:].test_worst_ndcg.max() if len(curve) > 1 else start.test_worst_ndcg
        change += f"; worst group {start.test_worst_ndcg:.3f} to {end.test_worst_ndcg:.3f}"
        change += f" ({tried:.3f} at best)" * (not fix.strength)
    return {
        "data": name,
        "group": fix.group,
        "method": fix.method,
        "strength": f"{fix.strength:g}",
        "on the test rows": change,
        "NDCG lost": f"{1 - end.test_ndcg / start.test_ndcg:.1%}",
        "seconds": f"{seconds:.0f}",
    }


def main():
    rows = []
    figure, axes = plt.subplots(2, 2, figsize=(9, 6), layout="constrained")
    for axis, (name, group, methods) in zip(axes.flat, PANELS, strict=True):
        for method in methods:
            fix, seconds = timed(kc.fix, fitted(name), method, group)
            rows.append(summary(name, fitted(name), fix, seconds))
            curve = fix.curve
            label = f"{method} ({fix.measure})"
            (line,) = axis.plot(curve.test_unfairness, curve.test_ndcg, ".-", label=label)
            chosen = curve[curve.strength == fix.strength]
            axis.plot(
                chosen.test_unfairness,
                chosen.test_ndcg,
                "o",
                color=line.get_color(),
                markersize=9,
                fillstyle="none",
            )
        axis.set(
            title=f"{name}, {group}", xlabel="unfairness; lower is fairer", ylabel="test NDCG@10"
        )
        axis.legend(fontsize="small")
        axis.locator_params(axis="x", nbins=5)
    figure.savefig(IMAGES / "fixes.png", dpi=100)
    show("Fixes with default settings", rows)


def others():
    """implicit's ALS, tuned on the valid rows, and a world with a minority."""
    choices, rows = [(ridge, alpha) for alpha in (1, 4) for ridge in (3, 10, 30)], []
    small, large = load(SMALL), load(LARGE)
    jobs = [
        (f"{SMALL}, ALS", tuned(als, small, choices)(small, 0), "exposure", "popularity"),
        (f"{LARGE}, ALS", tuned(als, large, choices)(large, 0), "tailor", "gender"),
    ]
    for seed in (100, 101, 102):
        graph = kc.datasets.simulate_films(2000, seed=seed, planted="minority").graph
        jobs.append((f"a minority, seed {seed}", kc.LightGCN().fit(graph), "tailor", "gender"))
    for name, model, method, group in jobs:
        rows.append(summary(name, model, *timed(kc.fix, model, method, group)))
    show("Other models", rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("main", "others"):
        globals()[part]()
