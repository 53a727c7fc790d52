"""Audits over time, calibration, and what a report says that it is about."""

import datetime
import json
import runpy
import shutil
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import HOSTILE

import kgcausal as kc
from kgcausal.metrics import significance

USERS, ITEMS = 1600, 60


def week(rng, women=1.0, users=USERS):
    """Everyone has the same list, and one test row, which is in it by chance."""
    ids = np.arange(users)
    hit = rng.random(users) < 0.7 * np.where(ids % 2, 1, women)
    test = pd.DataFrame({"user": ids, "item": np.where(hit, rng.integers(3, size=users), 20)})
    people = pd.DataFrame(
        {"user": ids, "gender": np.where(ids % 2, "M", f"F{HOSTILE}"), "third": ids % 3}
    )
    items = pd.DataFrame({"item": range(ITEMS)})
    train = pd.DataFrame({"user": ids, "item": 30 + ids % 30})
    graph = kc.KnowledgeGraph.from_tables(train, test=test, users=people, items=items)
    lists = pd.DataFrame(
        {"user": ids.repeat(3), "item": [0, 1, 2] * users, "rank": [1, 2, 3] * users}
    )
    return {"model": lists, "graph": graph, "k": 3, "user_groups": ["gender", "third"]}


@pytest.fixture
def few_draws(monkeypatch):
    """The permutation tests within one report play no part in a comparison."""
    monkeypatch.setattr(significance, "_MOST_DRAWS", 1)
    monkeypatch.setattr(significance, "_FEWEST_DRAWS", 1)


def test_the_gate_seldom_fails_a_quiet_week_and_catches_a_groups_fall(few_draws):
    rng = np.random.default_rng(0)
    last, failed = kc.audit(**week(rng)), Counter()
    for number in range(40):
        if number < 15:
            fall = kc.audit(**week(rng, women=0.8), baseline=last).breaches()
            failed["fall"] += any(line.startswith('NDCG by gender "F') for line in fall)
        last = kc.audit(**week(rng), baseline=last)
        failed["quiet"] += bool(last.breaches())
    assert failed["quiet"] <= 2 and failed["fall"] >= 14


def test_the_noise_is_the_standard_error_and_cancels_between_like_reports():
    given = week(np.random.default_rng(1))
    report = kc.audit(**given)
    errors = [
        np.linalg.norm(report.noise[f'NDCG by third "{label}"']) / (np.ptp(group.interval) / 3.92)
        for label, group in report.users["third"].groups.items()
    ]
    assert np.mean(errors) == pytest.approx(1, abs=0.2)
    again = kc.audit(**given, baseline=report.to_dict())
    other = kc.audit(**week(np.random.default_rng(2)), baseline=report)
    assert {change.verdict for change in again.baseline.changes} == {"unchanged"}
    assert again.baseline.changes[1].margin < 0.6 * other.baseline.changes[1].margin


def test_lists_that_concentrate_are_worse_and_the_reverse_is_better(model):
    fair = kc.fix(model, "exposure", strength=0.6).model
    reports = [kc.audit(one, causes=False) for one in (fair, model)]
    worse = kc.audit(model, "gender", causes=False, baseline=reports[0])
    assert any(line.startswith("Disparity by popularity went") for line in worse.breaches())
    since = worse.findings[0]
    assert since.flagged and "differ in their fixes" in " ".join(since.details)
    assert 'NDCG by gender "F"' in worse.baseline.not_compared
    changes = kc.audit(fair, causes=False, baseline=reports[1]).baseline.changes
    assert {one.measure: one.verdict for one in changes}["Disparity by popularity"] == "better"


def test_a_floor_and_bad_baselines(model, tmp_path):
    report = kc.audit(model, causes=False)
    assert not report.breaches(min_ndcg=report.ndcg)
    assert report.breaches(min_ndcg=0.9) == [f"the NDCG is {report.ndcg:.4f}, under 0.9"]
    with pytest.raises(kc.KgcausalError, match="top-10 lists, and this audit of top-5"):
        kc.audit(model, k=5, baseline=report)
    with pytest.raises(kc.KgcausalError, match="cannot read"):
        kc.audit(model, baseline=tmp_path / "none.json")
    for text in ("", "[]", "{}", "<html>", json.dumps(report.to_dict() | {"gini": "high"})):
        (tmp_path / "last.json").write_text(text)
        with pytest.raises(kc.KgcausalError, match="is no audit"):
            kc.audit(model, baseline=tmp_path / "last.json")


