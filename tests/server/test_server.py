import io
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from helpers import Opaque, children_of, hostile_model, serving, top
from starlette.testclient import TestClient

import kgcausal as kc
from kgcausal.runtime import processes
from kgcausal.server import create_app, lanes

TOKEN = "a-token-for-these-tests"


def client_of(model, **options):
    return TestClient(create_app(model, workers=1, **options), "http://127.0.0.1:8000")


@pytest.fixture(scope="module")
def client(model):
    with client_of(model) as client:
        yield client


def get(client, path, status=200, **query):
    response = client.get(f"/api/{path}", params=query)
    assert response.status_code == status, response.text
    return response.json()


def items_of(answer):
    return [(row["item"], row["rank"], row["score"]) for row in answer["items"]]


def rows_of(lists):
    return list(lists[["item", "rank", "score"]].itertuples(index=False, name=None))


def test_filters_and_further_questions_are_the_librarys(client, model):
    first = top(model, "7", 2)
    lists = {"exclude": [first[0], "genre=Horror"], "repeats": True}
    expected = model.recommend(7, **lists)
    assert items_of(get(client, "recommend", user=7, **lists)) == rows_of(expected)
    item = expected["item"][8]
    why = kc.Explainer(model).explain(7, item, **lists)
    assert get(client, "explain", user=7, item=item, **lists) == why.to_dict()
    assert items_of(get(client, "recommend", user=7)) == rows_of(model.recommend(7))
    assert get(client, "reach", item=first[1]) == kc.reach(model, first[1]).to_dict()
    assert get(client, "mute", user=7, item=first[1]) == kc.mute(model, 7, first[1]).to_dict()
    assert get(client, "drivers") == kc.drivers(model).to_dict()
    similar = get(client, "similar", item=1, k=3)
    assert [row["item"] for row in similar] == model.similar_items(1, 3)["similar"].tolist()
    assert "Comdy" in get(client, "recommend", 404, user=7, only="genre=Comdy")["detail"]


def test_answers_are_the_librarys(client, model):
    explainer, ranking = kc.Explainer(model), top(model, "7", 15)
    assert items_of(get(client, "recommend", user=7, k=3)) == rows_of(model.recommend(7, 3))
    for answer in (
        get(client, "recommend", history=[3, 4]),
        client.post("/api/recommend", json={"history": [3, "4"]}).json(),
    ):
        assert items_of(answer) == rows_of(model.recommend_for([3, 4]))
    for options in ({}, {"kind": "history", "alternatives": 1}, {"forbid": ["genre"], "k": 5}):
        expected = explainer.explain(7, ranking[2], **options).to_dict()
        assert get(client, "explain", user=7, item=ranking[2], **options) == expected
    expected = explainer.why_not(7, ranking[-1]).to_dict()
    assert get(client, "why-not", user=7, item=ranking[-1]) == expected
    drawn = client.post("/api/drawing", json={"user": 7, "item": ranking[-1]}).json()
    assert drawn["explanation"] == expected and "added" in drawn["svg"]
    report = kc.audit(model, "gender", causes=False)
    assert get(client, "audit", user_group="gender", causes=False) == report.to_dict()


def test_edits_change_no_other_request(client, model):
    before, whys = get(client, "recommend", user=7), list(kc.Explainer(model).explain_all(7))

    def ask(why):
        body = {"user": 7, "edits": why.to_dict()["edits"], "track": [why.item]}
        return client.post("/api/what-if", json=body).json(), get(client, "recommend", user=7)

    with ThreadPoolExecutor(5) as threads:
        for why, (edited, plain) in zip(whys, threads.map(ask, whys), strict=True):
            assert items_of(edited) == rows_of(model.what_if(why.edits).recommend(7))
            assert edited["ranks"] == {why.item: why.new_rank} and plain == before
    body = {
        "user": 7,
        "item": top(model, "7", 1, whys[0].edits)[0],
        "edits": whys[0].to_dict()["edits"],
    }
    expected = kc.Explainer(model.what_if(whys[0].edits)).explain(7, body["item"])
    assert client.post("/api/explain", json=body).json() == expected.to_dict()


