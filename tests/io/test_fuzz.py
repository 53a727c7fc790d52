"""Damaged files load, or get a clear error. KGCAUSAL_FUZZ sets the number of tries for each."""

import contextlib
import gzip
import os
import random
import shutil

import pandas as pd
import pytest
import rdflib
from helpers import write
from test_layouts import LAYOUTS
from test_rdf import FILMS, PLAYS, PREFIXES

import kgcausal as kc
from kgcausal.graph.health import describe
from kgcausal.io.dialect import Conventions
from kgcausal.io.draft import write_draft

TRIES = int(os.environ.get("KGCAUSAL_FUZZ", "12"))
PIECES = [
    *(bytes([b]) for b in b'",;|\t\n\r \0\xff\\<>[]{}#=.-0'),
    b"::",
    b"1e999",
    b"nan",
    b"",
    b"9" * 30,
]
TABLE = 'user,item,rating,timestamp,note\n007,NA,3.5,2020-01-02,x\n8,b,4,15/01/1970,"y,z"\n'
TURTLE = PREFIXES + FILMS + "film:1 :cast [ :actor :kim ], ( 1 2 ) . :ann :likes film:1 ."
CASES = {name: files for name, (files, _) in LAYOUTS.items()} | {
    "table": {
        "train.csv": TABLE,
        "users.csv": "user,age\n8,3\n",
        "features/f.csv": "item,a\nb,1\n",
    },
    "gzip": {"train.csv.gz": gzip.compress(TABLE.encode(), mtime=0)},
    "parquet": {
        "train.parquet": pd.DataFrame(
            {"user": [1, 2], "item": ["a", "b"], "rating": 1.5}
        ).to_parquet()
    },
    "turtle": {"train.csv": PLAYS, "kg.ttl": TURTLE},
    **{
        name: {
            "train.csv": PLAYS,
            f"kg.{name}": rdflib.Graph().parse(data=PREFIXES + FILMS).serialize(format=syntax),
        }
        for name, syntax in {"nt": "nt", "rdf": "xml", "jsonld": "json-ld"}.items()
    },
}


def damaged(content, rng):
    for _ in range(rng.choice([1, 1, 2, 5])):
        start = rng.randrange(len(content) + 1)
        other = rng.randrange(len(content) + 1)
        piece = rng.choice([rng.choice(PIECES), rng.choice(PIECES), content[other : other + 12]])
        content = content[:start] + piece + content[start + rng.choice([0, 0, 1, 1, 4, 10**6]) :]
    return content


@pytest.mark.parametrize(
    "case", [*CASES, "games-spreadsheet", "games-triples", "games-turtle", "own.ttl"]
)
def test_damage_never_gives_a_traceback(games, tmp_path, case):
    data = tmp_path / "data"
    if case in CASES:
        write(data, **CASES[case])
    elif case == "own.ttl":
        kc.load(write(tmp_path / "source", **CASES["table"])).save_rdf(data / case)
    else:
        shutil.copytree(games.parent / case, data)
    paths = sorted(path for path in data.rglob("*") if path.is_file())
    for seed in range(TRIES):
        rng = random.Random(f"{case} {seed}")
        whole = (path := rng.choice(paths)).read_bytes()
        path.write_bytes(damaged(whole, rng))
        print(seed, path.name, path.read_bytes()[:700])
        with contextlib.suppress(kc.KgcausalError):
            describe(kc.load(data / case if case == "own.ttl" else data))
        if seed % 4 == 0:
            with contextlib.suppress(kc.KgcausalError):
                kc.load(write_draft(data, tmp_path / f"{seed}.toml", Conventions()))
        path.write_bytes(whole)