def test_a_report_names_its_model_data_settings_and_date(model, games):
    about = kc.audit(model, "gender", causes=False, seed=3).about
    assert (about["date"], about["model"]["name"]) == (str(datetime.date.today()), "lightgcn")
    assert (about["settings"]["seed"], about["settings"]["user_groups"]) == (3, ["gender"])
    fixed = kc.fix(model, "exposure", strength=0.1)
    edited = model.what_if({"op": "remove", "user": "7", "item": model.graph.history("7")[0]})
    others = [kc.audit(one, causes=False).about for one in (fixed.model, edited)]
    same = [
        [one[part]["fingerprint"] == about[part]["fingerprint"] for part in ("model", "data")]
        for one in others
    ]
    assert same == [[False, True], [True, False]] and fixed.about["model"] == about["model"]
    small = kc.LightGCN(steps=2).fit(kc.load(games))
    assert "interactions.csv" in kc.audit(small, causes=False).about["data"]["files"]
    with pytest.raises(kc.KgcausalError, match="a date is written as"):
        kc.audit(model, date="next week")


def test_a_trend_is_in_order_of_date_and_marks_the_fall(few_draws, tmp_path):
    rng = np.random.default_rng(3)
    days = {"2026-03-16": 0.6, "2026-03-02": 1, "2026-03-09": 1}
    trend = kc.trend(kc.audit(**week(rng, women), date=day) for day, women in days.items())
    women = next(one for one in trend.series if one.group == f"F{HOSTILE}")
    assert [point.worse for point in women.points] == [False, False, True]
    assert "worse: " in str(trend)
    for name in ("trend.html", "trend.png"):
        trend.save(tmp_path / name)
    page = (tmp_path / "trend.html").read_text()
    assert page.count("<svg") == len({one.panel for one in trend.series}) and HOSTILE not in page
    with pytest.raises(kc.KgcausalError, match="two or more"):
        kc.trend("audit.json")


def test_calibration_is_the_share_of_a_list_that_mirrors_the_history(model):
    graph, lists = model.graph, model.recommend()
    genre = {item: dict(graph.attributes_of(item))["genre"] for item in graph.items}

    def mirrored(user):
        sides = graph.history(user), lists[lists["user"] == user]["item"]
        mixes = [
            pd.Series([genre[item] for item in side]).value_counts(normalize=True) for side in sides
        ]
        return 1 - mixes[0].sub(mixes[1], fill_value=0).abs().sum() / 2

    women = graph.tables()["users"].query("gender == 'F'")["user"]
    found = kc.audit(model, "gender", "genre", causes=False).users["gender"].groups["F"]
    assert found.calibration["genre"] == pytest.approx(np.mean([*map(mirrored, women)]))


def test_three_weeks_of_a_shop(public_data, tmp_path, monkeypatch):
    """With every sixth product, to be quick."""
    data, out = tmp_path / "data", tmp_path / "out"
    data.mkdir()
    rows = pd.read_csv(public_data / "retail" / "interactions.csv.gz", dtype=str)
    rows[rows["item"].factorize()[0] % 6 == 0].to_csv(data / "interactions.csv", index=False)
    shutil.copy(public_data / "retail" / "users.csv", data)
    monkeypatch.setattr(sys, "argv", ["", str(data), str(out)])
    runpy.run_path(Path(__file__).parents[2] / "examples" / "three_weeks.py")
    weeks = sorted(path for path in out.iterdir() if path.is_dir())
    reports = [json.loads((folder / "audit.json").read_text()) for folder in weeks]
    dates = [report["about"]["date"] for report in reports]
    assert [report["baseline"]["about"]["date"] for report in reports[1:]] == dates[:2]
    assert len({report["about"]["data"]["rows"] for report in reports}) == 3
    for folder, report in zip(weeks, reports, strict=True):
        lists = pd.read_parquet(folder / "lists.parquet")
        sold_out = pd.read_csv(folder / "sold-out.csv", dtype=str)["item"]
        assert len(sold_out) > 50 and not lists["item"].isin(sold_out).any()
        vectors = json.loads((folder / "vectors" / "vectors.json").read_text())
        assert vectors["about"]["data"]["test_rows"] == 0 and vectors["about"]["model"]["fixes"]
        assert report["ndcg"] > 0.1 and 0.2 < vectors["kept"] < 1
    assert dates[2] in (out / "trend.html").read_text()
