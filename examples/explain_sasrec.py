"""Explain RecTools' SASRec, which needs numpy 1 and so is served from an environment of its own.

python -m venv rectools && rectools/bin/pip install "rectools[torch]"
rectools/bin/python examples/serve_sasrec.py DATA/train.csv &
python examples/explain_sasrec.py DATA USER
"""

import sys

import kgcausal as kc

data, user = sys.argv[1:]
model = kc.from_endpoint("http://127.0.0.1:8765", kc.load(data), batch_size=256)
for why in kc.Explainer(model).explain_all(user):
    print(f"{why.rank}. {model.graph.title(why.item)}: {why.summary}")
