"""How many recommendations get an explanation, whether it holds and lasts, and how long it takes.

Name parts to run only those: default, other_data, with_time, outside, speed, others, summaries.
"""

import re
import sys
from itertools import combinations, product

import numpy as np
import pandas as pd
from common import OTHERS, REFERENCE, fitted, load, show, some_users, timed, whole_log
from outside_models import trainers

import kgcausal as kc
from kgcausal.explain import quality
from kgcausal.explain.quality import is_listed

USERS, JUDGED = 1000, 210  # so many found explanations are judged
RETRAININGS, TOGETHER = 21, 10
WORDS = {
    "lastfm": kc.Wording(verb="listened to", item="artist", items="artists"),
    **dict.fromkeys(REFERENCE[:2], kc.Wording(verb="watched", item="film", items="films")),
}


def holds(model, why):
    """By plain forward passes: the edits flip the item, and no proper subset does."""
    question, graph = (model, why.user, why.item, why.k), model.graph
    parts = [[edit] for edit in why.edits]
    if why.kind == "taste":
        parts = [
            [edit for edit in why.edits if tuple(one.values()) in graph.attributes_of(edit.item)]
            for one in why.attributes
        ]
    subsets = (s for size in range(1, len(parts)) for s in combinations(parts, size))
    return not is_listed(*question, why.edits) and all(is_listed(*question, s) for s in subsets)


def is_bland(why):
    words = r"(decade|language|country) .*|subject (\d{4}s?|[\w-]+-language|American|British) films"
    names = [" ".join(one.values()) for one in why.attributes]
    return bool(names) and all(re.fullmatch(words, name) for name in names)


def table_of(results):
    rows = [(w.kind, w.status, w.minimality, w.search, len(w.summary.split())) for w in results]
    table = pd.DataFrame(rows, columns=["kind", "status", "minimality", "search", "words"])
    return table.assign(found=table.status == "found", minimum=table.minimality == "minimum")


def judged(model, users, train=None, retrainings=RETRAININGS, count=JUDGED):
    results = list(kc.Explainer(model).explain_all(some_users(model, users)[0], jobs=1))
    table, rng = table_of(results), np.random.default_rng(0)
    found = [results[row] for row in rng.permutation(np.flatnonzero(table.found))]
    sample = found[:count]
    figures = quality(model, sample, train=train, retrainings=retrainings, together=TOGETHER)
    row = {
        "found or popular": table.status.isin(["found", "popular"]).mean(),
        **{f"`{kind}`": (table.kind == kind).mean() for kind in ("taste", "history", "attribute")},
        "`popular`": (table.status == "popular").mean(),
        "only a date, language or country": np.mean([is_bland(why) for why in found]),
        "by the sampler": (table.search[table.found] == "policy").mean(),
        "`minimum`": table.minimum[table.found].mean(),
        "random flips": figures["random_flips"],
        "other seed": figures["survives_seed"],
        "retraining": figures["survives_retraining"],
        "control": figures["retraining_control"],
    }
    return {name: "-" if share is None else f"{share:.1%}" for name, share in row.items()} | {
        "retrained": figures["retrained"],
        "hold and are minimal": f"{sum(holds(model, why) for why in sample)} of {len(sample)}",
        "words, 95th percentile": f"{table.words.quantile(0.95):.0f}",
    }


def default():
    for name in REFERENCE:
        model = fitted(name)
        by_attribute = kc.Explainer(model).table(some_users(model, USERS)[0]).status == "found"
        row = {
            "data": name,
            **judged(model, USERS),
            "`attribute` alone": f"{by_attribute.mean():.1%}",
        }
        show("The default model", [row])


def other_data():
    rows = [{"data": name, **judged(fitted(name), 100, retrainings=0, count=60)} for name in OTHERS]
    show("On other data", rows)


