"""Filters, similar items and exported vectors."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import Opaque, assert_holds, neighbours_of, random_model, timed_model, top

import kgcausal as kc
from kgcausal.models.backbone import shortlist
from kgcausal.models.rules import BONUSES

WESTERN = ("genre", "Western")


def holders(graph, pair):
    return {item for item in graph.items if pair in graph.attributes_of(item)}


def sifted(lists, keep, k):
    """The plain way: rank everything, drop rows, and cut."""
    kept = lists[keep].groupby("user").head(k).reset_index(drop=True)
    return kept.assign(rank=kept.groupby("user").cumcount() + 1)


def test_every_form_names_the_same_items(model):
    westerns, everything = holders(model.graph, WESTERN), model.recommend(["7", "8"], 300)
    forms = [
        *(westerns, [*map(int, westerns)], pd.Series([*westerns]), [*westerns, "new in stock"]),
        *(WESTERN, [WESTERN], "genre=Western", {"genre": "Western"}, {"genre": ["Western"]}),
        [{"relation": "genre", "value": "Western"}],
        pd.DataFrame({"Item ID": [*westerns]}),
        pd.DataFrame({"relation": ["genre"], "value": "Western"}),
        pd.DataFrame([(u, item) for u in (7, 8) for item in westerns], columns=["user", "item"]),
    ]
    is_western = everything["item"].isin(westerns)
    for form in forms:
        for name, keep in (("only", is_western), ("exclude", ~is_western)):
            found = model.recommend(["7", "8"], 5, **{name: form})
            pd.testing.assert_frame_equal(found, sifted(everything, keep, 5))


def test_a_table_is_for_its_users_alone(model):
    first = top(model, "7", 2)
    pairs = pd.DataFrame({"user": "7", "item": first})
    assert model.recommend(only=pairs)[["user", "item"]].equals(pairs)
    assert not len(model.recommend_for(["1"], only=pairs))
    without = model.with_filter(exclude=pairs)
    assert top(without, "7", 3) == top(model, "7", 5)[2:]
    assert without.recommend("8").equals(model.recommend("8"))
    assert without.recommend_for(["1"]).equals(model.recommend_for(["1"]))


def test_filters_stack_and_a_list_may_run_short(model):
    both = holders(model.graph, WESTERN) & holders(model.graph, ("setting", "Space"))
    narrow = model.with_filter(only=WESTERN).with_filter(only={"setting": "Space"})
    assert set(narrow.recommend_for([], 50)["item"]) == both
    assert not len(model.recommend(only=[]))
    assert model.recommend("7", exclude=[]).equals(narrow.without_filter().recommend("7"))
    had = model.graph.history("7")[:2]
    assert set(model.recommend("7", only=had, repeats=True)["item"]) == set(had)
    assert not len(model.recommend("7", only=had))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["0001", "0002"], "unknown item '0001'"),
        ({"genre": "Comdy"}, "unknown genre 'Comdy'"),
        ({"gnere": "Comedy"}, "unknown relation 'gnere'"),
        (["1", "gnere=Comedy"], "unknown relation 'gnere'"),
        (pd.DataFrame({"sku": ["1"]}), "no 'item' column"),
        (pd.DataFrame({"user": ["nobody"], "item": "1"}), "unknown user 'nobody'"),
        (pd.DataFrame({"user": ["7"], "relation": "genre", "value": "Western"}), "a user's items"),
        (np.ones(300, dtype=bool), "takes item ids"),
    ],
)
def test_a_slip_is_named(model, given, message):
    with pytest.raises(kc.KgcausalError, match=message):
        model.recommend(exclude=given)


def test_a_filter_lasts_through_saving_and_covers_the_items_of_an_update(model, tmp_path):
    filtered = model.with_filter(exclude=[WESTERN, "1", "soon"])
    filtered.save(tmp_path / "filtered.kgc")
    loaded = kc.load_model(tmp_path / "filtered.kgc", "cpu")
    assert loaded.recommend().equals(filtered.recommend())
    new = pd.DataFrame(
        {"item": ["0", "soon", "x"], "relation": "genre", "value": ["Western", "Drama", "Drama"]}
    )
    listed = set(loaded.update(attributes=new).recommend_for([], 1000)["item"])
    assert listed == {*model.graph.items, "x"} - holders(model.graph, WESTERN) - {"1"}


def test_evaluation_and_audits_are_of_the_filtered_lists(model):
    westerns, graph = holders(model.graph, WESTERN), model.graph
    tables = graph.tables()
    rest = tables | {"test": tables["test"][~tables["test"]["item"].isin(westerns)]}
    lists = model.recommend(exclude=WESTERN)
    expected = kc.audit(lists, (), "genre", graph=kc.KnowledgeGraph.from_tables(**rest))
    for subject, more in ((model, {}), (model.recommend(k=100), {"graph": graph})):
        report = kc.audit(subject, (), "genre", exclude=WESTERN, causes=False, **more)
        assert (report.ndcg, report.gini) == pytest.approx((expected.ndcg, expected.gini))
        assert report.items["genre"].groups["Western"].share == 0
        assert 'without genre "Western"' in " ".join(str(report).split())
    figures = model.with_filter(exclude=WESTERN).evaluate()
    assert figures["ndcg"] == pytest.approx(expected.ndcg)
    assert figures["popular_ndcg"] != model.evaluate()["popular_ndcg"]


FORMS = {
    "default": lambda: random_model(1),
    "deep": lambda: random_model(2, layers=2),
    "order": lambda: timed_model("order", 1),
    "opaque": lambda: Opaque.around(random_model(3)),
    "function": lambda: kc.from_function(neighbours_of(graph := random_model(4).graph), graph),
    "folded in": lambda: kc.debias.WMF(dim=4, ridge=1, device="cpu").fit(random_model(5).graph),
}


@pytest.mark.parametrize("form", FORMS)
def test_explanations_hold_under_filters_and_bonuses(form):
    model, rng = FORMS[form](), np.random.default_rng(0)
    items = np.array(model.graph.items)
    bonuses = torch.from_numpy(rng.normal(0, 0.3, len(items)))
    pairs = pd.DataFrame(
        {"user": rng.choice(list(model.graph.users), 12), "item": rng.choice(items, 12)}
    )
    model = model.with_bonuses({BONUSES: bonuses})
    options = {"only": rng.permutation(items)[:11], "exclude": pairs}
    filtered, explainer, found = model.with_filter(**options), kc.Explainer(model), 0
    for kind in ("history", "attribute"):
        whys = list(explainer.explain_all(k=2, kind=kind, max_edits=2, commonplace=True, **options))
        assert [why.item for why in whys] == filtered.recommend(k=2)["item"].tolist()
        for why in whys:
            assert why.filter in why.text
            if why.found:
                found += 1
                assert_holds(filtered, why)
    assert found >= 3
    if (why := kc.Explainer(model, **options).why_not("u1", top(filtered, "u1", 3)[2], 2)).found:
        assert_holds(filtered, why)


def test_a_barred_item_is_said_to_be_so_and_a_lone_one_has_no_rival(model):
    first = top(model, "7", 1)[0]
    with pytest.raises(kc.KgcausalError, match="the filter leaves it out"):
        kc.Explainer(model).why_not("7", first, exclude=first)
    why = kc.Explainer(model, only=first).explain("7", first)
    assert why.reason == "no other item is left to take its place"


def test_the_shortlist_keeps_to_the_rules(model, monkeypatch):
    ruled = model.with_bonuses({BONUSES: torch.linspace(-3, 3, 300)}).with_filter(exclude=WESTERN)
    expected = ruled.recommend()
    monkeypatch.setattr(shortlist, "_WIDE", 1)
    pd.testing.assert_frame_equal(ruled.recommend(), expected)


@pytest.mark.parametrize("outside", [False, True])
def test_similar_items_share_what_drives_choices(model, world, outside):
    graph = model.graph
    model = kc.from_function(neighbours_of(graph), graph) if outside else model
    table = model.similar_items(k=3)
    assert len(table) == 900 and not (table["item"] == table["similar"]).any()
    causes = {item: set(graph.attributes_of(item)) & world.causes for item in graph.items}
    shared = [
        len(causes[one] & causes[other]) for one, other in table[["item", "similar"]].to_numpy()
    ]
    assert np.mean(shared) > 1.2  # two films at random share 0.2
    assert set(model.similar_items("1", only=WESTERN)["similar"]) <= holders(graph, WESTERN)


def test_exported_vectors_keep_what_they_say(world, tmp_path):
    model = kc.LightGCN(link_weight=4, steps=20, device="cpu").fit(world.graph)
    model = kc.fix(model, "exposure", strength=0.2).model
    kc.vectors(model, link_dim=16).save(tmp_path)
    users, items = (pd.read_parquet(tmp_path / f"{side}s.parquet") for side in ("user", "item"))
    scores = np.stack(users["vector"]) @ np.stack(items["vector"]).T
    index = kc.from_arrays(model.graph, scores, user_ids=users["user"], item_ids=items["item"])
    both = index.recommend().merge(model.recommend(), on=["user", "item"])
    figures = json.loads((tmp_path / "vectors.json").read_text())
    assert figures["kept"] == pytest.approx(len(both) / 5000, abs=1e-3)
    assert figures["ndcg"] == pytest.approx(index.evaluate()["ndcg"], abs=1e-3)
    kept = [kc.vectors(model, link_dim=dim).kept for dim in (0, 300)]
    assert kept[0] + 0.03 < figures["kept"] < 0.995 < kept[1]


def test_vectors_replace_no_table_of_data_and_need_a_model_that_has_some(model, tmp_path):
    (tmp_path / "users.parquet").write_text("mine")
    with pytest.raises(kc.KgcausalError, match="no export of vectors"):
        kc.vectors(model).save(tmp_path)
    with pytest.raises(kc.KgcausalError, match="no vectors"):
        kc.vectors(kc.from_lists(model.recommend(), model.graph))
