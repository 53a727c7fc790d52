"""The HTML reports in a real browser, and audits and fixes on the command line."""

import html
import json
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pandas as pd
import pytest
from helpers import HOSTILE, QUIET_CHROMIUM, hostile_model

import kgcausal as kc
from kgcausal.datasets import PLANTED


@pytest.fixture
def browse(tmp_path, chromium):
    def browse(page, action):
        flags = ["--headless", *QUIET_CHROMIUM]
        flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
        line = [chromium, *flags, f"--user-data-dir={tmp_path / 'profile'}", action, page.as_uri()]
        return subprocess.run(line, capture_output=True, text=True, check=True, timeout=90).stdout

    return browse


def test_the_report_leads_with_findings_keeps_text_as_text_and_prints(browse, tmp_path):
    tables = kc.datasets.simulate_films(400, 300, planted="exposure").tables
    tables["attributes"] = tables["attributes"].replace(
        {"Major": f"M{HOSTILE}", PLANTED[1]: HOSTILE}
    )
    tables["users"] = (
        tables["users"].replace({"F": HOSTILE}).rename(columns={"gender": f"g{HOSTILE}"})
    )
    model = kc.LightGCN().fit(kc.KnowledgeGraph.from_tables(**tables).split_random())
    report, page = kc.audit(model, f"g{HOSTILE}", "provider"), tmp_path / "audit.html"
    report.save(page)
    dom = browse(page, "--dump-dom")
    assert not re.search(r"<(img|script|link|iframe|a)\b|url\(", dom)
    text = html.unescape(re.sub(r"<[^>]*>", "", dom[: dom.index("<table")]))
    for finding in report.to_dict()["findings"]:
        assert all(sentence in text for sentence in (finding["headline"], *finding["details"]))
    assert f'Cause: removing badge "{HOSTILE}"' in text
    assert dom.count("<circle") == 2
    browse(page, f"--print-to-pdf={tmp_path / 'audit.pdf'}")
    assert 1 <= len(re.findall(rb"/Type /Page\b", (tmp_path / "audit.pdf").read_bytes())) <= 3


def test_a_report_with_undefined_figures_still_renders(games, tmp_path):
    model = kc.LightGCN(plain=True).fit(kc.load(games))
    kc.audit(model, "club", ["theme", "popularity"], k=3).save(tmp_path / "audit.html")
    assert "Quality cannot be compared" in (tmp_path / "audit.html").read_text(encoding="utf-8")
    kc.fix(model, "exposure", strength=0.5, k=3).save_report(tmp_path / "fix.html")
    assert "At strength 0.5" in (tmp_path / "fix.html").read_text(encoding="utf-8")


def figures_of(report):
    """Without the parts that name the model, or a command for it."""
    sides = {name: side | {"remedy": None} for name, side in report["items"].items()}
    headlines = [finding["headline"] for finding in report["findings"]]
    return report | {"about": report["about"]["data"], "items": sides, "findings": headlines}


def test_audit_lists_from_a_file_with_limits(run, games, tmp_path):
    data, lists = tmp_path / "data", tmp_path / "lists.csv"
    shutil.copytree(games, data)
    for name in ("interactions", "users"):
        (data / f"{name}.csv").write_text(
            (games / f"{name}.csv").read_text().replace("\nu1,", "\n=u1,")
        )
    run("train", data, "--out", tmp_path / "m.kgc")
    run("recommend", tmp_path / "m.kgc", "-k", 3, "--out", lists)
    assert "'=u1," in lists.read_text()
    options = [
        "-k",
        3,
        "--item-group",
        "theme",
        "--target",
        "Space=0.5,Nature=0.3,History=0.2",
        "--no-causes",
    ]
    ours = json.loads(run("audit", tmp_path / "m.kgc", *options).out)
    theirs = ["audit", "--lists", lists, "--data", data, *options]
    expected = json.loads(run(*theirs, "--max-gini", 1).out)
    assert figures_of(expected) == figures_of(ours)
    assert ours["items"]["theme"]["groups"]["Space"]["target"] == 0.5
    printed = run(*theirs, "--max-disparity", 0.001, "--out", tmp_path / "a.json", status=1)
    assert "limit broken: the disparity by theme" in printed.err
    assert json.loads((tmp_path / "a.json").read_text()) == expected
    assert "both --lists and --data" in run("audit", "--lists", lists, status=2).err
    assert "use .json, .html" in run(*theirs, "--out", tmp_path / "a.doc", status=2).err


