"""Each deconfounder in a world that has its confounder, with each of its parts left out in turn."""

import sys

import numpy as np
from common import SEEDS, show

import kgcausal as kc
from kgcausal import datasets

CONTEXT = datasets.CONTEXT
# The plain baseline comes first, and the whole method second.
STUDIES = {
    "denc": (
        datasets.simulate_circles,
        lambda study, model: model.evaluate()["rmse"],
        {
            "MF": (kc.MF, {}),
            "DENC": (kc.DENC, {}),
            "without weights and balancing": (kc.DENC, {"strength": 0}),
            "at full strength": (kc.DENC, {"strength": 1}),
            "full, without balancing": (kc.DENC, {"strength": 1, "balance": 0}),
            "full, without the confounder in the rating": (
                kc.DENC,
                {"strength": 1, "confounder": False},
            ),
            "and with the paper's propensity": (
                kc.DENC,
                {"strength": 1, "confounder": False, "item_exposure": False},
            ),
        },
    ),
    "cadsi": (
        datasets.simulate_contexts,
        lambda study, model: model.evaluate()["ndcg"],
        {
            "LightGCN": (kc.LightGCN, {}),
            "CaDSI": (kc.CaDSI, {"context": CONTEXT}),
            "without adjustment": (kc.CaDSI, {"context": CONTEXT, "adjustment": 0}),
            "without routing": (kc.CaDSI, {"context": CONTEXT, "routing": 0}),
            "one intent, as wide": (kc.CaDSI, {"context": CONTEXT, "intents": 1, "dim": 128}),
            "context not named": (kc.CaDSI, {}),
        },
    ),
    "hinpolicy": (
        datasets.simulate_slates,
        lambda study, model: study.value(model.predict),
        {
            "unweighted": (kc.HINpolicy, {"weighted": False}),
            "HINpolicy": (kc.HINpolicy, {}),
            "without clipping": (kc.HINpolicy, {"clip": 1e9}),
            "without meta-paths": (kc.HINpolicy, {"paths": 0}),
        },
    ),
}


def table(name, on, off, unconfounded):
    """`on` and `off` hold each form's mean figure, with the confounder and without it."""
    plain = next(iter(on))
    better = np.sign(unconfounded - on[plain])
    rows = [
        {"model": form, "confounded": f"{on[form]:.3f}"}
        | {"distance closed": f"{(on[form] - on[plain]) / (unconfounded - on[plain]) + 0:.0%}"}
        | {
            "confounder off": f"{off[form]:.3f}",
            "gain there": f"{better * (off[form] / off[plain] - 1) + 0:+.1%}",
        }
        for form in on
    ]
    show(f"{name}: trained on unconfounded data, {unconfounded:.3f}", rows)


def study(name):
    simulate, measure, forms = STUDIES[name]
    worlds = {seed: simulate(seed=seed) for seed in SEEDS}
    on, off = (
        {
            form: np.mean(
                [
                    measure(w, kind(seed=s, **settings).fit(getattr(w, log)))
                    for s, w in worlds.items()
                ]
            )
            for form, (kind, settings) in forms.items()
        }
        for log in ("confounded", "unconfounded")
    )
    table(name, on, off, next(iter(off.values())))


def drift():
    forms = {
        "old weights on all rows": {"steps": 0, "keep": 1},
        "CIGC": {},
        "without the synchroniser": {"keep": 1},
        "without the trial of its steps": {"share": 1},
        "without training": {"steps": 0},
        "without distillation": {"distillation": 0},
    }
    figures, unconfounded = {}, []
    for drifts in (True, False):
        results = []
        for seed in SEEDS:
            world = datasets.simulate_drift(seed=seed, drifts=drifts)
            model = kc.LightGCN(seed=seed).fit(world.before)
            updated = [model.update(world.new_rows, **options) for options in forms.values()]
            updated.append(kc.LightGCN(seed=seed).fit(updated[0].graph))
            results.append([one.evaluate()["ndcg"] for one in updated])
            if drifts:
                unconfounded.append(
                    kc.LightGCN(seed=seed).fit(world.unconfounded).evaluate()["ndcg"]
                )
        figures[drifts] = dict(
            zip([*forms, "full retraining"], np.mean(results, axis=0), strict=True)
        )
    table("cigc", figures[True], figures[False], np.mean(unconfounded))


if __name__ == "__main__":
    for name in sys.argv[1:] or [*STUDIES, "cigc"]:
        drift() if name == "cigc" else study(name)
