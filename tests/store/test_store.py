import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import Opaque, random_model

import kgcausal as kc
from kgcausal.base.errors import ModelFileError
from kgcausal.store import archive, fingerprint


@pytest.fixture
def saved(tmp_path):
    random_model(0).save(tmp_path / "m.kgc")
    return tmp_path / "m.kgc"


def test_the_whole_graph_comes_back(saved):
    model, loaded = random_model(0), kc.load_model(saved)
    assert fingerprint(loaded) == fingerprint(model)
    np.testing.assert_array_equal(loaded.graph.features["audio"], model.graph.features["audio"])
    assert {name.rpartition(".")[2] for name in zipfile.ZipFile(saved).namelist()} == {
        *("json", "safetensors", "parquet")
    }


def test_other_columns_and_edits_come_back(tmp_path):
    rows = pd.DataFrame(
        {"user": list("uuv"), "item": list("abb"), "rating": [1, 2, 3], "via": "app"}
    )
    model = kc.LightGCN(max_steps=1).fit(kc.KnowledgeGraph.from_tables(rows))
    model.what_if({"op": "remove", "user": "u", "item": "a"}).save(tmp_path / "m.kgc")
    loaded = kc.load_model(tmp_path / "m.kgc")
    assert loaded.graph.train.data.to_numpy().tolist() == [[2, "app"], [3, "app"]]
    assert loaded.recommend("u").empty


def test_an_interrupted_save_leaves_the_old_file_whole(saved, monkeypatch):
    before = saved.read_bytes()

    def interrupted(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(archive, "save", interrupted)
    with pytest.raises(KeyboardInterrupt):
        random_model(1).save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_saving_keeps_a_private_file_private(saved):
    saved.chmod(0o600)
    random_model(1).save(saved)
    assert saved.stat().st_mode & 0o777 == 0o600


def test_damage_gives_a_clear_error_or_does_not_matter(saved):
    whole, expected, refused = saved.read_bytes(), fingerprint(random_model(0)), 0
    rng = np.random.default_rng(0)
    places = [*rng.integers(len(whole), size=60), *rng.integers(len(whole) - 900, len(whole), 60)]
    for place in places:
        for damaged in (
            whole[:place],
            whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :],
        ):
            saved.write_bytes(damaged)
            try:
                assert fingerprint(kc.load_model(saved)) == expected
            except ModelFileError as error:
                assert "damaged" in str(error)
                refused += 1
    assert refused > 170


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 99}, "version 99, which is newer"), ({"model": "next"}, "needs a newer")],
)
def test_a_newer_file_asks_for_an_upgrade(saved, change, message):
    manifest = json.loads(zipfile.ZipFile(saved).read("manifest.json")) | change
    with zipfile.ZipFile(saved, "w") as newer:
        newer.writestr("manifest.json", json.dumps(manifest))
    with pytest.raises(ModelFileError, match=message):
        kc.load_model(saved)


def test_what_cannot_be_saved_or_loaded_is_named(tmp_path):
    with pytest.raises(ModelFileError, match="does not exist"):
        kc.load_model(tmp_path / "nothing")
    with pytest.raises(kc.KgcausalError, match="it is a folder"):
        random_model(0).save(tmp_path)
    with pytest.raises(ModelFileError, match="a table's name"):
        random_model(0).save(tmp_path / "train.csv")
    with pytest.raises(ModelFileError, match="no registered name"):
        Opaque.around(random_model(0)).save(tmp_path / "m.kgc")


@pytest.mark.parametrize("version", range(1, archive.FORMAT_VERSION + 1))
def test_every_format_version_still_opens(version):
    folder = Path(__file__).parents[1] / "formats"
    model = kc.load_model(folder / f"{version}.kgc")
    expected = pd.read_csv(folder / f"{version}.csv", dtype={"user": str, "item": str})
    pd.testing.assert_frame_equal(model.recommend(["u1", "u2"], k=3), expected)
    assert model.fixes and model.parts and len(model.graph.test)
    assert any(why.found for why in kc.Explainer(model).explain_all("u1", 3, search="policy"))


def test_a_model_of_format_1_is_updated_and_refitted():
    model = kc.load_model(Path(__file__).parents[1] / "formats" / "1.kgc")
    new = model.graph.test[["user", "item"]].assign(rating=5)
    for later in (model.update(new), model.refit()):
        assert later.fixes == model.fixes and len(later.graph.train) > len(model.graph.train)
        assert later.weights["temperature"] == model.weights["temperature"]
        assert ("link_values" in later.weights) == ("link_values" in model.weights)
        assert len(later.recommend("u1", k=2)) == 2


def test_decrs_of_format_1_gets_its_centres_and_keeps_its_lists(tmp_path):
    folder = Path(__file__).parents[1] / "formats"
    expected = pd.read_csv(folder / "1-decrs.csv", dtype={"user": str, "item": str})
    kc.load_model(folder / "1-decrs.kgc").save(tmp_path / "again.kgc")
    for path in (folder / "1-decrs.kgc", tmp_path / "again.kgc"):
        model = kc.load_model(path)
        assert "centres" in model.weights
        pd.testing.assert_frame_equal(model.recommend(["1", "2"], k=3), expected)


@pytest.mark.parametrize("name", ["wmf", "expomf"])
def test_als_of_format_1_keeps_its_lists_and_now_reads_histories(tmp_path, name):
    folder = Path(__file__).parents[1] / "formats"
    expected = pd.read_csv(folder / f"1-{name}.csv", dtype={"user": str, "item": str})
    kc.load_model(folder / f"1-{name}.kgc").save(tmp_path / "again.kgc")
    model = kc.load_model(tmp_path / "again.kgc")
    pd.testing.assert_frame_equal(model.recommend(["u1", "u2"], k=3), expected)
    assert any(why.found for why in kc.Explainer(model).explain_all(k=3, kind="history"))
