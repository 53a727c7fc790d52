"""kgcausal demo"""

import shlex
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from kgcausal.base.errors import KgcausalError
from kgcausal.cli.shared import say

_MARK = ".kgcausal-demo"  # a folder with this file in it is the demo's to overwrite
_OUTPUTS = ("data", "films.kgc", "explanations.jsonl", "audit.json", "audit.html")
_USERS_WRITTEN = 50


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write.")] = Path(
        "kgcausal-demo"
    ),
) -> None:
    """Simulate a world of films, then train, explain and audit on it. Nothing is downloaded."""
    import kgcausal as kc
    from kgcausal.report.explanation_text import explanation_text
    from kgcausal.report.export import write_explanations

    for name in _OUTPUTS:
        if (out / name).exists() and not (out / _MARK).exists():
            raise KgcausalError(f"{out / name} exists and is not the demo's: choose another --out")
    (out / "data").mkdir(parents=True, exist_ok=True)
    (out / _MARK).touch()
    world = kc.datasets.simulate_films(planted="quality")
    graph = world.graph
    tables = {name: table for name, table in world.tables.items() if name != "interactions"}
    tables |= {name: graph.tables()[name] for name in ("train", "valid", "test")}
    for name, table in tables.items():
        table.to_csv(out / "data" / f"{name}.csv", index=False)

    say(f"Training on {graph!r}")
    model = kc.LightGCN().fit(kc.load(out / "data"))
    wording = kc.Wording(verb="watched", item="film", items="films")
    explainer = kc.Explainer(model, wording).train_sampler()
    model.save(out / "films.kgc")
    users = [str(number) for number in range(1, _USERS_WRITTEN + 1)]
    explanations = list(explainer.explain_all(users))
    write_explanations(explanations, out / "explanations.jsonl")
    report = kc.audit(model, user_groups=["gender"], item_groups=["popularity"])
    report.save(out / "audit.json")
    report.save(out / "audit.html")

    tastes = [why for why in explanations if why.kind == "taste"]
    user = Counter(why.user for why in tastes).most_common(1)[0][0]
    tastes = [why for why in tastes if why.user == user]
    item = tastes[-1].item
    likes = ", ".join(f"{relation} {value}" for relation, value in sorted(world.likes[user]))
    print(f"In this world, user {user} really likes: {likes}. The model is not told.\n")
    others = [explainer.explain(user, item, kind=kind) for kind in ("history", "attribute")]
    for why in tastes[:2] + others:
        print(explanation_text(why), end="\n\n")
    named = [attribute for why in explanations for attribute in why.attributes]
    true = sum((one["relation"], one["value"]) in world.causes for one in named)
    print(
        f"Over {len(users)} users, {true} of the {len(named)} attributes named are true causes.\n"
    )
    print('Only men seek out the badge "Festival", which makes them easy to serve. The audit:\n')
    print(report)
    print(f"\nAll of it is in {out}. To open this model in the explorer (the extra `serve`):\n")
    print(f"  kgcausal serve {shlex.quote(str(out / 'films.kgc'))}")
