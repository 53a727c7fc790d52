"""Floors on MovieLens-100K (GroupLens; Harper and Konstan 2015) with DBpedia attributes."""

import shutil

import numpy as np
import pytest
from helpers import assert_holds, is_commonplace

import kgcausal as kc
from kgcausal.graph.health import describe


@pytest.fixture(scope="module")
def movielens(public_data):
    return kc.LightGCN().fit(kc.load(public_data / "movielens-100k"))


@pytest.mark.parametrize(
    ("name", "counts"),
    [("movielens-100k", (943, 1682, 100_000)), ("lastfm", (1892, 17_632, 92_834))],
)
def test_counts_and_signal(public_data, name, counts):
    facts = describe(kc.load(public_data / name))
    assert (facts["users"], facts["items"], facts["interactions"]) == counts
    assert facts["attribute_signal"]["informative"]


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("ml-100k", (943, 1682, 100_000)),
        ("ml-1m-head", (6040, 3883, 30_000)),
        ("kgcn-music", (1892, 17_632, 92_834)),
        ("coat", (290, 300, 11_600)),
        ("lastfm-multimodal", (1858, 1425, 56_345)),
        ("adressa", (13_484, 744, 116_321)),
    ],
)
def test_published_layouts(public_data, name, counts):
    facts = describe(kc.load(public_data / "published" / name))
    assert (facts["users"], facts["items"], facts["interactions"]) == counts


@pytest.mark.parametrize("links", ["ml-100k-recbole", "ml-100k-recbole-fix"])
def test_recboles_link_file_is_flagged_and_the_corrected_one_passes(public_data, tmp_path, links):
    shutil.copytree(
        public_data / "published" / "ml-100k-recbole",
        tmp_path / "data",
        copy_function=shutil.copyfile,
    )
    shutil.copyfile(
        public_data / "published" / links / "ml-100k.link", tmp_path / "data" / "ml-100k.link"
    )
    assert describe(kc.load(tmp_path / "data"))["attribute_signal"]["informative"] == (
        "fix" in links
    )


def test_accuracy(movielens):
    assert movielens.evaluate()["ndcg"] >= 0.335


def test_the_bound_proves_every_attribute_result_from_few_candidates(movielens):
    users = list(movielens.graph.users)[::10]
    results = list(kc.Explainer(movielens).explain_all(users, kind="attribute"))
    assert all(why.minimality == "minimum" or why.status == "none_exists" for why in results)
    assert np.mean([why.evaluations + why.proof_evaluations for why in results]) < 100


def test_explanations(movielens):
    results = list(kc.Explainer(movielens).explain_all(list(movielens.graph.users)[::10]))
    found = [why for why in results if why.found]
    assert len(found) + sum(why.status == "popular" for why in results) >= 0.92 * len(results)
    assert sum(why.kind == "taste" for why in found) >= 0.55 * len(results)
    assert max(len(why.summary.split()) for why in results) <= 25
    assert not any(
        is_commonplace(movielens.graph, why.user, tuple(one.values()))
        for why in found[::4]
        for one in why.attributes
    )
    for why in found[::20]:
        assert_holds(movielens, why)


def test_the_sampler_on_held_out_users(movielens):
    users = list(movielens.graph.users)
    explainer = kc.Explainer(movielens).train_sampler(users[150:])
    failed = {}
    for search in ("policy", "greedy", "random"):
        options = {"search": search, "budget": 8, "proof_budget": 0}
        results = explainer.explain_all(users[:150], 10, "swap", **options)
        failed[search] = np.array([not why.found for why in results])
    assert failed["policy"].sum() <= failed["random"].sum() / 2
    assert failed["policy"].sum() <= failed["greedy"].sum()
