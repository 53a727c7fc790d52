"""Fixes and causes for any model, and what a finding says to do."""

import json
import shlex
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import assert_holds, neighbours_of, top
from sklearn.preprocessing import normalize

import kgcausal as kc
from kgcausal.datasets import PLANTED
from kgcausal.fairness import cause_sampler
from kgcausal.fairness.cause_search import Candidates, Removals, Trials, growing_sets
from kgcausal.fairness.disparities import ExposureDisparity
from kgcausal.fairness.item_groups import ItemGroups
from kgcausal.models.external.histories import HistoryFunction
from kgcausal.models.external.history_model import HistoryModel


def function_of(graph):
    return kc.from_function(neighbours_of(graph), graph)


def tail_share(lists, graph):
    return kc.audit(lists, graph=graph).items["popularity"].groups["tail"].share


@pytest.mark.parametrize("method", ["exposure", "fairco"])
def test_arrays_functions_and_scored_lists_get_the_same_fix(model, method):
    graph, function = model.graph, function_of(model.graph)
    scores = neighbours_of(graph)([graph.history(user) for user in graph.users])
    arrays = kc.from_arrays(graph, scores, user_ids=graph.users, item_ids=graph.items)
    fixes = [kc.fix(one, method, strength=0.3) for one in (function, arrays)]
    fixes.append(kc.fix(function.recommend(k=300), method, graph=graph, strength=0.3))
    shares = [tail_share(fix.lists, graph) for fix in fixes]
    before = tail_share(function.recommend(), graph)
    assert shares == pytest.approx([before + 0.3 * (0.8 - before)] * 3, abs=0.04)
    for fix in fixes if method == "exposure" else ():
        pd.testing.assert_frame_equal(fix.model.recommend(), fix.lists)


def test_lists_that_leave_the_valid_items_out_are_tuned_on_half_of_the_users(model):
    fix = kc.fix(model.recommend(k=100), "exposure", graph=model.graph, max_loss=0.03)
    start, chosen = fix.curve.set_index("strength").loc[[0, fix.strength]].itertuples()
    assert 0 < fix.strength < 1 and start.valid_ndcg > 0.1 and start.valid_ndcg != start.test_ndcg
    assert chosen.test_ndcg > 0.93 * start.test_ndcg


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda lists: lists.assign(score=-lists["score"]), "over that of the rank before"),
        (lambda lists: lists[["user", "item"]], "no 'score' column"),
        (lambda lists: lists.assign(score=np.nan), "score is not a number"),
        (lambda lists: pd.concat([lists, lists])[["user", "item", "score"]], "occurs twice"),
    ],
)
def test_bad_scored_lists_are_named(model, change, message):
    with pytest.raises(kc.KgcausalError, match=message):
        kc.from_lists(change(model.recommend("7")), model.graph)


def test_implicits_als_gets_twice_the_tail_for_a_hundredth_of_its_ndcg(public_data):
    from implicit.als import AlternatingLeastSquares
    from scipy.sparse import csr_matrix
    from threadpoolctl import threadpool_limits

    graph = kc.load(public_data / "movielens-100k")
    with threadpool_limits(1, "blas"):
        als = AlternatingLeastSquares(32, 10, random_state=0, use_gpu=False)
        als.fit(csr_matrix(graph.to_scipy()), show_progress=False)
    fixed = kc.fix(model := kc.from_implicit(als, graph), "exposure").model
    assert tail_share(fixed.recommend(), graph) > 2 * tail_share(model.recommend(), graph)
    assert fixed.evaluate()["ndcg"] > 0.99 * model.evaluate()["ndcg"]


def test_a_model_that_reads_no_attributes_gets_its_cause_from_the_histories(planted):
    model = function_of(planted["exposure"].graph)
    causes = kc.audit(model, (), "provider", remedies=False, fraction=0.05).items["provider"].causes
    edit = {"op": "remove", "relation": PLANTED[0], "value": PLANTED[1], "side": "history"}
    assert (causes.status, causes.edits) == ("found", [edit])
    edited = model.what_if(edit)
    assert not any(PLANTED in model.graph.attributes_of(item) for item in edited.graph.history("7"))
    after = kc.audit(edited.recommend(), (), "provider", graph=model.graph).items["provider"]
    assert after.disparity == pytest.approx(causes.after)


