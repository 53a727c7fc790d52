"""Made-up miniatures of the public layouts. test_public_data.py loads the real ones."""

import hashlib
import io
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from helpers import assert_same_graph, rows, write

import kgcausal as kc
from kgcausal.base.errors import DataError
from kgcausal.io import public


def npy(values):
    np.save(stream := io.BytesIO(), np.array(values))
    return stream.getvalue()


FILM = [("1", "decade", "1990 to 1999"), ("1", "genre", "Action"), ("1", "genre", "Western")]
RATED = [("7", "1", 4.0, 99.0)]
LAYOUTS = {
    "u.data": (
        {
            "u.data": "7\t1\t4\t99\n",
            "u.item": f"1|Café (1995)|||x|0|1{'|0' * 16}|1\n".encode("latin-1"),
            "u.user": "7|24|F|writer|01002\n",
        },
        {
            "train": RATED,
            "attributes": FILM,
            "items": [("1", "Café (1995)")],
            "users": [("7", "24", "F", "writer", "01002")],
        },
    ),
    "ratings.dat": (
        {
            "ratings.dat": "7::1::4::99\n",
            "movies.dat": "1::Café: II (1995)::Action|Western\n".encode("latin-1"),
            "users.dat": "7::F::25::20::01002\n",
        },
        {"train": RATED, "attributes": FILM, "users": [("7", "25", "F", "writer", "01002")]},
    ),
    "ratings.csv": (
        {
            "ratings.csv": "userId,movieId,rating,timestamp\r\n7,1,4.0,99\r\n",
            "movies.csv": 'movieId,title,genres\n1,"Café, The (1995)",Action|Western\n'
            "2,B,(no genres listed)\n",
        },
        {"train": RATED, "attributes": FILM, "items": [("1", "Café, The (1995)"), ("2", "B")]},
    ),
    "recbole": (
        {
            "x.train.inter": "user_id:token\titem_id:token\trating:float\n7\t1\t4\n",
            "x.test.inter": "user_id:token\titem_id:token\trating:float\n8\t1\t2\n",
            "x.item": "item_id:token\tmovie_title:token_seq\tclass:token_seq\n1\tA B\tWar Crime\n",
            "x.net": "source_id:token\ttarget_id:token\n7\t8\n",
            "x.kg": "head_id:token\trelation_id:token\ttail_id:token\nm\tby\tp\np\tmade\tm\n",
            "x.link": "item_id:token\tentity_id:token\n1\tm\n",
        },
        {
            "attributes": [("1", "by", "p"), ("1", "class", "Crime"), ("1", "class", "War")],
            "items": [("1", "A B")],
            "friends": [("7", "8")],
            "test": [("8", "1", 2.0)],
        },
    ),
    "mmrec": (
        {
            "x.inter": "userID\titemID\tx_label\n0\t0\t0\n0\t1\t1\n0\t2\t2\n",
            "image_feat.npy": npy([[1.0], [np.nan], [3.0]]),
            "user_graph_dict.npy": b"a pickle, never opened",
        },
        {"train": [("0", "0")], "valid": [("0", "1")], "test": [("0", "2")]},
    ),
    "kgat": (
        {
            "train.txt": "0 0 1\n1 1 \n2\n",
            "test.txt": "0\n1 0\n",
            "kg_final.txt": "0 0 2\n1 0 2\n2 1 3\n",
            "entity_list.txt": "org_id remap_id\nDim Sum 2\nChina 3\n",
            "relation_list.txt": "org_id remap_id\nserves 0\nfrom 1\n",
            "item_list.txt": "org_id remap_id freebase_id\nB01 0 m.1\nB02 1 m.2\n",
        },
        {
            "train": [("0", "0"), ("0", "1"), ("1", "1")],
            "attributes": [("0", "serves", "Dim Sum"), ("1", "serves", "Dim Sum")],
            "triples": [("Dim Sum", "from", "China")],
        },
    ),
    "kgcn": (
        {
            "user_artists.dat": "userID\tartistID\tweight\n2\t51\t9\n2\t0\t1\n",
            "item_index2entity_id.txt": "51\t0\n",
            "kg.txt": "0\torigin\t5\n",
        },
        {"train": [("2", "0", 1.0), ("2", "51", 9.0)], "attributes": [("51", "origin", "5")]},
    ),
    "kgcn prepared": (
        {"ratings_final.txt": "0\t0\t1\n0\t1\t0\n", "kg_final.txt": "0\t0\t5\n"},
        {"train": [("0", "0", 1.0)], "attributes": [("0", "0", "5")]},
    ),
    "coat": (
        {
            "train.ascii": "0 4\n2 0\n",
            "test.ascii": "1 0\n0 0\n",
            "propensities.ascii": "0.1 0.2\n0.3 0.4\n",
            "user_item_features/item_features.ascii": "1 0\n0 1\n",
            "user_item_features/item_features_map.txt": "color:red\ncolor:blue",
        },
        {
            "train": [("0", "1", 4.0, 0.2), ("1", "0", 2.0, 0.3)],
            "test": [("0", "0", 1.0)],
            "attributes": [("0", "color", "red"), ("1", "color", "blue")],
        },
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_public_layout_loads_as_it_is_and_init_writes_its_manifest(run, tmp_path, name):
    files, expected = LAYOUTS[name]
    graph = kc.load(write(tmp_path, **files))
    assert {table: rows(graph, table) for table in expected} == expected
    run("init", tmp_path)
    assert_same_graph(kc.load(tmp_path / "graph.toml"), graph)


def test_an_array_row_is_an_item_and_pickles_are_refused(tmp_path):
    graph = kc.load(write(tmp_path, **LAYOUTS["mmrec"][0]))
    assert graph.has_modality("image").tolist() == [True, False, True]
    with pytest.raises(DataError, match=r"text.npy is no .npy array of numbers"):
        kc.load(write(tmp_path, text__npy=npy([[{}]])))


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A server on loopback, with a zip file in the place of MovieLens. Yields its requests."""
    (tmp_path / "site").mkdir()
    with zipfile.ZipFile(archive := tmp_path / "site" / "ml-100k.zip", "w") as files:
        files.writestr("ml-100k/u.data", "7\t1\t4\t99\n")
    checksum = f"md5:{hashlib.md5(archive.read_bytes()).hexdigest()}"
    known = replace(public.PUBLIC_SETS["movielens-100k"], checksum=checksum)
    monkeypatch.setitem(public.PUBLIC_SETS, "movielens-100k", known)
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(Handler, directory=archive.parent)
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("KGCAUSAL_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("KGCAUSAL_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.chdir(tmp_path)
        yield requests
        server.shutdown()


def test_a_public_set_is_downloaded_once_with_its_terms(mirror, run):
    assert "no commercial use" in run("inspect", "movielens-100k").err
    assert rows(kc.load("ml-100k"), "train") == RATED
    assert mirror == ["/ml-100k.zip"]


def test_a_bad_download_leaves_nothing(mirror, run, tmp_path):
    (tmp_path / "site" / "ml-100k.zip").write_bytes(b"something else")
    assert "checksum" in run("inspect", "movielens-100k", status=2).err
    assert "cannot download" in run("inspect", "coat", status=2).err
    assert "no public set (movielens-100k" in run("inspect", "movielens", status=2).err
    assert not [path for path in (tmp_path / "cache").iterdir() if path.is_dir()]
