"""The calls that the first release's docs show, in the forms that they show."""

import pandas as pd
import pytest

import kgcausal as kc


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_data(world):
    interactions, attributes, users = map(world.tables.get, ("interactions", "attributes", "users"))
    interactions = interactions.assign(timestamp=range(len(interactions)))
    graph = kc.KnowledgeGraph.from_tables(interactions, attributes=attributes, users=users)
    assert len(graph.split_random(valid=0.1, test=0.1, seed=0).test)
    assert len(graph.split_by_time(valid=0.1, test=0.1, per_user=True).test)
    from kgcausal.graph import AttributeEdit, InteractionEdit, UserAttributeEdit

    assert all(issubclass(t, kc.Edit) for t in (AttributeEdit, InteractionEdit, UserAttributeEdit))


def test_models(model):
    lists = model.recommend(["7", "8"], k=10)
    assert model.predict(lists[["user", "item"]]) == pytest.approx(lists["score"])
    assert len(model.recommend_for(["50", "181"], k=10)) == 10 and model.evaluate(k=10)["ndcg"]
    edit, other = ({"op": "remove", "user": "7", "item": i} for i in model.graph.history("7")[:2])
    scores = kc.Evaluator(model).scores("7", [[edit], [edit, other]])
    assert model.what_if([edit]).recommend("7")["item"][0] == scores.iloc[0].idxmax()
    new_rows = pd.DataFrame({"user": ["7"], "item": ["new"]})
    items = pd.DataFrame({"item": ["new"], "title": ["New"]})
    assert model.update(new_rows, items=items, steps=0, keep=1).graph.title("new") == "New"


def test_explanations(model):
    from kgcausal.explain import quality

    explainer, items = kc.Explainer(model), model.recommend("7", k=11)["item"]
    why = explainer.explain("7", items[9], k=10, kind="auto")
    assert why.text and why.edits and why.to_dict()["status"] == "found"
    assert explainer.why_not("7", items[10]).found
    assert quality(model, explainer.explain_all(["7", "8"]))["necessity"] == 1
    assert len(explainer.table()) == 5000
    for name in ("why.jsonl", "why.ttl", "user7.html"):
        assert sum(explainer.export(name, "7").values()) == 10
    why.save("why.png")


def test_audits_and_fixes(model):
    report = kc.audit(model, user_groups=["gender"], item_groups=["popularity", "genre"], k=10)
    assert "Users by gender" in str(report) and report.breaches(max_gini=0.01)
    report.save("audit.html")
    of_lists = kc.audit(model.recommend(), ["gender"], graph=model.graph, seed=0, max_causes=2)
    assert of_lists.to_dict()["gini"] == report.to_dict()["gini"]
    fix = kc.fix(model, "exposure", "popularity", max_loss=0.01)
    fix.model.save("fairer.kgc")
    fix.save_report("curve.html")
    assert kc.load_model("fairer.kgc").fixes == fix.model.fixes and "chosen" in str(fix)


def test_evaluation(world):
    chances = kc.debias.Propensities(world.graph, "logistic", clip=20)
    assert (chances.of(world.graph.train) > 0).all() and chances.summary()
    diagram = kc.debias.Diagram("age -> dose -> health, age -> health", "dose", "health")
    assert diagram.is_back_door("age") and not diagram.d_separated("age", "health", given="dose")
    assert kc.debias.MACR.diagram.to_networkx() and kc.debias.MACR.diagram.mermaid()
