"""Random graphs, random edits, and brute force through the public `what_if`."""

import re
import signal
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import psutil
import torch

import kgcausal as kc

HOSTILE = '<img src=x onerror="alert(1)"></td>{{ 7*7 }}'
QUIET_CHROMIUM = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


def random_tables(seed, users=8, items=16, attributes=4):
    """Includes a user and an item with no edges, and attributes that only one item has."""
    rng = np.random.default_rng(seed)
    rows = [
        (f"u{user}", f"i{item}")
        for user in range(users)
        for item in rng.choice(items - 1, rng.integers(1, 7), replace=False)
    ]
    pairs = [(relation, f"{relation}{n}") for relation in "abc" for n in range(4)]
    held = [
        (f"i{item}", *pairs[place])
        for item in range(items - 1)
        for place in rng.choice(len(pairs), rng.integers(0, attributes + 1), replace=False)
    ]
    facts = [(f"a{n}", "country", f"x{n % 2}") for n in range(3)] + [("x0", "region", "north")]
    return {
        "interactions": pd.DataFrame(rows, columns=["user", "item"]),
        "attributes": pd.DataFrame(
            [*held, ("i0", "a", "rare")], columns=["item", "relation", "value"]
        ),
        "triples": pd.DataFrame(facts, columns=["head", "relation", "tail"]),
        "items": pd.DataFrame({"item": [f"i{item}" for item in range(items)]}),
        "users": pd.DataFrame(
            {
                "user": [f"u{u}" for u in range(users + 1)],
                "gender": np.resize(["F", "M"], users + 1),
            }
        ),
        "features": {"audio": pd.DataFrame({"item": ["i0", "i1"], "x": [0.5, 1.5]})},
    }


@cache
def random_model(seed, attributes=4, **settings):
    graph = kc.KnowledgeGraph.from_tables(**random_tables(seed, attributes=attributes))
    links = {} if settings.get("plain") else {"link_weight": 0.5}
    return kc.LightGCN(seed=seed, dim=6, max_steps=5, device="cpu", **links | settings).fit(graph)


TIMED_FORMS = {
    "order": {"recency": 0.8},
    "repeats": {"repeats": True},
    "weights": {"weight": "plays"},
    "all": {"recency": 0.8, "repeats": True, "weight": "plays", "trend_weight": 0.3},
    "deep": {"recency": 0.8, "layers": 2},
    "deep weights": {"weight": "plays", "repeats": True, "layers": 2},
    "paper's": {"weight": "plays", "plain": True},
}


@cache
def timed_model(form, seed):
    """With baskets, repeated rows, disliked ones, and for odd seeds an update that fades."""
    tables, rng, settings = random_tables(seed), np.random.default_rng(seed), TIMED_FORMS[form]
    rows = tables["interactions"].sample(70, replace=True, random_state=seed)
    tables["interactions"] = rows.assign(
        timestamp=10 * rng.integers(5, size=70),
        plays=rng.integers(6, size=70),
        rating=rng.choice([1, 5], 70, p=[0.1, 0.9]),
    )
    links = {} if "plain" in settings else {"link_weight": 0.5}
    model = kc.LightGCN(seed=seed, dim=6, steps=5, device="cpu", **links | settings)
    model.fit(kc.KnowledgeGraph.from_tables(**tables, min_rating=4))
    if "recency" in settings:
        model = model.with_weights(model.weights | {"recency": torch.tensor([0.8, 0.7, 15.0])})
    new = pd.DataFrame({"user": ["u0", "u5"], "item": "i14", "rating": 5, "timestamp": 25})
    return model.update(new, keep=0.3) if seed % 2 else model


def every_edit(graph):
    """All single edits that the graph allows, by form."""
    forms = {}

    def add(form, op, **names):
        forms.setdefault((form, op), []).append({"op": op, **names})

    for user in graph.users:
        for item in graph.items:
            add("row", "remove" if item in graph.history(user) else "add", user=user, item=item)
    layers = (
        ("item", graph.items, graph.item_attributes, graph.attributes),
        ("user", graph.users, graph.user_attributes, graph.user_vocabulary),
        ("head", graph.attributes.values, graph.facts, graph.attributes),
    )
    for key, sources, edges, vocabulary in layers:
        pairs = [vocabulary[n] for n in range(len(vocabulary))]
        for position, source in enumerate(sources):
            own = [pairs[n] for n in edges.of(position)]
            for relation, value in pairs:
                names = {key: source, "relation": relation, "value": value}
                add(key, "remove" if (relation, value) in own else "add", **names)
                if (relation, value) in own and key != "head":
                    add(f"every {key}", "remove", relation=relation, value=value, side=key)
                for other in pairs:
                    if (relation, value) in own and other[0] == relation and other not in own:
                        add(key, "replace", **names, new_value=other[1])
    add("modality", "remove", item="i0", modality="audio")
    return forms


FORMS = [{}, {"user_attributes": "gender"}, {"plain": True}]


def candidates_for(graph, user, rng):
    forms = every_edit(graph)
    single = [[edits[rng.integers(len(edits))]] for edits in forms.values()]
    mixed = [[single[n][0] for n in rng.choice(len(single), 4, replace=False)] for _ in range(6)]
    rows, own = forms["row", "remove"], lambda edit: edit["user"] == user
    item = rows[0]["item"]
    emptied = [
        list(filter(own, rows)),
        [edit for edit in rows if edit["item"] == item],
        [edit for edit in forms["item", "remove"] if edit["item"] == item],
        [edit for edit in forms["user", "remove"] if own(edit)],
    ]
    added = [edit for edit in forms["row", "add"] if own(edit) or edit["item"] == "i15"]
    return [[], *single, *mixed, *emptied, added[:2], added[-2:], emptied[0] + added[:3]]