def test_search_and_details(client, model):
    graph = model.graph
    assert [row["user"] for row in get(client, "users", q="49", limit=3)] == ["49", "149", "249"]
    word = graph.title(50).split()[-1]
    found = {row["item"] for row in get(client, "items", q=word.upper(), limit=200)}
    assert found == {item for item in graph.items if word.lower() in graph.title(item).lower()}
    assert get(client, "items", q="(.*") == [] and get(client, "items", q=50)[0]["item"] == "50"
    assert {row["item"] for row in get(client, "user", user=7)["history"]} == {*graph.history(7)}
    pairs = [tuple(row.values()) for row in get(client, "item", item=50)["attributes"]]
    assert pairs == graph.attributes_of(50)


def test_bad_requests_and_limits_are_named(client, model):
    question = {"user": 7, "item": top(model, "7", 1)[0]}
    assert "unknown user 'nobody'" in get(client, "recommend", 404, user="nobody")["detail"]
    assert "either user or history" in get(client, "recommend", 422)["detail"]
    assert "already in the top" in get(client, "why-not", 422, **question)["detail"]
    for name, value in (("k", 101), ("budget", 10**6), ("max_edits", 9), ("typo", 1)):
        detail = get(client, "explain", 422, **question, **{name: value})["detail"]
        assert detail.startswith(f"{name} cannot be")
    edit = {"op": "remove", "user": 7, "item": question["item"]}
    for edits, cause in (([edit], "no such edge"), ([edit] * 2501, "at most 2500")):
        response = client.post("/api/what-if", json={"user": 7, "edits": edits})
        assert response.status_code == 422 and cause in response.text
    headers = {"Content-Type": "application/json"}
    for body, status in (
        (b" " * 300_000, 413),
        (iter([b" " * 100_000] * 3), 413),
        (b"[" * 100_000, 400),
        (b'{"user": "\\ud800"}', 422),
        (b'{"user": 7, "k": NaN}', 422),
    ):
        assert client.post("/api/recommend", content=body, headers=headers).status_code == status


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Origin": "http://127.0.0.1:8000", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "rebound.example"}, 400),
        ({"Host": "127.0.0.1.example"}, 400),
        ({"Host": "192.0.2.1"}, 400),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_only_its_own_pages_may_ask(client, headers, status):
    response = client.get("/api/user?user=7", headers=headers)
    assert response.status_code == status and response.headers["Cache-Control"] == "no-store"


def test_a_token_guards_all_data(model):
    with client_of(model, token=TOKEN, hosts="films.example") as client:
        for path, methods in client.get("/openapi.json").json()["paths"].items():
            for method in methods:
                response = client.request(method, path, headers={"Authorization": "Bearer wrong"})
                assert response.status_code == (200 if path == "/api/health" else 401)
        for host, status in (("films.example", 200), ("192.0.2.1", 200), ("other.example", 400)):
            headers = {"Authorization": f"Bearer {TOKEN}", "Host": host}
            assert client.get("/api/user?user=7", headers=headers).status_code == status


def test_it_refuses_to_be_reached_from_elsewhere_without_a_token(run, model, model_file):
    for options in (["--host", "0.0.0.0"], ["--host", ""], ["--allow-host", "films.example"]):
        assert "set a token" in run("serve", "missing.kgc", *options, status=2).err
    assert "16 or more" in run("serve", model_file, "--token", "short", status=2).err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}" in run("serve", model_file, "--port", port, status=2).err
    stranger = TestClient(create_app(model), "http://localhost", client=("192.0.2.1", 1))
    assert stranger.get("/api/users").status_code == 403


class Sluggish(Opaque):
    def score_users(self, users):
        time.sleep(0.1 * (self.graph.users.position(7) in users))
        return super().score_users(users)


