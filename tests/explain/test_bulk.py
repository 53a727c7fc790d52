import gc
import json
import subprocess
import sys
import time

import pyarrow.parquet
import pytest
from filelock import FileLock

import kgcausal as kc
from kgcausal.runtime import processes

USERS = [str(user) for user in range(1, 13)]


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.parametrize("options", [{}, {"kind": "swap", "search": "random", "budget": 3}])
def test_batches_and_processes_do_not_change_the_results(model, options):
    explainer = kc.Explainer(model)
    lists = model.recommend(USERS, k=3)
    alone = [
        explainer.explain(u, i, 3, **options)
        for u, i in zip(lists.user, lists["item"], strict=True)
    ]
    for jobs, batch_size in ((1, 100), (2, 1), (None, 5)):
        assert (
            list(explainer.explain_all(USERS, 3, jobs=jobs, batch_size=batch_size, **options))
            == alone
        )


def test_workers_also_start_where_there_is_no_fork(model, monkeypatch):
    monkeypatch.setattr(processes, "_CAN_FORK", False)
    explainer, places = kc.Explainer(model), [w.data_ptr() for w in model.weights.values()]
    spread = list(explainer.explain_all(USERS, jobs=2, batch_size=4))
    # Arrays look into the weights' memory, so starting a worker must not move it.
    assert [w.data_ptr() for w in model.weights.values()] == places
    assert spread == list(explainer.explain_all(USERS))


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(part) for key, part in value.items() if part not in (None, [])}
    return [without_nulls(part) for part in value] if isinstance(value, list) else value


@pytest.mark.parametrize("kind", ["attribute", "history", "swap"])
def test_files_hold_all_of_each_explanation(model, tmp_path, kind):
    explainer, options = kc.Explainer(model), {"kind": kind, "alternatives": 1}
    expected = [why.to_dict() for why in explainer.explain_all(USERS[:2], **options)]
    counts = explainer.export(tmp_path / "a.jsonl", USERS[:2], **options)
    explainer.export(tmp_path / "a.parquet", USERS[:2], **options)
    assert lines_of(tmp_path / "a.jsonl") == expected
    stored = pyarrow.parquet.read_table(tmp_path / "a.parquet").to_pylist()
    assert without_nulls(stored) == without_nulls(expected)
    assert sum(counts.values()) == 20
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.jsonl", "a.parquet"]


def test_a_killed_run_goes_on_where_it_stopped(model, model_file, tmp_path, run, monkeypatch):
    out = tmp_path / "why.jsonl"
    out.write_text("the last good result")
    arguments = ["explain", str(model_file), "--out", str(out), "--batch-size", "2"]
    arguments += [f"--user={user}" for user in range(1, 121)]
    process = subprocess.Popen([sys.executable, "-m", "kgcausal", *arguments, "--jobs", "2"])
    while not any(path.stat().st_size > 200_000 for path in tmp_path.glob("*.partial")):
        assert process.poll() is None
        time.sleep(0.01)
    process.kill()
    process.wait()
    assert out.read_text() == "the last good result"
    with next(tmp_path.glob("*.partial")).open("ab") as partial:
        partial.write(b'{"user": "torn')

    asked, batches = [], kc.Explainer.batches
    monkeypatch.setattr(
        kc.Explainer,
        "batches",
        lambda s, users, *a, **k: asked.append(users) or batches(s, users, *a, **k),
    )
    expected = list(kc.Explainer(model).explain_all(range(1, 121)))
    del asked[:]
    assert f"{sum(why.found for why in expected):,} found" in run(*arguments).err
    assert len(asked[0]) < 120 - 5
    assert lines_of(out) == [why.to_dict() for why in expected]
    assert [path.name for path in tmp_path.iterdir()] == ["why.jsonl"]


def test_another_question_does_not_resume_from_an_earlier_one(model, tmp_path, monkeypatch):
    explainer, out = kc.Explainer(model), tmp_path / "why.jsonl"
    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", lambda _: (_ for _ in ()).throw(KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            explainer.export(out, USERS, k=2, kind="swap")
    explainer.export(out, USERS, k=2, kind="attribute")
    assert {row["kind"] for row in lines_of(out)} == {"attribute"}


def test_two_runs_cannot_share_a_file(model, tmp_path):
    with (
        FileLock(tmp_path / ".why.jsonl.lock"),
        pytest.raises(kc.KgcausalError, match="another run"),
    ):
        kc.Explainer(model).export(tmp_path / "why.jsonl", "7")


@pytest.mark.parametrize("kind", ["attribute", "history", "swap"])
def test_a_batch_frees_its_tensors_without_the_garbage_collector(model, kind):
    explainer = kc.Explainer(model)
    list(explainer.explain_all("7", kind=kind, search="greedy"))
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        list(explainer.explain_all("8", kind=kind, search="greedy"))
        gc.collect()
        assert not [one for one in gc.garbage if type(one).__name__ == "Tensor"]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
