"""Attributes on the wrong items are found out, file by file, and their explanations marked."""

import json

import numpy as np
import pytest

import kgcausal as kc
from kgcausal.graph.placebo import attribute_signal
from kgcausal.report.graph_text import signal_text


@pytest.fixture(scope="module")
def folder(world, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shifted")
    true = world.tables["attributes"]
    ids = true["item"].unique()
    wrong = dict(zip(ids, np.random.default_rng(0).permutation(ids), strict=True))
    world.tables["interactions"].to_csv(folder / "plays.csv", index=False)
    world.tables["items"].to_csv(folder / "items.csv", index=False)
    true[true["relation"] == "genre"].to_csv(folder / "good.csv", index=False)
    rest = true[true["relation"] != "genre"]
    rest.assign(item=rest["item"].map(wrong)).to_csv(folder / "bad.csv", index=False)
    (folder / "graph.toml").write_text(
        'interactions = "plays.csv"\nitems = "items.csv"\nattributes = ["good.csv", "bad.csv"]'
    )
    return folder


def test_one_bad_file_among_good_ones_is_named(run, folder):
    facts = json.loads(run("inspect", folder, "--json").out)
    signal = facts["attribute_signal"]
    assert signal["informative"] is False and signal["z"] == signal["sources"]["bad.csv"]["z"] < 5
    assert signal["sources"]["good.csv"]["informative"]
    assert [read["file"] for read in facts["files"]] == [
        "plays.csv",
        "items.csv",
        "good.csv",
        "bad.csv",
    ]
    sample = facts["relations"]["genre"]["samples"][0]
    assert ("genre", sample["value"]) in kc.load(folder).attributes_of(sample["item"])
    assert "none in bad.csv" in run("inspect", folder).out


def test_train_says_so_and_explanations_are_marked(run, folder, model, tmp_path, monkeypatch):
    monkeypatch.setattr(kc.Explainer, "train_sampler", lambda self: self)
    assert (
        "none in bad.csv"
        in run("train", folder, "--out", tmp_path / "m", "--set", "max_steps=40").err
    )
    explainer = kc.Explainer(kc.load_model(tmp_path / "m"))
    marks = set()
    for kind in ("attribute", "history"):
        for why in filter(lambda why: why.found, explainer.explain_all(range(1, 9), kind=kind)):
            mark = all(one["relation"] == "genre" for one in why.attributes)
            marks.add(mark := mark if kind == "attribute" else None)
            assert why.to_dict()["attribute_signal"] is mark
            assert ("bad.csv carry no signal" in why.text) == (mark is False)
    assert marks == {True, False, None}
    sound = next(why for why in kc.Explainer(model).explain_all("7", kind="attribute") if why.found)
    assert sound.attribute_signal and "Caution" not in sound.text


def test_leaks_between_splits_are_counted(run, tmp_path):
    for name, pairs in {
        "train": "u,a,5\nv,b,9",
        "valid": "u,a,6\nu,b,6",
        "test": "u,b,7\nv,a,10",
    }.items():
        (tmp_path / f"{name}.csv").write_text(f"user,item,timestamp\n{pairs}")
    assert json.loads(run("inspect", tmp_path, "--json").out)["leaks"] == {
        "valid_in_train": 1,
        "test_in_train": 0,
        "test_in_valid": 1,
        "test_before_end_of_train": 1,
    }


def test_a_caution_names_only_the_files_that_the_explanation_used(folder):
    model = kc.LightGCN(device="cpu", steps=40).fit(kc.load(folder))
    answers = kc.Explainer(model).explain_all(map(str, range(1, 40)), kind="attribute")
    marks = set()
    for why in filter(lambda why: why.found, answers):
        is_sound = all(edit.relation == "genre" for edit in why.edits)
        assert why.attribute_signal is is_sound and ("bad.csv" in why.text) != is_sound
        marks.add(is_sound)
    assert marks == {True, False}


@pytest.mark.parametrize("opaque", [False, True])
@pytest.mark.parametrize("by", [0, 1, -2])
def test_a_table_that_is_off_by_a_row_is_flagged_where_neighbours_are_alike(world, by, opaque):
    """Ids, or else the table's rows, run through the genres, so a shift keeps those right."""
    tables = {name: world.tables[name] for name in ("interactions", "attributes")}
    held = tables["attributes"]
    order = held[held["relation"] == "genre"].sort_values("value")["item"].unique()
    names = np.random.default_rng(0).permutation(len(order)) if opaque else np.arange(len(order))
    places = {item: place for place, item in enumerate(order)}
    held = held.assign(item=held["item"].map(places)).sort_values("item")
    graph = kc.KnowledgeGraph.from_tables(
        tables["interactions"].assign(item=lambda t: names[t["item"].map(places)]),
        attributes=held.assign(item=names[(held["item"] + by) % len(order)]),
    )
    signal = attribute_signal(graph)
    assert signal["z"] > 5 and signal["informative"] == (by == 0)
    assert signal.get("shift", 0) == -by
    assert (f"a shift of {-by:+} fits better" in signal_text(signal)) == (by != 0)