@pytest.mark.skipif(sys.platform != "linux", reason="the patched limits reach workers by fork")
def test_slow_requests_hold_up_no_others_and_end_at_their_limit(model, monkeypatch):
    monkeypatch.setattr(lanes, "QUICK_SECONDS", 0.05)
    monkeypatch.setattr(lanes, "SLOW_SECONDS", 4)
    question = {
        "user": 7,
        "item": top(model, "7", 1)[0],
        "kind": "history",
        "proof_budget": 9999,
        "alternatives": 10,
    }
    with client_of(Sluggish.around(model)) as client, ThreadPoolExecutor() as threads:
        slow = [threads.submit(get, client, "explain", 422, **question) for _ in range(2)]
        time.sleep(0.5)
        assert get(client, "recommend", user=8)["items"] and not any(one.done() for one in slow)
        assert all("takes over 4 s" in one.result()["detail"] for one in slow)


def test_requests_at_one_time_are_solved_together_and_each_gets_its_own_answer(model, monkeypatch):
    sizes, compute = [], lanes.Lane.compute

    def watched(lane, answer, request):
        sizes.append(len(request) if isinstance(request, list) else 1)
        return compute(lane, answer, request)

    monkeypatch.setattr(lanes.Lane, "compute", watched)
    lists = model.recommend(range(1, 9))
    asked = [
        {"user": user, "item": item, "k": 10 + (rank == 3)}
        for user, item, rank in lists[["user", "item", "rank"]].itertuples(index=False)
    ]
    with client_of(model) as client, ThreadPoolExecutor(24) as threads:
        replies = [threads.submit(get, client, "explain", **one) for one in asked[:20]]
        wrong = threads.submit(client.get, "/api/explain?user=nobody&item=1")
        replies += [threads.submit(get, client, "explain", **one) for one in asked[20:]]
        expected = [kc.Explainer(model).explain(**one).to_dict() for one in asked]
        assert [reply.result() for reply in replies] == expected
        assert "unknown user 'nobody'" in wrong.result().json()["detail"]
    assert 1 < max(sizes) <= 16


@pytest.mark.parametrize("fork", [processes._CAN_FORK, False])
def test_it_outlives_its_workers(model, monkeypatch, fork):
    monkeypatch.setattr(processes, "_CAN_FORK", fork)
    others = set(multiprocessing.active_children())
    with client_of(model) as client:
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()
        assert items_of(get(client, "recommend", user=7)) == rows_of(model.recommend(7))


@pytest.mark.skipif(sys.platform != "linux", reason="finds the workers in /proc")
def test_a_new_worker_does_not_hold_open_the_connections_of_its_time(model_file):
    others = set(children_of(os.getpid()))
    with serving(model_file, "--workers", "1") as address:
        (server,) = set(children_of(os.getpid())) - others
        port = int(address.rstrip("/").rpartition(":")[2])
        request = "GET /api/model HTTP/1.1\r\nHost: localhost\r\nConnection: {}\r\n\r\n"
        with socket.create_connection(("127.0.0.1", port), timeout=20) as connection:
            connection.sendall(request.format("keep-alive").encode())
            answers = connection.recv(1)
            for worker in children_of(server):
                os.kill(worker, signal.SIGKILL)
            connection.sendall(request.format("close").encode())
            answers += b"".join(iter(lambda: connection.recv(4096), b""))
    assert answers.count(b"200 OK") == 2


def test_titles_stay_text_in_a_csv():
    with client_of(hostile_model()) as client:
        text = client.get("/api/recommend?user=7&format=csv").text
    assert pd.read_csv(io.StringIO(text))["title"].str.startswith("'=").all()


def test_schemathesis_finds_no_fault(model, model_file, tmp_path):
    """Made-up ids would end at 404, so most requests get real ones."""
    (tmp_path / "schemathesis.toml").write_text(
        f"""
        [dictionaries]
        users = {{ values = ["7"] }}
        items = {{ values = {top(model, "7", 14)} }}
        [parameters]
        user = {{ dictionary = "users", probability = 0.8 }}
        item = {{ dictionary = "items", probability = 0.8 }}
        "body.user" = {{ dictionary = "users", probability = 0.8 }}
        "body.item" = {{ dictionary = "items", probability = 0.8 }}
        """
    )
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    with serving(model_file) as address:
        line = [Path(sys.executable).with_name("schemathesis"), "run", f"{address}openapi.json"]
        line += ["--checks", checks, "--phases", "fuzzing", "--max-examples", "25", "--seed", "0"]
        result = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
