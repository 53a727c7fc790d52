"""Past one process: a local Ray cluster of two nodes, and torchrun."""

import json
import os
import socket
import subprocess
import sys

import pandas as pd
import pytest
import ray
import torch
from ray.cluster_utils import Cluster

import kgcausal as kc
from kgcausal.models import ranking


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    # Without this file, Ray asks cloud providers' metadata servers where it is running.
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_AUTH_MODE", "disabled")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # loopback only
        patch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)
        node = {"num_cpus": 1, "object_store_memory": 100 * 2**20}
        cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
        try:
            cluster.add_node(**node)
            yield cluster.address
        finally:
            cluster.shutdown()


def test_a_cluster_gives_the_local_results_though_a_worker_is_killed(
    address, model, tmp_path, monkeypatch
):
    class Watched(kc.Explainer):
        def _lists(self, question, users):
            (tmp_path / f"node-{ray.get_runtime_context().get_node_id()}").touch()
            if 40 in users and not (tmp_path / "killed").exists():
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), 9)
            return super()._lists(question, users)

    monkeypatch.setattr(ranking, "SHARD", 130)
    with kc.on_ray(address):
        lists, report = model.recommend(), kc.audit(model, "gender", max_causes=2)
        explanations = list(Watched(model).explain_all(k=2))
    assert (tmp_path / "killed").exists() and len(list(tmp_path.glob("node-*"))) == 2
    assert explanations == list(kc.Explainer(model).explain_all(k=2))
    pd.testing.assert_frame_equal(lists, model.recommend())
    assert report.to_dict() == kc.audit(model, "gender", max_causes=2).to_dict()


def test_the_command_line_joins_a_cluster(address, run, model_file, tmp_path):
    for name, options in (("there.jsonl", ["--ray", address]), ("here.jsonl", [])):
        run("explain", model_file, "-k", 1, "--out", tmp_path / name, *options)
    assert (tmp_path / "there.jsonl").read_bytes() == (tmp_path / "here.jsonl").read_bytes()
    assert not ray.is_initialized()
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        nowhere = f"127.0.0.1:{unused.getsockname()[1]}"
        assert "cannot reach Ray" in run("recommend", model_file, "--ray", nowhere, status=2).err


SCRIPT = """
import json, os, sys, torch, kgcausal as kc
from kgcausal.cli import main
from kgcausal.models import masking

rows, loss = [], masking.softmax_loss
masking.softmax_loss = lambda queries, *rest: rows.append(len(queries)) or loss(queries, *rest)
graph, folder = kc.datasets.simulate_films(users=500, items=300).graph, sys.argv[1]
with kc.data_parallel() as first:
    model = kc.LightGCN(device="cpu").fit(graph)
    model.save(f"{folder}/{os.environ['RANK']}.kgc")
    if first:
        json.dump(rows, open(f"{folder}/rows.json", "w"))
    main(["train", sys.argv[2], "--out", f"{folder}/games.kgc", "--set", "plain=1"])
"""


def test_two_processes_share_each_batch_and_train_one_model(model, games, tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    line = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    line += ["--master-addr", "127.0.0.1", "--master-port", str(port)]
    subprocess.run([*line, tmp_path / "train.py", tmp_path, games], check=True, timeout=200)
    one, other = (kc.load_model(tmp_path / f"{rank}.kgc") for rank in "01")
    assert all(torch.equal(values, other.weights[name]) for name, values in one.weights.items())
    assert set(json.loads((tmp_path / "rows.json").read_text())) == {250}
    assert one.evaluate()["ndcg"] == pytest.approx(model.evaluate()["ndcg"], rel=0.03)
    assert len(kc.load_model(tmp_path / "games.kgc").recommend("u1", k=3)) == 3
