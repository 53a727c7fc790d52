"""Data with a test that no policy has biased: Coat, Adressa and the Open Bandit sample."""

import sys

import numpy as np
import pandas as pd
import published
from common import SEEDS, show

import kgcausal as kc
from kgcausal import debias
from kgcausal.metrics.estimates import mean_of


def coat():
    graph, rows = published.load("coat"), []
    test = graph.test
    fresh = graph.train.matrix[graph.users.find(test["user"]), graph.items.find(test["item"])] == 0
    inputs = {
        "ids": {},
        "item attributes": {"attributes": True},
        "user attributes too": {
            "attributes": True,
            "user_attributes": list(graph.user_vocabulary.relations),
        },
    }
    for kind in (kc.MF, debias.IPSMF, debias.DRJL, debias.MRDR):
        rows.append({"model": kind.name})
        for name, settings in inputs.items():
            models = [kind(seed=seed, **settings).fit(graph) for seed in SEEDS]
            squares = np.array([(model.predict(test) - test["rating"]) ** 2 for model in models])
            rows[-1][name] = f"{squares.mean():.3f} ({squares[:, fresh].mean():.3f})"
        print(rows[-1], models[0].tuned, file=sys.stderr, flush=True)
    show(f"Coat: MSE, and in brackets without the {(~fresh).sum()} repeated pairs", rows)


def adressa():
    graph, rows = published.load("adressa"), []
    for backbone in ("mf", "lightgcn"):
        for kind, settings in (
            (debias.Backbone, {}),
            (debias.Backbone, {"validation": "uniform"}),
            *((kind, {}) for kind in (debias.MACR, debias.DICE, debias.RelMF)),
            (debias.PD, {"periods": 1}),
            # This temperature did best on a skewed tenth of the training rows.
            (debias.PD, {"periods": 1, "temperature": 0.25}),
            (debias.Backbone, {"temperature": 0.25}),
        ):
            models = [kind(seed=seed, backbone=backbone, **settings).fit(graph) for seed in SEEDS]
            recalls = ", ".join(f"{model.evaluate(20)['recall']:.3f}" for model in models)
            rows.append({"model": repr(kind(backbone=backbone, **settings)), "Recall@20": recalls})
            print(rows[-1], models[0].tuned, file=sys.stderr, flush=True)
    show("Adressa", rows)


def bandit():
    logs = {name: published.open_bandit(name).tables()["train"] for name in ("bts", "random")}
    uniform = pd.DataFrame({"item": range(80), "probability": 1 / 80})
    context = [f"user_feature_{n}" for n in range(4)]
    table = debias.policy_value(logs["bts"], uniform, context)
    table.loc["observed under the uniform policy"] = mean_of(logs["random"]["click"].to_numpy())
    rows = [
        {
            "estimator": name,
            "clicks per 1,000": f"{1000 * value:.1f}",
            "95% interval": f"{1000 * low:.1f} to {1000 * high:.1f}",
        }
        for name, (value, low, high) in table.iterrows()
    ]
    show(f"Open Bandit, with {table.attrs['effective_rows']:,.0f} effective rows", rows)


if __name__ == "__main__":
    for name in sys.argv[1:] or ("coat", "adressa", "bandit"):
        globals()[name]()
