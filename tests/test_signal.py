"""Attributes on the wrong items are found out, file by file, and their explanations marked."""

import json

import numpy as np
import pytest

import kgcausal as kc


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
    for kind, mark in (("attribute", False), ("history", None)):
        why = next(why for why in explainer.explain_all("7", kind=kind) if why.found)
        assert why.to_dict()["attribute_signal"] is mark
        assert ("bad.csv carry no signal" in why.text) == (mark is False)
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
