from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from helpers import every_edit, random_tables

import kgcausal as kc
from kgcausal.base.errors import DataError, EditError
from kgcausal.graph.placebo import attribute_signal, idle_attributes

from_tables = kc.KnowledgeGraph.from_tables


def rows(*pairs, **columns):
    return pd.DataFrame(pairs, columns=["user", "item"]).assign(**columns)


@pytest.fixture(scope="module")
def graph():
    return from_tables(**random_tables(0))


def test_ids_are_the_users_own():
    graph = from_tables(rows((7, 50), ("7", "007"), (8.0, "50"), ("NA", 50.0)))
    assert list(graph.users) == ["7", "8", "NA"]
    assert list(graph.items) == ["007", "50"]
    assert graph.history(7) == ["007", "50"]


def test_the_catalogue_is_every_item_outside_test():
    graph = from_tables(
        rows(("u", "a")),
        valid=rows(("u", "b")),
        test=rows(("u", "only in test"), ("stranger", "a")),
        attributes=pd.DataFrame({"item": ["c"], "relation": "r", "value": "v"}),
        items=pd.DataFrame({"item": ["d"], "title": "D"}),
        friends=pd.DataFrame({"user": ["u"], "friend": "idle"}),
        features={"audio": pd.DataFrame({"item": ["e"], "x": 1.0})},
    )
    assert list(graph.items) == list("abcde")
    assert list(graph.users) == ["idle", "u"]
    assert (graph.title("d"), graph.title("a")) == ("D", "a")
    assert any("unknown user or item" in note and note.endswith(": 2") for note in graph.notes)


def test_repeats_merge_into_the_latest_before_the_threshold():
    table = rows(("u", "a"), ("u", "a"), ("u", "b"), ("u", "b"))
    graph = from_tables(table.assign(rating=[1, 5, 5, 1], timestamp=[9, 1, 9, 1]), min_rating=4)
    assert graph.history("u") == ["b"]
    assert [note.rpartition(": ")[2] for note in graph.notes] == ["2", "2"]  # repeats, low ratings


def test_the_callers_tables_are_not_changed():
    table = rows((1, 2), rating="4")
    before = table.copy()
    from_tables(table)
    pd.testing.assert_frame_equal(table, before)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"interactions": rows()}, "interactions table is empty"),
        ({"interactions": pd.DataFrame({"user": [1]})}, "no 'item' column"),
        ({"interactions": rows(("u", "a"), ("u", None))}, "row 1: item is empty"),
        ({"interactions": rows(("u", "a"), rating="good")}, "row 0: rating 'good' is not a number"),
        ({"interactions": rows(("u", "a")), "min_rating": 3}, "no 'rating' column"),
        ({"interactions": rows(("u", "a"), rating=1), "min_rating": 3}, "no row with a rating"),
        ({"interactions": rows(("u", "a"), user_id=1)}, "two columns for 'user'"),
        ({"interactions": [("u", "a")]}, "must be a DataFrame"),
        ({}, "give either"),
        (
            {"train": rows(("u", "a")), "users": pd.DataFrame({"user": ["u", "u"], "age": [1, 2]})},
            "row 1: user 'u' has an earlier row",
        ),
    ],
)
def test_bad_tables_name_their_fault(tables, message):
    with pytest.raises(DataError, match=message):
        from_tables(**tables)


def test_edits_read_from_and_write_to_their_forms(graph):
    for edits in every_edit(graph).values():
        assert kc.Edit.from_dict(edits[0]).to_dict() == edits[0]
    assert kc.Edit.from_dict({"op": "remove", "user": 7, "item": 50}).item == "50"


def test_an_edit_makes_a_copy(graph):
    before = graph.attributes_of("i0")
    edit = {"op": "replace", "item": "i0", "relation": "a", "value": "rare", "new_value": "a2"}
    assert ("a", "a2") not in before
    after = graph.edit([edit, edit]).attributes_of("i0")
    assert set(after) == set(before) - {("a", "rare")} | {("a", "a2")}
    assert graph.attributes_of("i0") == before