def test_the_trained_sampler_cuts_more_than_the_untrained_and_than_greedy(public_data):
    """On a model that seeks variety, which the first-order estimate does not expect."""
    graph = kc.load(public_data / "movielens-100k")
    held = normalize(graph.item_attributes.matrix)
    alike, fame = (held @ held.T).toarray(), np.log1p(graph.to_scipy().sum(axis=0))

    def score(histories):
        rows = normalize(histories.matrix(len(fame)), "l1")
        return torch.from_numpy(fame - 20 * (rows @ alike)).double()

    model = HistoryModel(HistoryFunction(score, len(fame), 512), graph, reads_order=False)
    policies = [cause_sampler.trained_sampler(model), cause_sampler.untrained_sampler(model), None]
    removals, cuts = Removals(model, graph.excluded.matrix, np.arange(0, 943, 3), 10), np.zeros(3)
    for group in ("popularity", "genre", "decade", "director", "writer", "producer", "starring"):
        disparity = ExposureDisparity(ItemGroups.by(graph, group), graph)
        candidates = Candidates.of(model, disparity, removals.unedited)
        for place, policy in enumerate(policies if len(candidates.edits) > 5 else ()):
            trials = Trials(removals, disparity, candidates)
            guide = partial(cause_sampler.logits_of, policy, trials) if policy else trials.estimates
            best = [[], *growing_sets(trials, guide, 10, budget=5)][-1]
            assert len(trials) == 5
            cuts[place] += trials([]) - trials(best)
    assert cuts[0] > 2 * cuts[1:].max() > 0


@pytest.fixture(scope="module")
def minority():
    world = kc.datasets.simulate_films(2000, planted="minority")
    return kc.LightGCN(device="cpu").fit(world.graph)


def test_tailoring_raises_the_worse_group_and_leaves_the_other_alone(minority, tmp_path):
    fix = kc.fix(minority, "tailor", "gender")
    fix.model.save(tmp_path / "tailored.kgc")
    fixed = kc.load_model(tmp_path / "tailored.kgc", "cpu")
    pd.testing.assert_frame_equal(fixed.recommend(), fix.lists)
    before, after = (
        kc.audit(m, "gender", (), causes=False).users["gender"] for m in (minority, fixed)
    )
    assert after.groups["F"].ndcg > 1.1 * before.groups["F"].ndcg
    assert after.groups["M"].ndcg == before.groups["M"].ndcg
    assert not before.counterfactual.reads and after.counterfactual.lists_changed > 0.9
    woman = minority.graph.tables()["users"].query("gender == 'F'")["user"].iloc[0]
    for kind in ("history", "attribute"):
        found = [why for why in kc.Explainer(fixed).explain_all(woman, kind=kind) if why.found]
        assert_holds(fixed, found[-1])
    new = pd.DataFrame({"user": ["0"], "item": ["1"]})
    updated, plain = (m.update(new, steps=0, keep=1) for m in (fixed, minority))
    assert top(updated, woman, 10) != top(plain, woman, 10) and top(updated, "0", 10) == top(
        plain, "0", 10
    )


def test_a_findings_command_gives_what_it_promised(minority, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    minority.save("MODEL")
    target = {"popularity": {"head": 0.5, "tail": 0.5}}
    report = kc.audit(minority, "gender", causes=False, remedies=True, targets=target, k=8)
    assert all(finding.details[-1].startswith("What to do: ") for finding in report.findings)
    for side in (report.users["gender"], report.items["popularity"]):
        remedy = side.remedy
        assert remedy.status == "helps" and f"Run: {remedy.command}" in str(report)
        last = json.loads(run(*shlex.split(remedy.command)[1:]).out)["curve"][-1]
        assert (last["test_unfairness"], last["test_ndcg"]) == pytest.approx(
            (remedy.after, remedy.ndcg_after)
        )


def test_what_only_lowers_the_others_is_no_remedy(planted):
    report = kc.audit(model := planted["quality"], "gender", ())
    side, text = report.users["gender"], " ".join(report.findings[0].details)
    assert side.causes.status == "found" and "That is no remedy" in text
    assert side.remedy.status == "none_helps" and "kgcausal fix" not in text
    fix = kc.fix(model, "remove-causes", "gender", max_loss=1)
    assert fix.curve["valid_unfairness"].min() < 0.8 * fix.curve["valid_unfairness"][0]
    assert fix.strength == 0 and "raising the worst served" in fix.reason


def test_a_gap_that_history_length_accounts_for_says_so_in_its_headline(model):
    rng, graph = np.random.default_rng(0), model.graph
    lengths = np.array([len(graph.history(user)) for user in graph.users])
    long = (lengths > 25) ^ (rng.random(len(lengths)) < 0.15)
    users = pd.DataFrame({"user": list(graph.users), "plan": np.where(long, "paid", "free")})
    graph = kc.KnowledgeGraph.from_tables(**graph.tables() | {"users": users})
    finding = kc.audit(model.recommend(), "plan", (), graph=graph).findings[0]
    assert finding.flagged and "At equal history length the gap disappears" in finding.headline
    assert "not measured: it takes lists of more than 10 items" in finding.details[-1]