def with_time():
    for name, task in product(REFERENCE[:2], ("future", "next")):
        model = kc.LightGCN(task=task).fit(whole_log(name))
        users = some_users(model, 300)[0]
        results, seconds = timed(list, kc.Explainer(model).explain_all(users))
        row = {"data": name, "task": task, "reads order": "yes" if model.reads_order else "no"}
        row |= judged(model, 300, retrainings=RETRAININGS * (name == REFERENCE[0]))
        row["called trending"] = f"{np.mean([why.trending for why in results]):.1%}"
        show("With time", [row | {"ms": f"{seconds / len(results) * 1e3:.1f}"}])


def outside():
    for name in REFERENCE:
        graph, rows = load(name), []
        for label, train in trainers(graph).items():
            model = train(graph, 0)
            figures = judged(model, 150, train, retrainings=RETRAININGS * (label != "sequential"))
            ndcg = f"{model.evaluate()['ndcg']:.3f}"
            rows.append({"data": name, "model": label, "NDCG@10": ndcg, **figures})
        show("Outside models", rows)


def summaries():
    for name in REFERENCE:
        model, rows = fitted(name), []
        explainer = kc.Explainer(model, WORDS[name])
        for user, item in model.recommend().sample(30, random_state=0)[["user", "item"]].to_numpy():
            summary = explainer.explain(user, item).summary
            rows.append({"recommended": model.graph.title(item), "summary": summary})
        show(f"Thirty at random from {name}", rows)


def speed():
    rows = []
    for name, kind in product(REFERENCE[:2], ("auto", "attribute")):
        explainer, users = kc.Explainer(fitted(name)), some_users(fitted(name), USERS)[0]
        runs = [timed(list, explainer.explain_all(users, kind=kind)) for _ in range(3)]
        each = np.median([seconds / len(results) for results, seconds in runs])
        rows.append({"job": f"{name}, bulk `{kind}`", "ms": f"{each * 1e3:.2f}"})
    graph = load(REFERENCE[0])
    for label, train in trainers(graph).items():
        explainer = kc.Explainer(model := train(graph, 0))
        results, seconds = timed(list, explainer.explain_all(some_users(model, 100)[0]))
        each = seconds / len(results)
        rows.append({"job": f"{REFERENCE[0]}, {label}, bulk `auto`", "ms": f"{each * 1e3:.1f}"})
    model = fitted(REFERENCE[1])
    explainer, lists = kc.Explainer(model), model.recommend().sample(2001, random_state=0)
    seconds = [timed(explainer.explain, *pair)[1] for pair in lists[["user", "item"]].to_numpy()]
    for percentile in (50, 95, 99):
        job = f"movielens-1m, one warm `auto` request, {percentile}th percentile"
        rows.append({"job": job, "ms": f"{np.percentile(seconds[1:], percentile) * 1e3:.1f}"})
    show("Time for one explanation, proofs included", rows)


def others():
    graph, rows = load(REFERENCE[0]), []
    methods = ("Backbone", "RelMF", "MACR", "DICE", "PD", "PDA", "TIDE", "DecRS")
    others = [getattr(kc.debias, name)() for name in methods]
    for model in (kc.LightGCN(), *others, kc.LightGCN(layers=2), kc.LightGCN(plain=True)):
        explainer = kc.Explainer(model.fit(graph))
        users = some_users(model, 10 if getattr(model.settings, "layers", 1) > 1 else 100)[0]
        runs = [timed(list, explainer.explain_all(users, jobs=1)) for _ in range(2)]
        table = table_of(runs[0][0])
        rows.append(
            {
                "model": f"`{model!r}`",
                "ms": f"{runs[1][1] / len(table) * 1e3:.2f}",
                "found or popular": f"{table.status.isin(['found', 'popular']).mean():.1%}",
                "`taste`": f"{(table.kind == 'taste').mean():.1%}",
                "proven `minimum`": f"{table.minimum[table.found].mean():.1%}",
            }
        )
    show("Bulk `auto` on movielens-100k, in one process", rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or (
        "default",
        "other_data",
        "with_time",
        "outside",
        "speed",
        "others",
        "summaries",
    ):
        globals()[part]()
