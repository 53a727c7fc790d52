"""`kgcausal serve` on movielens-1m over loopback. The client shares the server's cores."""

import asyncio
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import psutil
from common import fitted, show

import kgcausal as kc

CONNECTIONS, ROUNDS, REQUESTS, COMPARED = 16, 4, 5000, 2000


async def connection(port, requests, results):
    """The least HTTP that will do, since a full client would cost more than the answers."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    for user, item in requests:
        start, query = time.perf_counter(), urlencode({"user": user, "item": item})
        writer.write(f"GET /api/explain?{query} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode())
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        results[user, item] = time.perf_counter() - start, int(head.split()[1]), body
    writer.close()


async def load_test(port, pairs):
    requests, results, start = iter(pairs), {}, time.perf_counter()
    await asyncio.gather(*(connection(port, requests, results) for _ in range(CONNECTIONS)))
    return results, time.perf_counter() - start


def megabytes(server):
    """Of all its processes, with shared pages counted once."""
    return sum(p.memory_full_info().pss for p in (server, *server.children())) / 2**20


def main(file):
    model = fitted("movielens-1m")
    model.save(file)
    pairs = model.recommend()[["user", "item"]].sample(ROUNDS * REQUESTS, random_state=0)
    line = [sys.executable, "-m", "kgcausal", "serve", file, "--port", "0"]
    server, rows = psutil.Popen(line, stderr=subprocess.PIPE, text=True), []
    try:
        port = int(re.search(r":(\d+)/", server.stderr.readline())[1])
        asyncio.run(load_test(port, pairs.to_numpy()[:1]))
        for part in np.split(pairs.to_numpy(), ROUNDS):
            results, seconds = asyncio.run(load_test(port, part))
            times, statuses, _ = zip(*results.values(), strict=True)
            rows.append(
                {"a second": f"{len(results) / seconds:.0f}"}
                | {
                    f"{p}th percentile, ms": f"{1e3 * np.percentile(times, p):.0f}"
                    for p in (50, 99)
                }
                | {"errors": sum(status != 200 for status in statuses)}
                | {"memory, MB": f"{megabytes(server):.0f}"}
            )
    finally:
        server.terminate()
    show(f"Rounds of {REQUESTS:,} different requests at {CONNECTIONS} connections", rows)
    explainer, sample = kc.Explainer(model), list(results)[:COMPARED]
    same = sum(json.loads(results[p][2]) == explainer.explain(*p).to_dict() for p in sample)
    print(f"\n{same:,} of {len(sample):,} answers equal the library's.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch) / "model.kgc")
