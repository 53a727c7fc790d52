import io
import json
import shutil

import pandas as pd
import pytest
from helpers import top

import kgcausal as kc


def test_the_main_job(run, games, tmp_path):
    data, model = tmp_path / "data", tmp_path / "games.kgc"
    shutil.copytree(games, data)
    facts = json.loads(run("inspect", data, "--json").out)
    assert (facts["users"], facts["items"]) == (28, 20)
    assert facts["interactions"] == len(pd.read_csv(data / "interactions.csv"))
    assert facts["attribute_signal"]["informative"] is None
    assert "publisher" in run("inspect", data).out
    assert run("train", data, "--out", model, "--split", "random", "--set", "dim=8").out == ""
    shutil.rmtree(data)
    loaded = kc.load_model(model)
    assert (loaded.settings.dim, list(loaded.parts)) == (8, ["sampler"])
    assert json.loads(run("evaluate", model, "--json").out) == loaded.evaluate()
    assert "NDCG@10" in run("evaluate", model).out
    report = json.loads(run("audit", model, "--user-group", "club", "--item-group", "theme").out)
    assert report == kc.audit(loaded, ["club"], ["theme"]).to_dict()


def test_an_explanation_can_be_applied_as_edits(run, model, model_file, tmp_path):
    item, why = top(model, "7", 1)[0], tmp_path / "why.jsonl"
    run("explain", model_file, "--user", "7", "--item", item, "--out", why)
    assert json.loads(why.read_text()) == kc.Explainer(model).explain("7", item).to_dict()
    for edits, listed in (([], True), (["--edits", why], False)):
        printed = run("recommend", model_file, "--user", "7", *edits).out
        assert (item in set(pd.read_csv(io.StringIO(printed), dtype=str)["item"])) == listed


def test_recommend_writes_everyone(run, model, model_file, tmp_path):
    run("recommend", model_file, "-k", 3, "--out", tmp_path / "new" / "lists.csv")
    written = pd.read_csv(tmp_path / "new" / "lists.csv", dtype={"user": str, "item": str})
    pd.testing.assert_frame_equal(written, model.recommend(k=3))
    title = model.graph.title(top(model, "7", 1)[0])
    assert title in run("recommend", model_file, "--user", 7, "--format", "text").out


def test_explain_takes_the_librarys_options(run, model, model_file):
    def asked(*arguments):
        return [
            json.loads(line) for line in run("explain", model_file, *arguments).out.splitlines()
        ]

    options = {
        "kind": "swap",
        "forbid": ["genre"],
        "costs": {"theme": 3},
        "alternatives": 1,
        "k": 4,
    }
    expected = [why.to_dict() for why in kc.Explainer(model).explain_all(["7", "8"], **options)]
    flags = ["--kind", "swap", "--forbid", "genre", "--cost", "theme=3", "--alternatives", 1]
    assert asked("--user", 7, "--user", 8, "-k", 4, *flags) == expected
    ranked, lists = top(model, "7", 15), model.recommend()
    assert [why["user"] for why in asked("--item", ranked[0])] == list(
        lists.user[lists["item"] == ranked[0]]
    )
    assert asked("--user", 7, "--item", ranked[-1], "--why-not")[0]["new_rank"] <= 10
    assert "falls from 1st" in run("explain", model_file, "--user", 7, "--format", "text").out


def test_bad_input_gets_one_line_and_status_2(run, model, model_file, games, tmp_path):
    for name, text in (("empty", "user,item\n"), ("column", "user,film\n1,2\n")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "interactions.csv").write_text(text)
    (tmp_path / "edits.json").write_text('{"op": "remove", "user": "7", "item": "x"}')
    out = ["--out", tmp_path / "m.kgc"]
    faults = [
        (["recommend", model_file, "--user", "nobody"], "unknown user 'nobody'"),
        (["recommend", model_file, "--edits", tmp_path / "edits.json"], "edits.json: cannot apply"),
        (["recommend", model_file, "--out", tmp_path / "a.xlsx"], "lists go to a .csv"),
        (["recommend", games], "is a folder"),
        (["recommend", games / "items.csv"], "no kgcausal model"),
        (["explain", model_file, "--user", 7, "--item", "nothing"], "unknown item 'nothing'"),
        (
            ["explain", model_file, "--user", 7, "--item", top(model, "7", 11)[-1]],
            "not in the top 10",
        ),
        (["explain", model_file, "--kind", "magic"], "kind cannot be"),
        (["explain", model_file, "--why-not"], "needs --user and --item"),
        (["explain", model_file, "--out", model_file], "cannot write"),
        (["audit", model_file, "--user-group", "age"], "unknown user column 'age'"),
        (["audit", model_file, "--item-group", "genres"], "unknown item group 'genres'"),
        (["train", tmp_path / "empty", *out], "interactions.csv is empty"),
        (["train", tmp_path / "column", *out], "interactions.csv has no 'item' column"),
        (["train", games, *out, "--model", "other"], "model must be one of"),
        (["train", games, *out, "--set", "layers=0"], "layers cannot be '0'"),
        (["train", games, *out, "--set", "layers"], "NAME=VALUE"),
        (["train", games, *out, "--device", "cuda:99"], "not available"),
        (["train", games, *out, "--split", "time"], "timestamp"),
        (["train", games, "--out", tmp_path], "it is a folder"),
    ]
    for arguments, message in faults:
        printed = run(*arguments, status=2)
        assert (printed.out, printed.err.count("\n")) == ("", 1)
        assert message in printed.err
    assert not (tmp_path / "m.kgc").exists()


def test_titles_cannot_steer_the_terminal(run, world, tmp_path):
    items = world.tables["items"].assign(title="a\x1b[2Jb\nc")
    graph = kc.KnowledgeGraph.from_tables(**world.tables | {"items": items})
    kc.LightGCN(max_steps=1).fit(graph).save(tmp_path / "m.kgc")
    for command in ("recommend", "explain"):
        printed = run(command, tmp_path / "m.kgc", "--user", 7, "--format", "text").out
        assert "a [2Jb c" in printed
        assert "\x1b" not in printed


@pytest.mark.parametrize("name", ["data/train.csv", "audit.json"])
def test_the_demo_does_not_overwrite_other_work(run, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    assert "is not the demo's" in run("demo", "--out", tmp_path, status=2).err
    assert (tmp_path / name).read_text() == "mine"
