"""Other kinds of question, on the small graph in graphs/games."""

from pathlib import Path

import kgcausal as kc

graph = kc.load(Path(__file__).parents[1] / "graphs" / "games")
model = kc.LightGCN().fit(graph)
explainer = kc.Explainer(model)
ranked = list(model.recommend("u1", k=20).item)

for kind in ("attribute", "history", "swap"):
    print(explainer.explain("u1", ranked[1], k=3, kind=kind))

print("\nOnly the publisher's country may change:")
answers = explainer.explain_all(k=3, kind="attribute", hops=2, allow=["country"])
print(next(why for why in answers if why.found))

print("\nWhy is this one not recommended?")
why_not = explainer.why_not("u1", ranked[6], k=3, alternatives=2)
for answer in (why_not, *why_not.alternatives):
    print(answer)
