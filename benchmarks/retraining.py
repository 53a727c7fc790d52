"""How many flips survive training again without the removed rows.

Each trial applies one explanation's edits and trains from scratch with the same seed. The control
is the other cases, which those edits do not concern: it shows what retraining alone changes.
"""

import numpy as np
from common import REFERENCE, fitted, show, some_users

import kgcausal as kc

CASES = 30


def retrained(model, why):
    return kc.LightGCN().fit(model.graph.edit(why.edits))


def is_out(model, why):
    return why.item not in set(model.recommend(why.user)["item"])


def main():
    model, rng, rows = fitted(REFERENCE[0]), np.random.default_rng(0), []
    explainer = kc.Explainer(model)
    for kind in ("attribute", "history"):
        cases = []
        for user in some_users(model, 4 * CASES)[0]:
            why = explainer.explain(user, rng.choice(model.recommend(user)["item"]), kind=kind)
            cases += [why] if why.found and len(cases) < CASES else []
        survive, control = [], []
        for why in cases:
            again = retrained(model, why)
            survive.append(is_out(again, why))
            control += [is_out(again, other) for other in cases if other.item != why.item]
        rows.append(
            {
                "kind": kind,
                "flip survives": f"{sum(survive)} of {len(cases)}",
                "control leaves the list": f"{np.mean(control):.0%}",
            }
        )
    show(f"Retraining on {REFERENCE[0]}", rows)


if __name__ == "__main__":
    main()
