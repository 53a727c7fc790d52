"""Outside models that score histories: functions, endpoints, implicit and LensKit."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
import torch
import urllib3
from fastapi.testclient import TestClient
from helpers import assert_holds, neighbours_of, serving, top
from implicit.als import AlternatingLeastSquares
from implicit.bpr import BayesianPersonalizedRanking
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

import kgcausal as kc
from kgcausal.server import create_app


@pytest.fixture(scope="module")
def graph(world):
    return world.graph


@pytest.fixture(scope="module")
def score(graph):
    return neighbours_of(graph)


@pytest.fixture(scope="module")
def outside(graph, score):
    return kc.from_function(score, graph)


def ranked(graph, score, count=None, kind=str):
    ids = np.array(list(graph.items)).astype(kind)
    return lambda histories: ids[np.argsort(-score(histories).round(8), kind="stable")[:, :count]]


def claims(model, users=("1", "2"), **options):
    whys = kc.Explainer(model).explain_all(users, **options)
    return [(why.item, why.status, why.edits, why.new_rank) for why in whys]


def test_histories_come_oldest_first_with_repeats_and_without_dislikes():
    rows = pd.DataFrame({"user": "u", "item": [*"cabad"], "timestamp": [3, 4, 2, 1, 5]})
    others = pd.DataFrame({"user": "v", "item": [*"ef"], "timestamp": 1})
    rows = pd.concat([rows, others]).assign(rating=[5, 5, 5, 5, 1, 5, 5])
    asked = []
    model = kc.from_function(
        lambda histories: asked.extend(histories) or np.ones((len(histories), 6)),
        kc.KnowledgeGraph.from_tables(rows, min_rating=4),
    )
    edits = [{"op": op, "user": "u", "item": item} for op, item in (("remove", "a"), ("add", "e"))]
    assert model.recommend("u")["item"].tolist() == ["e", "f"]
    model.what_if(edits).recommend("u"), model.recommend_for(["c", "a", "c"])
    assert asked[-3:] == [[*"abca"], [*"bce"], [*"cac"]]


FORMS = {
    "tensor": lambda graph, score: lambda h: torch.from_numpy(score(h)),
    "lists of floats": lambda graph, score: lambda h: score(h).tolist(),
    "sparse": lambda graph, score: lambda h: csr_matrix(score(h)),
    "table": lambda graph, score: (
        lambda h: pd.DataFrame(score(h), columns=[*graph.items]).iloc[:, ::-1]
    ),
    "ids": lambda graph, score: lambda h: ranked(graph, score)(h).tolist(),
    "ids as numbers": lambda graph, score: ranked(graph, score, kind=int),
    "a hundred ids": lambda graph, score: ranked(graph, score, 100, int),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_answer_gives_the_same_lists(graph, score, outside, form):
    model = kc.from_function(FORMS[form](graph, score), graph)
    assert top(model, "7", 10) == top(outside, "7", 10) and not model.reads_order


def test_whole_numbers_can_be_scores(graph):
    counts = graph.to_scipy().sum(axis=0).astype(int)
    model = kc.from_function(lambda histories: [counts] * len(histories), graph)
    assert model.recommend_for(["1"], k=1)["score"][0] == counts.max()


@pytest.mark.parametrize("count", [None, 60, 25])
def test_ranked_lists_are_enough(graph, score, count):
    model = kc.from_function(ranked(graph, score, count), graph)
    found = [why for why in kc.Explainer(model).explain_all(["1", "2", "3"]) if why.found]
    assert sum(why.kind == "taste" for why in found) >= 3
    for why in found:
        after = top(model, why.user, 300, why.edits)
        if why.item in after:
            assert_holds(model, why)
        else:
            assert why.new_rank == 300 and "to unranked" in why.text
    unlisted = next(
        i
        for i in graph.items
        if i not in top(model, "1", 10)
        and i not in top(kc.from_function(score, graph), "1", 100)
        and (0, graph.items.position(i)) not in graph.seen
    )
    assert kc.Explainer(model).why_not("1", unlisted, max_edits=1).question == "why_not"


def test_why_not_adds_in_the_order_that_was_scored(graph, score):
    def fading(histories):
        return score([h[-1:] for h in histories]) + score([h[-3:] for h in histories])

    model = kc.from_function(fading, graph)
    whys = [kc.Explainer(model).why_not("7", item) for item in top(model, "7", 120)[20::20]]
    assert model.reads_order and any(why.found for why in whys)
    for why in (why for why in whys if why.found):
        assert_holds(model, why)


def test_calls_are_batched_and_shared_across_a_list(graph, score):
    calls = []
    model = kc.from_function(lambda h: calls.append(h) or score(h), graph, batch_size=100)
    items, explainer = top(model, "7", 10), kc.Explainer(model)
    calls.clear()
    alone = [explainer.explain("7", item, kind="history") for item in items]
    separately = sum(map(len, calls))
    calls.clear()
    assert list(explainer.explain_all("7", kind="history")) == alone
    histories = [tuple(history) for call in calls for history in call]
    assert len(set(histories)) == len(histories) < 0.8 * separately
    assert len(calls) < 40 and max(map(len, calls)) <= 100


def test_a_model_that_fails_on_an_empty_history_is_not_sent_one(world, score):
    rows = pd.concat([world.tables["interactions"], pd.DataFrame({"user": ["lone"], "item": "50"})])
    graph = kc.KnowledgeGraph.from_tables(rows)
    model = kc.from_function(lambda histories: score([[h[-1]] for h in histories]), graph)
    why = next(kc.Explainer(model).explain_all("lone"))
    assert why.status == "none_exists" and "leave it at least one item" in why.scope


def test_it_is_audited_and_fixed(outside):
    before = kc.audit(outside, ["gender"], ["popularity"]).gini
    fixed = kc.fix(outside, "exposure", "popularity", strength=0.5).model
    assert kc.audit(fixed).gini < before - 0.02
    assert_holds(fixed, next(why for why in kc.Explainer(fixed).explain_all("7") if why.found))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda h: np.ones((len(h), 7)), "7 scores for a history, and the graph has 300"),
        (lambda h: np.ones((1, 300)), "1 answers for 16 histories"),
        (lambda h: np.full((len(h), 300), np.nan), "NaN"),
        (lambda h: [["1", "tt0133"]] * len(h), "'tt0133', which the graph lacks"),
        (lambda h: ["1"] * len(h), "a row of scores, or a list of item ids"),
        (lambda h: [[("1", 0.5)]] * len(h), "which the graph lacks"),
        (lambda h: None, "not None"),
        (lambda h: np.random.default_rng().random((len(h), 300)), "other scores each time"),
        ("als", "a function of histories"),
    ],
)
def test_bad_functions_are_named(graph, function, cause):
    with pytest.raises(kc.KgcausalError, match=cause):
        kc.from_function(function, graph)


@contextmanager
def endpoint(answer):
    """`answer` takes the histories and the headers, and gives a status and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status, body = answer(asked["histories"], self.headers)
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/rank?key=secret"
        server.shutdown()


