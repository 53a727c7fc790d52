"""Commands lose nothing, leave nothing behind, and use status 1 for a broken limit alone."""

import os
import shutil
import signal
import subprocess
import sys
import time

import pytest
from helpers import children_of

import kgcausal as kc
from kgcausal.base.files import atomic_write

COMMAND = [sys.executable, "-m", "kgcausal"]


@pytest.fixture
def folder(games, model_file, tmp_path, monkeypatch):
    shutil.copytree(games.parent / "games-spreadsheet", tmp_path / "mapped")
    shutil.copytree(games, tmp_path / "games")
    shutil.copy(games / "interactions.csv", tmp_path / "log.txt")
    shutil.copy(games / "interactions.csv", tmp_path / "log.kgc")
    shutil.copy(games / "interactions.csv", tmp_path / "log.json")
    shutil.copy(model_file, tmp_path / "m.json")
    (tmp_path / "link.kgc").symlink_to("log.txt")
    (tmp_path / "lists.csv").write_text("user,item,rank\n")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    "line",
    [
        "train log.txt --out log.txt",
        "train log.kgc --out log.kgc",
        "train log.txt --out link.kgc",
        "train games --out log.txt",
        "train mapped --out mapped/graph.toml",
        "train games --out games/graph.toml",
        "update m.json mapped --out mapped/graph.toml",
        "update m.json log.kgc --out log.kgc",
        "compare log.json --model lightgcn --out log.json",
        "audit m.json --out m.json",
        "fix m.json --method exposure --out new.kgc --report m.json",
        "fix m.json --method exposure --out new.json --report new.json",
    ],
)
def test_no_command_writes_over_what_it_reads(run, folder, line):
    def contents():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    before = contents()
    assert "Traceback" not in run(*line.split(), status=2).err
    assert contents() == before


def test_a_killed_save_is_cleared_by_the_next_and_a_live_one_is_not(tmp_path):
    code = (
        "import os, sys, pathlib; from kgcausal.base.files import atomic_write\n"
        "with atomic_write(pathlib.Path(sys.argv[1])): os.kill(os.getpid(), 9)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "monday.kgc"], check=False)
    assert list(tmp_path.iterdir())
    with atomic_write(tmp_path / "slow") as slow:
        with atomic_write(tmp_path / "tuesday.kgc") as stream:
            stream.write(b"1")
        slow.write(b"2")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {
        "slow": b"2",
        "tuesday.kgc": b"1",
    }


@pytest.mark.parametrize("command", ["recommend", "evaluate"])
def test_a_closed_pipe_is_no_broken_limit(model_file, command):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, command, model_file], **pipes) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.skipif(sys.platform != "linux", reason="finds the workers in /proc")
def test_a_killed_worker_is_no_broken_limit(model_file):
    line = [*COMMAND, "explain", model_file, "--jobs", "2", "--batch-size", "1"]
    with subprocess.Popen(
        line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        while len(workers := children_of(process.pid)) < 2:
            time.sleep(0.01)
        os.kill(workers[0], signal.SIGKILL)
        message = process.stderr.read()
    assert process.returncode == 3 and "worker" in message and "Traceback" not in message


def test_a_fault_of_ours_is_no_broken_limit(run, model_file, monkeypatch):
    monkeypatch.setattr(kc.Recommender, "evaluate", lambda *_, **__: 1 / 0)
    assert "ZeroDivisionError" in run("evaluate", model_file, status=3).err
