"""Load every folder in published/, and compare its counts with its publisher's."""

import gzip

import pandas as pd
import rdflib
import scipy.io
from common import DATA, show, timed

import kgcausal as kc
from kgcausal.graph.health import describe
from kgcausal.io.layouts import recognise
from kgcausal.io.rdf.files import read_triples

PUBLISHED = DATA / "published"


def recbole_with_the_corrected_links():
    manifest = recognise(PUBLISHED / "ml-100k-recbole", "utf-8").manifest
    manifest["knowledge"]["links"] = "../ml-100k-recbole-fix/ml-100k.link"
    return kc.load(PUBLISHED / "ml-100k-recbole", manifest=manifest)


def filmtrust():
    manifest = {
        "interactions": {"file": "ratings.txt", "header": ["user", "item", "rating"]},
        "friends": {"file": "trust.txt", "header": ["user", "friend", "trust"]},
    }
    return kc.load(PUBLISHED / "filmtrust", manifest=manifest)


def ciao():
    rows = scipy.io.loadmat(PUBLISHED / "ciao" / "rating_with_timestamp.mat")["rating"]
    rows = pd.DataFrame(rows, columns=["user", "item", "value", "rating", "helpful", "timestamp"])
    trust = scipy.io.loadmat(PUBLISHED / "ciao" / "trustnetwork.mat")["trustnetwork"]
    return kc.KnowledgeGraph.from_tables(
        rows[["user", "item", "rating", "timestamp"]],
        attributes=rows[["item", "value"]].assign(relation="category"),
        friends=pd.DataFrame(trust, columns=["user", "friend"]),
    )


def open_bandit(policy="bts"):
    """It has no user ids, so each impression is a user of its own."""
    columns = {"user": "#", "propensity": "propensity_score"}
    features = [f"item_feature_{n}" for n in (1, 2, 3)]
    manifest = {
        "interactions": {"file": f"{policy}.csv.gz", "columns": columns},
        "items": {"file": "item_context.csv", "attributes": features},
    }
    return kc.load(PUBLISHED / "open-bandit", manifest=manifest)


def rdf(files, predicate):
    """These have no users, so one of their own predicates stands in for interactions."""
    manifest = {
        "interactions": {"file": files, "predicate": predicate},
        "knowledge": {"file": files},
    }
    return lambda: kc.load(PUBLISHED / "rdf", manifest=manifest)


LOADERS = {
    "ml-100k-recbole-fix": recbole_with_the_corrected_links,
    "filmtrust": filmtrust,
    "ciao": ciao,
    "open-bandit": open_bandit,
    "rdf: Turtle": rdf(["music.ttl.gz", "music_schema.ttl"], "track"),
    "rdf: RDF/XML": rdf(["films.rdf", "directors.rdf", "starring.rdf"], "starring"),
    "rdf: N-Triples": rdf(["linkedmdb.nt"], "made"),
    "rdf: N-Quads": rdf(["30kmoviedata.nq.gz"], "directed_by"),
}
# From each set's README or paper, or for a derived folder from the data folder's README.
STATED = {
    "ml-100k": {"users": 943, "items": 1682, "interactions": 100_000},
    "ml-1m-head": {"users": 6040, "items": 3883, "interactions": 30_000},
    "ml-100k-recbole": {
        "users": 943,
        "items": 1682,
        "interactions": 100_000,
        "triples read": 91_631,
    },
    "ml-100k-recbole-fix": {"users": 943, "items": 1682, "interactions": 100_000},
    "kgcn-music": {"interactions": 92_834, "linked items": 3846, "triples read": 15_518},
    "gowalla": {"users": 29_858, "items": 40_981, "interactions": 1_027_370},
    "coat": {"users": 290, "items": 300, "interactions": 6960 + 4640},
    "adressa": {"users with test": 13_485, "items": 744, "interactions": 116_321},
    "lastfm-multimodal": {"items": 1425, "interactions": 56_345},
    "filmtrust": {"items": 2071, "rows read": 35_497, "friends": 1853},
    "ciao": {},  # its README states no counts
    "open-bandit": {"items": 80, "interactions": 10_000},
    **{name: {} for name in LOADERS if name.startswith("rdf")},
}


def load(name):
    return LOADERS[name]() if name in LOADERS else kc.load(PUBLISHED / name)


def counts(graph):
    facts = describe(graph)

    def read(table):
        return sum(file["rows"] for file in facts["files"] if file["table"] == table)

    return facts | {
        "triples read": read("triples"),
        "rows read": read("interactions"),
        "linked items": sum(link["items"] for link in facts["links"]),
        "users with test": len({*graph.users, *graph.test["user"]}),
    }


def main():
    rows = []
    for name, stated in STATED.items():
        graph, seconds = timed(load, name)
        found = counts(graph)
        shown = ("users", "items", "interactions", "attributes", "triples read", "friends")
        differences = [
            f"{key} {found[key]:,}, not {n:,}" for key, n in stated.items() if found[key] != n
        ]
        rows.append(
            {"Folder": name}
            | {key.capitalize(): f"{found[key]:,}" for key in shown}
            | {"Signal z": found["attribute_signal"]["z"] or "", "Seconds": f"{seconds:.1f}"}
            | {"As stated": "; ".join(differences) or ("yes" if stated else "")}
        )
    show("Published folders", rows)

    rows = []
    for path in sorted((PUBLISHED / "rdf").glob("*.[rnt][dt]*")):
        ours = pd.concat(block.to_pandas() for block in read_triples(path, "utf-8"))
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as stream:
            theirs = rdflib.Graph().parse(
                stream, format=rdflib.util.guess_format(path.name.removesuffix(".gz"))
            )
        rows.append(
            {
                "File": path.name,
                "Distinct triples": len(ours.drop_duplicates()),
                "By rdflib": len(theirs),
            }
        )
    show("RDF files beside rdflib's parsers", rows)


if __name__ == "__main__":
    main()
