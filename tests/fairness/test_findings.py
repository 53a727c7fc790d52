"""An audit flags what is there, at one false alarm in twenty, and says all that it tested."""

import numpy as np
import pandas as pd
import pytest

import kgcausal as kc
from kgcausal.graph.bins import even_edges
from kgcausal.metrics.significance import allowance

ITEMS = 60


def audited(hits, labels, relevant=1, **options):
    """User n's one list has a test item at rank `hits[n]`, or with 0 none of their `relevant`."""
    users = np.arange(len(hits))
    relevant = np.broadcast_to(relevant, len(users))
    test = [(user, 1 + n) for user in users for n in range(relevant[user])]
    lists = pd.DataFrame({"user": users.repeat(10), "rank": np.tile(np.arange(1, 11), len(users))})
    lists["item"] = np.where(lists["rank"] == np.repeat(hits, 10), 1, ITEMS - lists["rank"])
    graph = kc.KnowledgeGraph.from_tables(
        pd.DataFrame({"user": users, "item": 0}),
        test=pd.DataFrame(test, columns=["user", "item"]),
        items=pd.DataFrame({"item": range(ITEMS)}),
        users=pd.DataFrame({"user": users, **labels}),
    )
    return kc.audit(lists, list(labels), (), graph=graph, **options)


def test_a_tiny_group_neither_drives_nor_hides_a_gap():
    hits = np.array([1] * 60 + [0] * 40 + [1] * 30 + [0] * 70)
    labels = np.array(["a"] * 100 + ["b"] * 100, dtype=object)
    labels[[0, 199]] = "lucky", None
    report = audited(hits, {"g": labels})
    side = report.to_dict()["users"]["g"]
    assert side["gap"]["ndcg"] == pytest.approx(59 / 99 - 30 / 99) and side["gap"]["significant"]
    assert "lucky" in str(report.to_dict()["findings"][0]["details"])
    assert report.breaches(max_gap=0.2) and not report.breaches(max_gap=0.3)
    everyone = audited(hits, {"g": labels}, min_group=1).to_dict()["users"]["g"]["gap"]
    assert everyone["ndcg"] == 1 and everyone["interval"][1] == 1


def test_the_headline_has_a_gap_that_only_recall_shows():
    # Ten test items or forty: the same NDCG@10, and four times the recall.
    report = audited([1] * 80, {"g": ["few"] * 40 + ["many"] * 40}, [10] * 40 + [40] * 40)
    finding = report.to_dict()["findings"][0]
    assert not report.to_dict()["users"]["g"]["gap"]["significant"]
    assert finding["flagged"] and "recall 0.025 against 0.100" in finding["headline"]


@pytest.mark.parametrize("groupings", [1, 4])
def test_skewed_groups_raise_few_false_alarms_through_the_gate(groupings):
    rng, flagged, gated, measured = np.random.default_rng(0), [], [], []
    for _ in range(120 if groupings == 1 else 50):
        hits = rng.integers(1, 11, 200) * (rng.random(200) < 0.5)
        labels = {
            f"g{n}": rng.permutation([0] * 130 + [1] * 36 + [2] * 32 + [3] * 2)
            for n in range(groupings)
        }
        report = audited(hits, labels, rng.integers(1, 5, 200))
        flagged.append(report.to_dict()["findings"][0]["flagged"])
        gated.append(bool(report.breaches(max_gap=0.01)))
        measured.append(report.to_dict()["users"]["g0"]["gap"]["ndcg"] > 0.01)
    assert np.mean(gated) <= np.mean(flagged) <= 0.1 and np.mean(measured) > 0.7


def test_the_allowance_is_holms():
    rng = np.random.default_rng(0)
    for _ in range(200):
        p = np.sort(rng.random(rng.integers(1, 6)) ** 4)
        holm = np.maximum.accumulate(p * np.arange(len(p), 0, -1)) <= 0.05
        np.testing.assert_array_equal(p * allowance(p) <= 0.05, holm)


@pytest.mark.parametrize("target", ["catalogue", "merit", {"a": 0.5, "b": 0.5}])
def test_coin_flip_item_groups_are_flagged_one_time_in_twenty(model, target):
    from kgcausal.fairness.item_groups import ItemGroups
    from kgcausal.fairness.item_side import exposure_p_value

    rng, tables = np.random.default_rng(0), model.graph.tables()
    coins = pd.concat(
        pd.DataFrame(
            {
                "item": list(model.graph.items),
                "relation": f"coin{n}",
                "value": rng.permutation(["a", "b"] * 150),
            }
        )
        for n in range(150)
    )
    graph = kc.KnowledgeGraph.from_tables(**tables | {"attributes": coins})
    lists = model.lists(graph.users.select(None), 10).items
    chances = [
        exposure_p_value(ItemGroups.by(graph, f"coin{n}", target), graph, lists, n, 1)
        for n in range(150)
    ]
    assert 0.01 <= np.mean(np.array(chances) <= 0.05) <= 0.1
    assert np.mean(chances) == pytest.approx(0.5, abs=0.07)


def test_a_near_miss_of_a_target_is_no_finding_and_a_real_one_is(planted):
    def side(group, target):
        report = kc.audit(planted["exposure"], (), group, targets={group: target}, causes=False)
        return report.to_dict()["items"][group]

    tail = side("popularity", "catalogue")["groups"]["tail"]["share"]
    for factor, flagged in ((1.05, False), (2, True), (0, True)):
        target = {"head": 1 - factor * tail, "tail": factor * tail}
        assert side("popularity", target)["significant"] == flagged
    assert (
        side("popularity", "merit")["significant"] and side("provider", "catalogue")["significant"]
    )


@pytest.mark.parametrize(
    ("values", "sizes"),
    [
        (20240301 + np.arange(200) // 4, [48, 52, 48, 52]),
        (1_700_000_000_000 + np.arange(200), [50] * 4),
        (np.append(np.zeros(160), np.arange(40) + 0.5), [160, 13, 13, 14]),
        (["(missing)"] * 50 + [None] * 150, [50, 150]),
    ],
)
def test_every_user_is_in_a_group_of_their_own_label(values, sizes):
    groups = audited([1] * 200, {"g": values}).to_dict()["users"]["g"]["groups"]
    assert [group["n"] for group in groups.values()] == sizes


def test_bins_are_as_many_as_asked_for_at_most_and_never_one():
    rng = np.random.default_rng(0)
    for _ in range(300):
        numbers, count = (
            rng.choice(30, 100, p=rng.dirichlet(np.full(30, 0.1))) * 1.0,
            rng.integers(2, 7),
        )
        bins = len(np.unique(even_edges(numbers, count).searchsorted(numbers, "right")))
        assert min(len(np.unique(numbers)), 2) <= bins <= count
