"""After an update, the graph is that of all the tables together, and fixes still hold."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_graph, random_tables, write

import kgcausal as kc
from kgcausal.fairness.user_groups import UserGroups

from_tables = kc.KnowledgeGraph.from_tables
QUICK = {"device": "cpu", "max_steps": 1, "dim": 4}


def random_delivery(rng, timed):
    """Tables that overlap in everything, each of which may be absent."""
    tables = random_tables(
        rng.integers(1000), users=rng.integers(6, 12), items=rng.integers(12, 20)
    )

    def rows(size):
        table = pd.DataFrame(
            {"user": rng.integers(12, size=size), "item": rng.integers(20, size=size)}
        )
        table = table.astype(str).assign(user=lambda t: "u" + t.user, item=lambda t: "i" + t.item)
        table["rating"] = rng.integers(1, 6, size)
        if timed and rng.random() < 0.8:
            table["timestamp"] = rng.integers(8, size=size) + rng.choice([0, 0.5])
        if rng.random() < 0.7:
            table["shop"] = (
                rng.choice(["a", "b"], size) if rng.random() < 0.5 else rng.integers(3, size=size)
            )
        if rng.random() < 0.3:
            table["click"] = rng.integers(2, size=size)
        return table

    tables |= {"interactions": rows(60), "valid": rows(15), "test": rows(15)}
    tables["users"] = tables["users"].assign(gender=lambda t: rng.choice(["F", "M"], len(t)))
    tables["features"]["audio"]["x"] = rng.random(2)
    return tables


def together(old, new):
    """The contract, written out on plain tables."""
    old = dict(old)
    if "test" in new and "test" in old:
        old["interactions"] = pd.concat([old["interactions"], old.pop("test")])
    for name, key in (("attributes", ["item", "relation"]), ("users", ["user"])):
        if name in new:
            restated = old[name].set_index(key).index.isin(new[name].set_index(key).index)
            old[name] = old[name][~restated]
    names = {*old, *new} - {"features"}
    both = {name: pd.concat([t[name] for t in (old, new) if name in t]) for name in names}
    return both | {"features": new.get("features", old["features"])}


@pytest.mark.parametrize("seed", range(12))
def test_the_updated_graph_is_that_of_all_the_tables_together(seed, tmp_path):
    rng, min_rating = np.random.default_rng(seed), [None, 3][seed % 2]
    tables = random_delivery(rng, timed := seed % 3 > 0)
    model = kc.LightGCN(**QUICK).fit(from_tables(**tables, min_rating=min_rating))
    for _ in range(2):
        new = {name: t for name, t in random_delivery(rng, timed).items() if rng.random() < 0.7}
        tables, rows = together(tables, new), new.get("interactions")
        model.update(rows, **{n: t for n, t in new.items() if t is not rows}, steps=1).save(
            tmp_path / "m.kgc"
        )
        model, expected = (
            kc.load_model(tmp_path / "m.kgc"),
            from_tables(**tables, min_rating=min_rating),
        )
        assert_same_graph(model.graph, expected)
        for part in ("train", "valid", "seen"):
            assert (getattr(model.graph, part).matrix != getattr(expected, part).matrix).nnz == 0


def test_an_older_row_does_not_overrule_a_newer_one():
    rows = pd.DataFrame({"user": "u", "item": ["a", "b"], "rating": 5, "timestamp": 9})
    model = kc.LightGCN(**QUICK).fit(from_tables(rows, min_rating=4))
    assert model.update(rows.assign(rating=1, timestamp=[1, 10])).graph.history("u") == ["a"]


def test_an_attribute_that_restates_a_new_row_is_dropped():
    rows = pd.DataFrame({"user": ["ann", "bob"], "item": ["a", "b"]})
    fans = pd.DataFrame({"item": ["b"], "relation": "likedBy", "value": "ann"})
    model = kc.LightGCN(**QUICK).fit(from_tables(rows, attributes=fans))
    assert model.graph.attributes_of("b")
    assert not model.update(
        test=pd.DataFrame({"user": ["ann"], "item": ["b"]})
    ).graph.attributes_of("b")


@pytest.mark.parametrize("rows", [{}, {"interactions__csv": "user,item\n"}])
def test_new_items_need_no_interactions(run, model, model_file, tmp_path, rows):
    text = "item,relation,value\n" + "".join(
        f"new,{r},{v}\n" for r, v in model.graph.attributes_of("50")
    )
    folder = write(tmp_path / "today", attributes__csv=text, **rows)
    assert "+1 items" in run("update", model_file, folder, "--out", tmp_path / "m.kgc").err
    by_call = model.update(attributes=pd.read_csv(folder / "attributes.csv"))
    for updated in (kc.load_model(tmp_path / "m.kgc"), by_call):
        users = pd.DataFrame({"user": list(model.graph.users)})
        new, twin = (updated.predict(users.assign(item=item)) for item in ("new", "50"))
        assert np.corrcoef(new, twin)[0, 1] > 0.8


def disparity(model, group="provider", **options):
    return kc.audit(model, (), group, causes=False, **options).to_dict()["items"][group][
        "disparity"
    ]


@pytest.mark.parametrize(
    ("method", "strength"), [("remove-causes", 1), ("exposure", 1), ("exposure", 0.5)]
)
def test_a_fix_to_exposure_holds_through_updates(planted, method, strength, tmp_path):
    model = planted["exposure"]
    fixed, tables = kc.fix(model, method, "provider", strength=strength).model, model.graph.tables()
    updated = fixed
    for rows, more in (
        (tables["test"], {"attributes": tables["attributes"]}),
        (tables["valid"], {}),
    ):
        updated.update(rows, **more, share=1).save(tmp_path / "m.kgc")
        updated = kc.load_model(tmp_path / "m.kgc")
        assert disparity(updated) < disparity(fixed) + 0.01 < 0.6 * disparity(model)
        assert updated.fixes == fixed.fixes
        assert len(updated.graph.item_attributes) == len(fixed.graph.item_attributes)


def test_an_update_does_not_learn_a_removed_cause_again(planted):
    model = planted["quality"]
    fixed, rows = kc.fix(model, "remove-causes", "gender", strength=0.05).model, model.graph.test
    afterwards = model.update(rows, share=1).what_if(fixed.applied_fixes[0].edits)
    pd.testing.assert_frame_equal(fixed.update(rows, share=1).recommend(), afterwards.recommend())


def test_given_shares_make_room_for_a_new_group(planted):
    model = planted["exposure"]
    labels = list(
        kc.audit(model, (), "provider", causes=False).to_dict()["items"]["provider"]["groups"]
    )
    target = dict.fromkeys(labels, 1 / len(labels))
    fixed = kc.fix(model, "exposure", "provider", strength=1, target=target).model
    newcomer = pd.DataFrame({"item": ["new"], "relation": "provider", "value": "Newcomer"})
    updated = fixed.update(model.graph.test, attributes=newcomer)
    assert disparity(updated, targets={"provider": target | {"Newcomer": 0}}) < 0.02


def test_erasure_and_weights_hold_through_an_update(planted):
    model = kc.fix(planted["quality"], "reweight", "gender", strength=1).model
    fixed = kc.fix(model, "erase", "gender", strength=1).model
    rows = pd.concat([model.graph.test, pd.DataFrame({"user": ["newcomer"], "item": "50"})])
    users = pd.DataFrame({"user": ["newcomer"], "gender": "F"})
    updated = fixed.update(rows, users=users, keep=0.1, share=1)
    groups = UserGroups.by(updated.graph, "gender").of_user
    means = pd.DataFrame(updated.user_vectors()).groupby(groups).mean()
    np.testing.assert_allclose(means.diff()[1:], 0, atol=1e-5)
    weights = pd.Series(updated.parts["training"]["user_weights"]).groupby(groups)
    assert weights.min()[0] == pytest.approx(16 * weights.max()[1])
    del fixed.parts["training"]
    unweighted = fixed.update(rows, users=users, keep=0.1, share=1)
    assert not unweighted.recommend().equals(updated.recommend())


def test_a_fix_saved_in_format_1_holds_through_an_update():
    model = kc.load_model(Path(__file__).parents[1] / "formats" / "1.kgc")
    (fix,) = model.applied_fixes
    rows = pd.DataFrame({"user": list(model.graph.users), "item": model.graph.items[0]})
    updated = model.update(rows, share=2)
    assert updated.fixes == model.fixes and fix.method == "exposure"
    assert disparity(updated, fix.group) == pytest.approx(disparity(model, fix.group), abs=0.02)