def scores_after(model, user, edits):
    """By the plain forward pass; minus infinity for the items that the list leaves out."""
    listed = model.what_if(edits).recommend(user, k=len(model.graph.items))
    return listed.set_index("item").score.reindex(list(model.graph.items), fill_value=-np.inf)


def top(model, user, k, edits=()):
    graph = model.graph
    items = model.what_if(edits).lists(graph.users.positions(user), k).items[0]
    return [graph.items[item] for item in items if item >= 0]


def reached(graph, item, hops=1):
    """An item's attributes, and the facts within so many hops."""
    pairs = set(graph.attributes_of(item))
    for _ in range(hops - 1):
        heads = [graph.attributes.values.position(value) for _, value in pairs]
        pairs |= {graph.attributes[fact] for head in heads for fact in graph.facts.of(head)}
    return pairs


def without_taste(graph, user, pairs, hops=1):
    items = [item for item in graph.history(user) if reached(graph, item, hops) & set(pairs)]
    return [{"op": "remove", "user": user, "item": item} for item in items]


@cache
def base_rates(graph, hops=1):
    rows = [item for user in graph.users for item in graph.history(user)]
    counts = Counter()
    for item, count in Counter(rows).items():
        counts.update(dict.fromkeys(reached(graph, item, hops), count))
    return {pair: count / len(rows) for pair, count in counts.items()}


def is_commonplace(graph, user, pair, hops=1):
    rate, size = base_rates(graph, hops).get(pair, 0), len(graph.history(user))
    excess = len(without_taste(graph, user, [pair], hops)) - rate * size
    return rate >= 1 / 3 and (excess <= 0 or excess < 2 * (size * rate * (1 - rate)) ** 0.5)


def neighbours_of(graph):
    """Item neighbours, as a function of histories."""
    rows = graph.to_scipy().toarray().astype(float)
    rows /= np.sqrt(rows.sum(axis=0).clip(min=1))
    cosines = rows.T @ rows
    return lambda histories: np.array([cosines[graph.items.positions(h)].sum(0) for h in histories])


def assert_holds(model, why, hops=1):
    """The edits flip the item, no proper subset does, and the ranks are the real ones."""
    wanted = why.question == "why_not"
    edits = why.to_dict()["edits"]
    everything = len(model.graph.items)
    before, after = (top(model, why.user, everything, applied) for applied in ([], edits))
    assert (before.index(why.item) + 1, after.index(why.item) + 1) == (why.rank, why.new_rank)
    assert (why.new_rank <= why.k) == wanted
    gone, come = (before, after) if wanted else (after, before)
    assert why.replacement in set(gone[: why.k]) - set(come[: why.k])
    parts = [tuple(one.values()) for one in why.attributes] if why.kind == "taste" else edits
    for size in range(1, len(parts)):
        for subset in combinations(parts, size):
            if why.kind == "taste":
                subset = without_taste(model.graph, why.user, subset, hops)
            assert (why.item in top(model, why.user, why.k, subset)) != wanted


class Opaque(kc.LightGCN):
    """A model that kgcausal cannot look into, so every candidate takes a forward pass."""

    def score_users(self, users):
        return super().score_users(users)

    @classmethod
    def around(cls, model):
        opaque = cls(device="cpu", **model.settings.model_dump())
        opaque.weights = model.weights
        return opaque.with_graph(model.graph)


def write(folder, **files):
    """Keywords are file names, with __ for a dot. Returns the folder."""
    for name, content in files.items():
        path = folder / name.replace("__", ".")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def rows(graph, name):
    """One of a graph's tables, as a sorted list of tuples."""
    table = graph.tables().get(name, pd.DataFrame())
    return sorted(map(tuple, table.astype(object).fillna("").to_numpy().tolist()))


def assert_same_graph(one, other, skip=(), ordered=True):
    both = one.tables(), other.tables()
    for name in {*both[0], *both[1]} - {"features", *skip}:
        ours, theirs = (tables[name].sort_index(axis=1).astype(str) for tables in both)
        if not ordered:
            ours, theirs = (table.sort_values(list(table)) for table in (ours, theirs))
        assert ours.fillna("").to_dict("list") == theirs.fillna("").to_dict("list"), name
    np.testing.assert_equal(dict(one.features), dict(other.features))


@contextmanager
def serving(model_file, *options):
    """Run `kgcausal serve` on a free port, and check that Ctrl-C ends it cleanly."""
    line = [sys.executable, "-m", "kgcausal", "serve", model_file, "--port", "0", *options]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://\S+/", process.stderr.readline())[0]
            process.send_signal(signal.SIGINT)
            assert "Traceback" not in process.communicate(timeout=30)[1]
            assert process.returncode == 0
        finally:
            process.kill()


def children_of(pid):
    """But for the process that multiprocessing starts to track semaphores."""
    children = psutil.Process(pid).children()
    return [child.pid for child in children if "resource_tracker" not in str(child.cmdline())]


def hostile_model():
    """On films whose titles and attributes look like markup and formulas."""
    tables = kc.datasets.simulate_films(120, 80).tables
    tables["items"] = tables["items"].assign(title="=" + tables["items"]["title"] + HOSTILE)
    tables["attributes"] = tables["attributes"].assign(value=lambda t: "@" + t.value + HOSTILE)
    return kc.LightGCN(device="cpu", max_steps=20).fit(kc.KnowledgeGraph.from_tables(**tables))
