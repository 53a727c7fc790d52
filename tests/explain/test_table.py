import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
import torch
from helpers import Opaque, random_model

import kgcausal as kc
from kgcausal.models.ranking import largest


def assert_same_answers(rows, explanations):
    for row, why in zip(rows, explanations, strict=True):
        expected = why.to_dict()
        for edits in (row["edits"], expected["edits"]):
            edits.sort(key=lambda edit: list(edit.values()))
        assert row == {name: expected[name] for name in row}


def check(model, users=None, **options):
    explainer = kc.Explainer(model)
    rows = pa.table(explainer.table(users, **options)).to_pylist()
    assert_same_answers(rows, explainer.explain_all(users, kind="attribute", **options))
    return rows


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("settings", [{}, {"user_attributes": "gender"}, {"layers": 2}])
def test_it_has_what_explain_all_finds(seed, settings):
    model = random_model(seed, attributes=9, **settings)
    rows = check(model, k=(1, 3, 11, 40)[seed % 4], max_edits=(5, 2)[seed // 4])
    assert len(rows) >= len(model.graph.users)


def test_it_takes_any_model_and_any_number_of_users(model):
    rows = check(model.with_graph(model.graph), [str(user) for user in range(1, 30)])
    assert {len(row["edits"]) for row in rows} >= {1, 2}
    check(Opaque.around(model), "7", k=2)
    assert kc.Explainer(model).table([]).empty


def test_the_command_writes_edits_that_flip(run, model, model_file, tmp_path):
    run("sweep", model_file, "--user", 7, "--out", tmp_path / "why.parquet")
    rows = pyarrow.parquet.read_table(tmp_path / "why.parquet").to_pylist()
    assert len(rows) == 10
    for row in rows:
        listed = model.what_if(row["edits"]).recommend(7)["item"].tolist()
        assert (row["item"] not in listed) == (row["status"] == "found")


@pytest.mark.parametrize("seed", range(6))
def test_largest_equals_topk(seed):
    rng = np.random.default_rng(seed)
    scores = torch.from_numpy(rng.normal(size=(70, rng.integers(1000, 1100))).round(seed))
    scores[:, -3:] += 3
    scores[0, 5:] = -torch.inf
    values, places = largest(scores, 11)
    assert torch.equal(values, scores.topk(11).values)
    assert torch.equal(values, scores.gather(1, places))
    assert all(len(set(row)) == 11 for row in places.tolist())
