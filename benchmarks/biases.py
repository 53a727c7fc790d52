"""Each method beside its plain baseline, in a simulated world that has its bias."""

import sys

import numpy as np
from common import SEEDS, show

import kgcausal as kc
from kgcausal import datasets, debias

MEASURES = {
    "RMSE": lambda study, model: model.evaluate()["rmse"],
    "NDCG@10": lambda study, model: model.evaluate()["ndcg"],
    "true value": lambda study, model: study.value(model.predict),
}
MF, UNIFORM = {"backbone": "mf"}, {"validation": "uniform"}
# A world, its options, the measure, the baseline, and the methods.
STUDIES = [
    (
        "circles",
        {},
        "RMSE",
        kc.MF(),
        [
            debias.IPSMF(estimator="ips"),
            debias.IPSMF(),
            debias.DRJL(),
            debias.MRDR(),
            debias.DeconfoundedMF(),
        ],
    ),
    ("circles", {"random_rows": 3}, "RMSE", kc.MF(), [debias.CausE()]),
    ("films", {}, "NDCG@10", debias.WMF(confidence=0), [debias.WMF()]),
    ("fads", {}, "NDCG@10", debias.WMF(confidence=0), [debias.WMF()]),
    ("fads", {}, "true value", debias.WMF(confidence=0), [debias.ExpoMF(), debias.SERec()]),
    *(
        (
            "fads",
            options,
            "true value",
            debias.Backbone(**UNIFORM, **on),
            [kind(**on) for kind in kinds],
        )
        for options, kinds in (
            ({}, (debias.RelMF, debias.MACR, debias.DICE, debias.PD)),
            ({"lasting": False}, (debias.TIDE,)),
        )
        for on in ({}, MF)
    ),
    ("fads", {}, "NDCG@10", debias.Backbone(), [debias.PDA()]),
    ("bubbles", {}, "NDCG@10", debias.Backbone(), [debias.DecRS(group=datasets.CONTEXT)]),
    ("positions", {}, "true value", debias.PAL(positions=1), [debias.PAL()]),
    ("uplift", {}, "true value", debias.Backbone(), [debias.DLCE()]),
    ("clickbait", {}, "true value", kc.MMGCN(), [debias.CR(exposure="cover"), debias.HCR()]),
]


def figures(model, worlds, measure):
    settings = model.settings.model_dump()
    fits = {
        seed: type(model)(**settings | {"seed": seed}).fit(
            w.graph if isinstance(w, datasets.World) else w.confounded
        )
        for seed, w in worlds.items()
    }
    return np.array([MEASURES[measure](worlds[seed], fitted) for seed, fitted in fits.items()])


def main(wanted, seeds):
    rows = []
    for world, options, measure, baseline, methods in STUDIES:
        if methods := [model for model in methods if not wanted or {model.name, world} & wanted]:
            worlds = {
                seed: getattr(datasets, f"simulate_{world}")(seed=seed, **options) for seed in seeds
            }
            plain = figures(baseline, worlds, measure)
        for model in methods:
            found = figures(model, worlds, measure)
            wins = found < plain if measure == "RMSE" else found > plain
            rows.append(
                {
                    "world": world,
                    "measure": measure,
                    "method": repr(model),
                    "result": f"{found.mean():.3f}",
                }
                | {
                    "baseline": repr(baseline),
                    "its result": f"{plain.mean():.3f}",
                    "wins": f"{wins.sum()} of {len(wins)}",
                }
            )
            print(*rows[-1].values(), file=sys.stderr, flush=True)
    show("Simulated worlds", rows)


if __name__ == "__main__":
    # Defaults were set in the worlds of --other-seed.
    main(set(sys.argv[1:]) - {"--other-seed"}, (50,) if "--other-seed" in sys.argv else SEEDS)