def test_an_edit_can_be_undone(graph):
    edit = {"user": "u0", "item": graph.history("u0")[0]}
    undone = graph.edit([{"op": "remove", **edit}, {"op": "add", **edit}])
    assert undone.history("u0") == graph.history("u0")


def test_a_global_edit_reaches_every_holder(graph):
    edited = graph.edit({"op": "remove", "relation": "b", "value": "b1"})
    for item in graph.items:
        assert edited.attributes_of(item) == [a for a in graph.attributes_of(item) if a[1] != "b1"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"op": "remove", "user": "u0", "item": "i15"}, "no such edge"),
        ({"op": "remove", "user": "nobody", "item": "i0"}, "unknown user 'nobody'"),
        ({"op": "add", "item": "i0", "relation": "a", "value": "rare"}, "already has"),
        ({"op": "add", "item": "i0", "relation": "a", "value": "b1"}, "unknown a 'b1'"),
        ({"op": "add", "item": "i0", "relation": "z", "value": "b1"}, "unknown relation 'z'"),
        ({"op": "remove", "item": "i5", "modality": "audio"}, "no audio features"),
        ({"op": "remove", "relation": "country", "value": "x0"}, "no item has"),
        ({"op": "replace", "item": "i0", "relation": "a", "value": "rare"}, "new_value"),
        ({"op": "add", "relation": "a", "value": "a0"}, "op must be remove"),
        ({"op": "remove", "item": "i0"}, "is no edit"),
        ({"op": "remove", "user": "u0", "item": ["i0"]}, "text or a number"),
        ("remove i0", "an edit is"),
    ],
)
def test_bad_edits_are_errors(graph, edit, message):
    with pytest.raises(EditError, match=message):
        graph.edit(edit)


def parts(graph):
    tables = [edges.table(graph.users, graph.items) for edges in (graph.train, graph.valid)]
    return [*tables, graph.test]


def test_a_random_split_is_a_partition_that_keeps_every_user(world):
    whole = from_tables(**world.tables)
    train, valid, test = parts(whole.split_random(0.1, 0.2, seed=1))
    pairs = [set(zip(part.user, part.item, strict=True)) for part in (train, valid, test)]
    assert sum(map(len, pairs)) == len(set.union(*pairs)) == len(whole.train)
    assert train.user.nunique() == len(whole.users)
    assert len(test) / len(whole.train) == pytest.approx(0.2, abs=0.01)
    with pytest.raises(DataError, match="already has valid"):
        world.graph.split_random()


@pytest.mark.parametrize("per_user", [False, True])
def test_a_split_by_time_holds_out_the_future(world, per_user):
    table = world.tables["interactions"]
    times = np.random.default_rng(0).permutation(len(table))
    split = parts(from_tables(table.assign(timestamp=times)).split_by_time(per_user=per_user))
    for earlier, later in pairwise(split):
        if per_user:
            last = earlier.groupby("user").timestamp.max()
            assert not (last >= later.groupby("user").timestamp.min().reindex(last.index)).any()
        else:
            assert earlier.timestamp.max() < later.timestamp.min()
    with pytest.raises(DataError, match="timestamp"):
        from_tables(table).split_by_time()


def test_the_placebo_test_tells_real_attributes_from_misplaced_ones(world, graph):
    assert attribute_signal(world.graph)["informative"] is True
    attributes = world.tables["attributes"]
    shifted = attributes.assign(item=attributes["item"] % 300 + 1)
    wrong = from_tables(world.tables["interactions"], attributes=shifted)
    assert attribute_signal(wrong)["informative"] is False
    assert not idle_attributes(wrong).any()
    assert attribute_signal(graph)["informative"] is None


@pytest.mark.parametrize("one_relation", [False, True])
def test_decoys_are_found_idle(world, one_relation):
    attributes = world.tables["attributes"]
    decoys = set(attributes.value) - {value for _, value in world.causes}
    attributes = attributes.assign(relation="tag") if one_relation else attributes
    graph = from_tables(world.tables["interactions"], attributes=attributes)
    idle = {graph.attributes[a][1] for a in np.flatnonzero(idle_attributes(graph))}
    assert idle <= decoys
    assert len(idle) >= 0.85 * len(decoys)
