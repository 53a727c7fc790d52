"""The commands of a weekly job."""

import io
import json

import pandas as pd
import pytest
from helpers import top

import kgcausal as kc


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table_of(printed):
    return pd.read_csv(io.StringIO(printed.out), dtype=str)


def test_filters_are_ids_attributes_or_files(run, model, model_file, tmp_path):
    first = top(model, "7", 6)
    (tmp_path / "stock.csv").write_text(f"Item ID,count\n{first[0]},0\nunknown,0\n")
    (tmp_path / "mutes.csv").write_text(f"user,item\n7,{first[1]}\n8,{first[2]}\n")
    (tmp_path / "none.csv").write_text("item\n")
    options = [f"--exclude={one}" for one in ("stock.csv", "mutes.csv", "none.csv", first[3])]
    options += ["--user", 7, "-k", 3]
    expected = [first[2], *first[4:]]
    assert table_of(run("recommend", model_file, *options))["item"].tolist() == expected
    whys = map(json.loads, run("explain", model_file, *options).out.splitlines())
    assert [why["item"] for why in whys] == expected
    similar = table_of(run("similar", model_file, "--item", 1, "--only", "genre=Western"))
    assert (
        similar["similar"].tolist()
        == model.similar_items(1, only="genre=Western")["similar"].tolist()
    )
    assert "gone.csv" in run("recommend", model_file, "--only", "gone.csv", status=2).err


def test_questions_are_the_librarys(run, model, model_file, tmp_path):
    item = top(model, "7", 10)[9]
    assert (
        json.loads(run("reach", model_file, "--item", item).out) == kc.reach(model, item).to_dict()
    )
    assert json.loads(run("drivers", model_file).out) == kc.drivers(model).to_dict()
    run("drivers", model_file, "--out", "drivers.html")
    assert "What counts most" in (tmp_path / "drivers.html").read_text()
    muted = json.loads(run("mute", model_file, "--user", 7, "--item", item).out)
    assert muted == kc.mute(model, 7, item).to_dict()
    assert "keep" in run("vectors", model_file, "--out", "index", "--format", "text").out
    assert len(pd.read_parquet(tmp_path / "index" / "items.parquet")) == 300


def test_a_baseline_sets_the_exit_status_and_reports_make_a_trend(run, model, model_file, tmp_path):
    audit = "audit", "--no-causes", "--user-group", "gender"
    run(*audit, model_file, "--out", "1.json", "--date", "2026-03-02")
    run(*audit, model_file, "--baseline", "1.json")
    assert "NDCG is" in run(*audit, model_file, "--min-ndcg", 0.9, status=1).err
    kc.fix(model, "exposure", "genre", strength=1).model.with_weights(
        model.weights | {"item_bias": 30 * model.weights["item_bias"]}
    ).save("worse.kgc")
    failed = run(*audit, "worse.kgc", "--baseline", "1.json", "--out", "2.json", status=1)
    assert 'NDCG by gender "F" went from' in failed.err
    run(*audit, model_file, "--baseline", "1.json", "--out", "1.json", status=2)
    assert "worse: " in run("trend", "2.json", "1.json", "--format", "text").out


def test_fix_takes_lists_and_keeps_no_filter_in_the_model(run, model, model_file, world, tmp_path):
    for name, table in model.graph.tables().items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    (folder := tmp_path / "out").mkdir()
    model.recommend(k=60).drop(columns="rank").to_csv(folder / "long.csv", index=False)
    fix = "fix", "--method", "exposure", "--strength", 0.2
    run(*fix, "--lists", folder / "long.csv", "--data", ".", "--out", folder / "fixed.csv")
    reports = [
        kc.audit(lists, graph=model.graph)
        for lists in (model.recommend(), pd.read_csv(folder / "fixed.csv"))
    ]
    assert (
        reports[1].items["popularity"].disparity < 0.85 * reports[0].items["popularity"].disparity
    )
    run(*fix, model_file, "--only", "genre=Drama", "--repeats", "--out", folder / "fixed.kgc")
    fixed = kc.load_model(folder / "fixed.kgc")
    assert fixed.fixes and not fixed.filter and not fixed.graph.repeats
