"""Time and peak memory of loading large generated files, each in a fresh process."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyoxigraph
from common import show, timed

from kgcausal.io.rdf.files import read_triples

MEASURE = """
import json, re, sys, time
import kgcausal.io, pandas, rdflib
import kgcausal as kc
start = time.perf_counter()
result = eval(sys.argv[1])
seconds = time.perf_counter() - start
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
print(json.dumps([seconds, peak, str(result)[:100]]))
"""
RNG = np.random.default_rng(0)


def measure(code):
    return json.loads(subprocess.check_output([sys.executable, "-c", MEASURE, code]))


def interactions(path, rows, style):
    users, items = (
        RNG.integers(rows // 10, size=rows),
        (100_000 * RNG.random(rows) ** 2).astype(int),
    )
    times = RNG.integers(10**9, 17 * 10**8, size=rows)
    columns = {"user": users, "item": items, "rating": RNG.integers(2, 11, size=rows) / 2}
    if style == "text ids, ISO dates":
        for name, width in (("user", 14), ("item", 10)):
            columns[name] = pa.compute.utf8_lpad(
                pa.array(columns[name]).cast(pa.string()), width, "A"
            )
        times = times.astype("datetime64[s]")
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(pa.table(columns | {"timestamp": times}), path, options)


def triples(folder, films, kept, suffix):
    """Ten triples about each film, of which only some are in the catalogue."""
    folder.mkdir()
    (folder / "train.csv").write_text(
        "user,item\n" + "".join(f"{n % 99},{n}\n" for n in range(kept))
    )

    def lines():
        for film in range(films):
            head = f"<http://example.org/film/{film}>"
            yield f'{head} <http://www.w3.org/2000/01/rdf-schema#label> "Film {film}"@en .\n'
            for n, person in enumerate(RNG.integers(films // 2, size=9).tolist()):
                yield f"{head} <http://example.org/r{n % 4}> <http://example.org/p{person}> .\n"

    with (source := folder / "source").open("w") as stream:
        stream.writelines(lines())
    parsed = pyoxigraph.parse(path=source, format=pyoxigraph.RdfFormat.N_TRIPLES)
    pyoxigraph.serialize(parsed, folder / f"kg.{suffix}")
    source.unlink()


def main():
    with tempfile.TemporaryDirectory() as scratch:
        rows, path = [], Path(scratch, "interactions.csv")
        for size, style in ((10**6, "numbers"), (10**7, "numbers"), (10**7, "text ids, ISO dates")):
            interactions(path, size, style)
            seconds, peak, _ = measure(f"kc.load({str(path)!r})")
            floor, _, _ = measure(f"pandas.read_csv({str(path)!r}).shape")
            rows.append(
                {"Rows": f"{size:,}", "Cells": style, "Seconds": f"{seconds:.1f}"}
                | {"Peak MB": f"{peak:,.0f}", "pandas.read_csv alone, s": f"{floor:.1f}"}
            )
        show("CSV", rows)
        rows = []
        cases = [(2 * 10**5, 5000, suffix) for suffix in ("nt", "nq", "ttl", "rdf", "jsonld")]
        for number, (films, kept, suffix) in enumerate(
            [*cases, (10**5, 10**5, "nt"), (10**6, 5000, "nt")]
        ):
            triples(folder := Path(scratch, str(number)), films, kept, suffix)
            seconds, peak, _ = measure(f"kc.load({str(folder)!r})")
            _, streaming = timed(sum, map(len, read_triples(folder / f"kg.{suffix}", "utf-8")))
            rows.append(
                {"Syntax": suffix, "Triples": f"{10 * films:,}", "Kept": f"{10 * kept:,}"}
                | {"Streamed a second": f"{10 * films / streaming:,.0f}"}
                | {"Loaded a second": f"{10 * films / seconds:,.0f}", "Peak MB": f"{peak:,.0f}"}
            )
        show("RDF, from file to graph", rows)
        triples(folder := Path(scratch, "small"), 10**4, 10, "ttl")
        seconds, _, _ = measure(f"len(rdflib.Graph().parse({str(folder / 'kg.ttl')!r}))")
        print(f"\nrdflib parses Turtle at {10**5 / seconds:,.0f} triples a second.")


if __name__ == "__main__":
    main()
