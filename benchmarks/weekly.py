"""How often `--baseline` fails a week in which nothing changed, and one in which a group lost."""

import numpy as np
from common import show

import kgcausal as kc
from kgcausal.fairness.user_groups import UserGroups

WEEKS = 100


def week_of(world, seed):
    """The same users and films, with other rows held out, and a model trained anew."""
    graph = kc.KnowledgeGraph.from_tables(**world.tables).split_random(seed=seed)
    return kc.LightGCN(seed=seed).fit(graph)


def spoilt(model, rng, share=0.2):
    """Some women get another's list, as many as take a fifth from the women's NDCG."""
    everyone, test = model.graph.users.select(None), model.holdout("test")
    lists = model.lists(everyone, 10)
    women = rng.permutation(np.flatnonzero(UserGroups.by(model.graph, "gender").of_user == 0))
    own, others = (
        test.quality(women, lists.items[of], 10)["ndcg"] for of in (women, np.roll(women, 1))
    )
    count = np.argmax(np.nancumsum(own - others) >= share * np.nansum(own)) + 1
    lists.items[women[:count]] = lists.items[np.roll(women, 1)[:count]]
    return model.table_of(everyone, lists)


def audited(lists, graph, baseline=None):
    groups = ["gender", "viewer"], ["popularity", "genre"]
    return kc.audit(lists, *groups, graph=graph, causes=False, baseline=baseline)


def main():
    rows, rng = [], np.random.default_rng(0)
    for users in (800, 2000):
        last, alarms, catches = None, [], []
        world = kc.datasets.simulate_films(users, seed=200)
        for seed in range(200, 201 + WEEKS):
            model = week_of(world, seed)
            report = audited(model.recommend(), model.graph, last)
            if last is not None:
                alarms.append(report.breaches())
                breaches = audited(spoilt(model, rng), model.graph, last).breaches()
                catches.append([one for one in breaches if "NDCG" in one])
            last = report
        print(*(alarm for alarm in alarms if alarm), sep="\n")
        rows.append(
            {
                "users": users,
                "no change": f"{np.mean([*map(bool, alarms)]):.1%}",
                "women's NDCG falls by a fifth": f"{np.mean([*map(bool, catches)]):.1%}",
            }
        )
        show(f"Weeks that fail, of {WEEKS}", rows)


if __name__ == "__main__":
    main()
