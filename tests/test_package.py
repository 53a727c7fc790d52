import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import kgcausal as kc

ROOT = Path(__file__).parents[1]


def test_help_imports_nothing_heavy():
    code = "import sys, kgcausal.cli; print({'torch', 'pandas', 'numpy'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_every_public_name_exists():
    assert all(getattr(kc, name) for name in kc.__all__)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("explain_and_audit", "after those edits: False"),
        ("ask_more", "rises from 7th"),
        ("explain_pyg_model", "Still in the list: False"),
        ("audit_implicit", "get worse lists"),
    ],
)
def test_examples(name, expected, capsys):
    runpy.run_path(ROOT / "examples" / f"{name}.py", run_name="__main__")
    assert expected in capsys.readouterr().out


def test_the_built_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    site = tmp_path / "site"
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--no-index", "--target", site, ROOT], check=True)
    code = "import kgcausal.cli as c; print(c.__file__); c.main(['demo'])"
    environment = os.environ | {"PYTHONPATH": str(site)}
    printed = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True
    )
    assert printed.startswith(str(site))
    assert "(taste, minimum): Because you watched" in printed
    out = tmp_path / "kgcausal-demo"
    assert json.loads((out / "audit.json").read_text())["users"]["gender"]["gap"]["interval"][0] > 0
    assert len((out / "explanations.jsonl").read_text().splitlines()) == 500
    assert len(kc.load(out / "data").train) == len(kc.load_model(out / "films.kgc").graph.train)


def test_the_readmes_commands_and_code_run(run, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "graphs", tmp_path / "graphs")
    monkeypatch.chdir(tmp_path)
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    printed = [
        run(*line.split()).out for line in re.findall(r"^kgcausal (\w+ \S*games.*)", readme, re.M)
    ]
    assert len(printed) == 4
    assert "falls from" in printed[2]
    names = {}
    exec(re.search(r"```python\n(import .*?)```", readme, re.S)[1], names)
    assert names["why"].found


def test_the_docs_links_lead_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for target, anchor in re.findall(
            r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
        ):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                titles = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
                anchors = [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
                assert anchor in anchors, (page.name, target, anchor)