def test_fix_writes_a_model_or_lists_and_its_curve(run, model, model_file, tmp_path, browse):
    out, page = tmp_path / "fixed.kgc", tmp_path / "curve.html"
    printed = run(
        "fix",
        model_file,
        "--method",
        "exposure",
        "--max-loss",
        0.05,
        "--out",
        out,
        "--report",
        page,
    )
    expected = kc.fix(model, "exposure", max_loss=0.05)
    assert json.loads(printed.out) == expected.to_dict()
    pd.testing.assert_frame_equal(kc.load_model(out).recommend(), expected.lists)
    assert browse(page, "--dump-dom").count("<circle") == len(expected.curve)
    run("fix", model_file, "--method", "fairco", "--strength", 0.3, "--out", tmp_path / "lists.csv")
    assert len(pd.read_csv(tmp_path / "lists.csv")) == 5000
    assert (
        "inputs"
        in run("fix", model_file, "--method", "exposure", "--out", model_file, status=2).err
    )


@pytest.fixture(scope="module")
def hostile():
    return hostile_model()


@pytest.mark.parametrize("kind", ["attribute", "history", "swap"])
def test_a_drawing_has_every_edit_and_path_and_keeps_text_as_text(hostile, kind, tmp_path):
    graph = hostile.graph
    why = next(w for w in kc.Explainer(hostile).explain_all("7", kind=kind) if w.found)
    for name in ("why.svg", "why.png", "why.pdf", "why.json"):
        why.save(tmp_path / name)
    assert (tmp_path / "why.png").read_bytes().startswith(b"\x89PNG")
    svg = (tmp_path / "why.svg").read_text(encoding="utf-8")
    labels = [node.text for node in ElementTree.fromstring(svg).findall(".//{*}title")]
    assert sum(label.startswith(("removed", "replaced")) for label in labels) == len(why.edits)
    for path in why.paths:
        for text in (graph.title(path["history_item"]), path["value"], graph.title(why.item)):
            assert any(text in label for label in labels)
    assert svg.strip() in why._repr_html_() and "<img" not in why._repr_html_()


def test_an_audit_shows_in_a_notebook_and_saves_as_a_picture(model, tmp_path):
    report = kc.audit(model, "gender", ["popularity", "genre"], causes=False)
    for name in ("audit.html", "audit.png", "audit.svg"):
        report.save(tmp_path / name)
    body = report._repr_html_().partition("</style>")[2]
    assert "<svg" in body and body in (tmp_path / "audit.html").read_text(encoding="utf-8")
    assert "<html" not in report._repr_html_()
    texts = [n.text for n in ElementTree.parse(tmp_path / "audit.svg").findall(".//{*}text")]
    assert {"F", "M", "head", "tail", "Western"} <= set(texts)


def test_explain_writes_a_page_for_one_user_and_a_safe_csv(hostile, run, browse, tmp_path):
    hostile.save(file := tmp_path / "m.kgc")
    expected = list(kc.Explainer(hostile).explain_all("7"))
    assert "one user" in run("explain", file, "--out", tmp_path / "why.html", status=2).err
    run("explain", file, "--user", 7, "--out", tmp_path / "why.html")
    dom = browse(tmp_path / "why.html", "--dump-dom")
    assert dom.count("<svg") == sum(why.found for why in expected) > 0
    text = html.unescape(" ".join(re.findall(r"<p>([^<]*)</p>", dom)))
    assert all(why.text in text for why in expected)
    run("explain", file, "--user", 7, "--out", tmp_path / "why.csv")
    table = pd.read_csv(tmp_path / "why.csv")
    assert list(map(json.loads, table["edits"])) == [why.to_dict()["edits"] for why in expected]
