"""A seller's question and a user's, against plain forward passes."""

import json
from collections import Counter
from functools import partial

import pandas as pd
import pytest
from helpers import Opaque, neighbours_of, random_model, timed_model, top

import kgcausal as kc
from kgcausal.whatif import audience

FORMS = {
    "default": lambda: random_model(1),
    "repeats": lambda: random_model(1).with_repeats(),
    "filtered": lambda: random_model(2).with_filter(
        exclude=pd.DataFrame({"user": "u1", "item": ["i2", "i3"]})
    ),
    "order": lambda: timed_model("all", 1),
    "deep": lambda: random_model(2, layers=2),
    "opaque": lambda: Opaque.around(random_model(3)),
    "function": lambda: kc.from_function(neighbours_of(graph := random_model(4).graph), graph),
    "folded in": lambda: kc.debias.WMF(dim=4, ridge=1, device="cpu").fit(random_model(5).graph),
}


def assert_counted(model, item, k):
    found = kc.reach(model, item, k)
    assert found.audience == model.shown_to(item, k)
    assert {*found.audience, *found.near_audience} == set(model.shown_to(item, 2 * k))
    for change in found.losses + found.gains:
        assert change.users == len(model.what_if(change.edits).shown_to(item, k))
    assert all(change.users < found.users for change in found.losses)
    assert all(change.users > found.users for change in found.gains)
    assert json.dumps(found.to_dict(), allow_nan=False) and str(found)
    return found


@pytest.mark.parametrize("form", FORMS)
def test_counts_equal_what_ifs(form):
    model = FORMS[form]()
    found = [assert_counted(model, f"i{item}", 3) for item in range(0, 16, 2)]
    assert "co-purchase" in {change.kind for one in found for change in one.losses}


def test_users_that_the_popular_items_rule_out_are_out(model, monkeypatch):
    monkeypatch.setattr(audience, "_RIVALS", 1)
    fixed = kc.fix(model, "exposure", strength=0.3).model.with_filter(exclude={"genre": "Drama"})
    assert sum(assert_counted(fixed, item, 5).users for item in top(fixed, "7", 40)[::10]) > 10


def test_additions_are_plausible_and_hamlet_is_neither_comedy_nor_science_fiction(public_data):
    model = kc.LightGCN(steps=60, device="cpu").fit(kc.load(public_data / "movielens-100k"))
    hamlet = model.graph.items[model.graph.titles.index("Hamlet (1996)")]
    users = [user for user in "123456789" if hamlet in top(model, user, 2000)[10:]]
    ask = partial(kc.Explainer(model).why_not, item=hamlet, kind="attribute")
    added, any_added = (
        {edit.value for user in users for edit in ask(user, plausible=one).edits}
        for one in (True, False)
    )
    similar = model.similar_items(hamlet, 20)["similar"]
    theirs = Counter(value for other in similar for _, value in model.graph.attributes_of(other))
    added |= {gain.edits[0]["value"] for gain in kc.reach(model, hamlet, 50).gains}
    assert added and not added & {"Comedy", "Sci-Fi"}
    assert min(theirs[value] for value in added) >= 6 > min(theirs[value] for value in any_added)
    items = model.recommend()["item"].value_counts().index[30:36]
    gains = [(item, gain) for item in items for gain in kc.reach(model, item).gains[:1]]
    assert len(gains) >= 2
    for item, gain in gains:
        (edit,) = gain.edits
        pair = edit["relation"], edit.get("new_value", edit["value"])
        similar = model.similar_items(item, 20)["similar"]
        assert sum(pair in model.graph.attributes_of(other) for other in similar) >= 6
        assert gain.users == len(model.what_if(edit).shown_to(item)) > len(model.shown_to(item))


@pytest.mark.parametrize("form", FORMS)
def test_a_mute_takes_the_item_and_its_like_from_one_list_alone(form):
    model = FORMS[form]()
    before = model.recommend(k=3)
    for user, item in before[["user", "item"]].to_numpy()[::4]:
        muted = kc.mute(model, user, item, 3)
        after = model.what_if(muted.edits).recommend(k=3, exclude=muted.exclude)
        assert after.equals(muted.model.recommend(k=3))
        others = [lists[lists["user"] != user].reset_index(drop=True) for lists in (before, after)]
        pd.testing.assert_frame_equal(*others)
        assert after[after["user"] == user]["item"].tolist() == muted.items
        assert not {item, *muted.similar} & set(muted.items)
        assert set(top(model, user, 3)) - set(muted.items) == {
            item,
            *muted.similar_gone,
            *muted.others_gone,
        }


def test_each_kind_of_mute_and_the_smallest_of_them(model, world):
    kinds, named = set(), []
    for user in map(str, range(1, 13)):
        item, sizes = top(model, user, 10)[7], {}
        for kind in ("history", "taste", "attribute"):
            try:
                muted = kc.mute(model, user, item, kind=kind)
            except kc.KgcausalError as error:
                assert "use the kind auto or items" in str(error)
                continue
            sizes[kind] = (len(muted.edits) or 1) + len(muted.others_gone)
            named += [tuple(muted.attribute.values())] if muted.attribute else []
        kinds |= sizes.keys()
        chosen = kc.mute(model, user, item)
        assert sizes[chosen.kind] == min(sizes.values()) if sizes else chosen.kind == "items"
    assert kinds == {"history", "taste", "attribute"}
    assert set(named) <= world.causes
    with pytest.raises(kc.KgcausalError, match="not in the top 3"):
        kc.mute(model, user, item, 3)