def test_an_endpoint_gives_the_functions_answers_despite_faults(graph, score, outside):
    sizes = []

    def answer(histories, headers):
        sizes.append(len(histories))
        time.sleep(1.5 * (len(sizes) == 5))
        if headers["X-Key"] != "k" or len(sizes) % 9 == 0:
            return 503, {}
        return 200, {"scores": score(histories).tolist()}

    with endpoint(answer) as url:
        model = kc.from_endpoint(url, graph, headers={"X-Key": "k"}, batch_size=40, timeout=1)
        assert claims(model, "1") == claims(outside, "1")
    assert max(sizes) == 40 and len(sizes) > 9


@pytest.mark.parametrize(
    ("reply", "cause", "requests"),
    [
        ((500, {}), "status 500", 2),
        ((401, {}), "status 401", 1),
        ((307, {}), "status 307", 1),
        ((200, b"<html>"), "other than JSON", 1),
        ((200, {"result": []}), '"items" or', 1),
        (None, "no answer .ReadTimeoutError", 2),
    ],
)
def test_an_endpoints_faults_are_named(graph, reply, cause, requests):
    asked = []
    with (
        endpoint(lambda *_: asked.append(1) or reply or time.sleep(1)) as url,
        pytest.raises(kc.KgcausalError, match=cause) as raised,
    ):
        kc.from_endpoint(url, graph, retries=1, timeout=5 if reply else 0.2)
    assert len(asked) == requests and "secret" not in str(raised.value)


def test_a_cap_holds_across_the_servers_workers(graph, score):
    asked, lists = [], ranked(graph, score, 100)
    with endpoint(lambda h, _: asked.append(1) or (200, {"items": lists(h).tolist()})) as url:
        model = kc.from_endpoint(url, graph, max_calls=40)
        question = f"/api/explain?user=7&item={top(model, '7', 10)[-1]}"
        with TestClient(create_app(model, workers=2), "http://127.0.0.1") as client:
            replies = [client.get(question) for _ in range(12)]
    assert replies[0].json()["status"] == "found" and len(asked) == 40
    assert replies[-1].status_code == 429 and "max_calls" in replies[-1].text


