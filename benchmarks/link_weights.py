"""Accuracy against attribute explanations, as `link_weight` gives the links more say."""

from common import IMAGES, REFERENCE, load, show, some_users
from matplotlib.figure import Figure

import kgcausal as kc

WEIGHTS = (0, 0.5, 1, 2, 4, 16)

figure, rows = Figure((10, 3), layout="constrained"), []
for axes, name in zip(figure.subplots(1, len(REFERENCE)), REFERENCE, strict=True):
    model = kc.LightGCN().fit(load(name))
    users, chosen, points = some_users(model, 300)[0], model.tuned["link_weight"], {}
    for weight in WEIGHTS:
        links = model.weights["link_values"] * weight / chosen
        other = model.with_weights(model.weights | {"link_values": links})
        found = kc.Explainer(other).table(users)["status"].eq("found").mean()
        points[weight] = 100 * found, other.evaluate()["ndcg"]
        axes.annotate(f"{weight:g}", points[weight], xytext=(4, 4), textcoords="offset points")
    axes.plot(*zip(*points.values(), strict=True), ".-")
    axes.plot(*points[chosen], "o", markersize=10, fillstyle="none")
    axes.set(title=name, xlabel="% explained by attributes", ylabel="test NDCG@10")
    axes.margins(0.12)
    rows.append({"data": name} | {str(w): f"{n:.3f}, {f:.0f}%" for w, (f, n) in points.items()})
figure.savefig(IMAGES / "link-weights.png", dpi=100)
show("NDCG@10 and the share explained, by link_weight", rows)
