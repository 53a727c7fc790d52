"""Train RecTools' SASRec on a table of user, item and timestamp, and serve its ranked lists.

It needs RecTools, and not kgcausal. explain_sasrec.py is the other half.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

import pandas as pd
from rectools.dataset import Dataset
from rectools.models import SASRecModel

LISTED = 200  # well over k, since kgcausal leaves out what the user already has


def dataset(rows):
    rows = rows.rename(columns={"user": "user_id", "item": "item_id"})
    return Dataset.construct(
        rows.assign(weight=1.0, datetime=pd.to_datetime(rows.timestamp, unit="s"))
    )


def ranked(histories):
    rows = [
        (user, item, step)
        for user, items in enumerate(histories)
        for step, item in enumerate(items)
    ]
    if not rows:
        return [[] for _ in histories]
    asked = dataset(pd.DataFrame(rows, columns=["user", "item", "timestamp"]))
    lists = model.recommend(asked.user_id_map.external_ids, asked, LISTED, filter_viewed=False)
    items = lists.groupby("user_id").item_id.agg(list)
    return [items.get(user, []) for user in range(len(histories))]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps({"items": ranked(asked["histories"])}).encode()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)


model = SASRecModel(n_blocks=1, n_heads=1, n_factors=64, session_max_len=50, epochs=20, lr=0.005)
model.fit(dataset(pd.read_csv(sys.argv[1], dtype={"item": str})))
print("Serving", flush=True)
HTTPServer(("127.0.0.1", 8765), Handler).serve_forever()
