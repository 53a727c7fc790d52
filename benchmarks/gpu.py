"""All that is checked on a GPU, in one command. With `cpu`, the explanations alone."""

import subprocess
import sys
from pathlib import Path

import gowalla
from common import load, timed

import kgcausal as kc


def explanations(device):
    explainer = kc.Explainer(kc.LightGCN(device=device).fit(load("movielens-1m")))
    explainer.table()
    table, seconds = timed(explainer.table)
    print(f"{len(table) / seconds:,.0f} attribute explanations a second on {device}", flush=True)


if sys.argv[1:] == ["cpu"]:
    explanations("cpu")
else:
    explanations("cuda")
    gowalla.main("cuda")
    tests = [sys.executable, "-m", "pytest", "-k", "cuda"]
    sys.exit(subprocess.run(tests, cwd=Path(__file__).parents[1]).returncode)
