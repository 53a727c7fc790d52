"""The main job in a few lines: train, recommend, explain, check the explanation, audit."""

import kgcausal as kc

graph = kc.datasets.simulate_films().graph  # or kc.load("your/folder")
model = kc.LightGCN(seed=0).fit(graph)
print(model.evaluate())

item = model.recommend("7").item[0]
why = kc.Explainer(model).explain("7", item)
print(why.text)

after = model.what_if(why.edits).recommend("7")
print("Still in the list after those edits:", item in set(after.item))

print(kc.audit(model, user_groups=["viewer"], item_groups=["popularity"]))