def test_commands_take_a_function_or_an_address(graph, score, outside, run, tmp_path, monkeypatch):
    (data := tmp_path / "data").mkdir()
    for name, table in graph.tables().items():
        table.to_csv(data / f"{name}.csv", index=False)
    (tmp_path / "mine.py").write_text(
        f"import kgcausal as kc, helpers\nprint('loading')\ngraph = kc.load({str(data)!r})\n"
        "score = helpers.neighbours_of(graph)\nmodel = kc.from_function(score, graph)\n"
    )
    monkeypatch.setenv("KGCAUSAL_ENDPOINT_TOKEN", "t")
    expected, mine = (
        [why.summary for why in kc.Explainer(outside).explain_all(7)],
        tmp_path / "mine.py",
    )

    def answer(histories, headers):
        return 200 + 201 * (headers["Authorization"] != "Bearer t"), score(histories).tolist()

    with endpoint(answer) as url:
        for model in ([f"{mine}:model"], [f"{mine}:score", "--data", data], [url, "--data", data]):
            lines = run("explain", *model, "--user", 7).out.splitlines()
            assert [json.loads(line)["summary"] for line in lines] == expected
    assert "NDCG" in run("evaluate", f"{mine}:model").out
    assert json.loads(run("audit", f"{mine}:score", "--data", data).out)["gini"] > 0
    rated = run("audit", f"{mine}:score", "--data", data, "--min-rating", 4, status=2)
    assert "no 'rating' column" in rated.err
    for model, cause in (
        (f"{mine}:score", "needs --data"),
        (f"{mine}:x", "no 'x'"),
        (mine, "as in"),
    ):
        assert cause in run("recommend", model, status=2).err


@pytest.mark.parametrize("shuffled", [False, True])
def test_implicits_als_gives_its_own_lists(world, shuffled):
    rows = world.tables["interactions"].assign(plays=lambda rows: 1 + rows["item"] % 5)
    graph = kc.KnowledgeGraph.from_tables(rows, attributes=world.tables["attributes"])
    ids = (
        np.random.default_rng(0).permutation(list(graph.items))
        if shuffled
        else np.array(list(graph.items))
    )
    matrix = graph.to_scipy()[:, graph.items.positions(ids)]
    matrix = csr_matrix(matrix * (1 + ids.astype(int) % 5) if shuffled else matrix, dtype="float32")
    with threadpool_limits(1, "blas"):
        als = AlternatingLeastSquares(24, 3, alpha=2, random_state=0, use_gpu=False)
        als.fit(matrix, show_progress=False)
    model = kc.from_implicit(
        als, graph, **({"item_ids": ids, "confidence": "plays"} if shuffled else {})
    )
    for user in range(5):
        theirs = als.recommend(user, matrix[user], recalculate_user=True)[0]
        assert top(model, graph.users[user], 10) == ids[theirs].tolist()
    found = [why for why in kc.Explainer(model).explain_all(["1", "2"]) if why.found]
    assert any(why.kind == "taste" for why in found)
    for why in found:
        assert_holds(model, why)


def test_what_implicit_cannot_do_is_named(graph, games):
    with threadpool_limits(1, "blas"):
        als, bpr = (
            AlternatingLeastSquares(4, use_gpu=False),
            BayesianPersonalizedRanking(use_gpu=False),
        )
        for model, cause in ((als, "not fitted"), (bpr, "cannot score a changed history")):
            with pytest.raises(kc.KgcausalError, match=cause):
                kc.from_implicit(model, graph)
        als.fit(csr_matrix(kc.load(games).to_scipy()), show_progress=False)
    with pytest.raises(kc.KgcausalError, match="20 items and the graph 300"):
        kc.from_implicit(als, graph)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["als", "neighbours"])
def test_lenskit_gives_its_own_lists(graph, name):
    lenskit = pytest.importorskip("lenskit")
    from lenskit.als import ImplicitMFScorer
    from lenskit.data import ItemList, from_interactions_df
    from lenskit.knn import ItemKNNScorer

    scorer = (
        ImplicitMFScorer(embedding_size=16) if name == "als" else ItemKNNScorer(feedback="implicit")
    )
    rows = graph.tables()["train"][["user", "item"]].astype(str).astype(int)
    pipeline = lenskit.topn_pipeline(scorer)
    pipeline.train(from_interactions_df(rows.add_suffix("_id")))
    model = kc.from_lenskit(pipeline, graph)
    history = graph.history("7")
    theirs = lenskit.recommend(pipeline, ItemList(list(map(int, history))), 10).ids()
    assert model.recommend_for(history)["item"].tolist() == list(map(str, theirs))
    assert_holds(
        model,
        next(why for why in kc.Explainer(model).explain_all(range(1, 5)) if why.kind == "taste"),
    )


def test_als_that_has_used_threads_is_served(tmp_path, monkeypatch):
    """Its OpenMP hangs in a forked worker, unless that keeps to one thread."""
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    (tmp_path / "mine.py").write_text(
        "import kgcausal as kc, implicit.als, scipy.sparse, warnings\n"
        "warnings.simplefilter('ignore')\n"
        "graph = kc.datasets.simulate_films(100, 80).graph\n"
        "als = implicit.als.AlternatingLeastSquares(8, num_threads=2, use_gpu=False)\n"
        "als.fit(scipy.sparse.csr_matrix(graph.to_scipy()), show_progress=False)\n"
        "model = kc.from_implicit(als, graph)\n"
    )
    with serving(f"{tmp_path / 'mine.py'}:model", "--workers", "1") as address:
        reply = urllib3.request("GET", f"{address}api/recommend?user=7", timeout=30, retries=False)
    assert len(reply.json()["items"]) == 10
