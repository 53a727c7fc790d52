"""On a GPU, and under CUDA's rules where there is none. test_contract.py covers each model."""

import pandas as pd
import pytest
import torch

import kgcausal as kc
from kgcausal.explain import reinforce
from kgcausal.fairness.fixes import erasure


def test_the_pretended_device_refuses_what_cuda_would(pretend_cuda):
    there = torch.ones(2).to("cuda")
    assert (there + 1).cpu().numpy().tolist() == [2, 2]
    for slip in (lambda: there + torch.ones(2), lambda: (2 * there).numpy()):
        with pytest.raises((RuntimeError, TypeError)):
            slip()


def test_bulk_work_on_cuda_equals_the_cpus(cuda, model, model_file):
    there, users = kc.load_model(model_file, "cuda"), [str(user) for user in range(1, 80)]
    pd.testing.assert_frame_equal(*(kc.Explainer(m).table(users) for m in (there, model)))
    for options in ({"kind": "history"}, {"kind": "swap", "search": "greedy"}):
        found = [list(kc.Explainer(m).explain_all("7", **options)) for m in (there, model)]
        assert found[0] == found[1]
    edit = {"op": "remove", "relation": "genre", "value": "Western"}
    pd.testing.assert_frame_equal(*(kc.Evaluator(m).scores(7, [[edit]]) for m in (there, model)))
    audits = [kc.audit(m, max_causes=2).to_dict()["items"]["popularity"] for m in (there, model)]
    assert audits[0]["groups"] == audits[1]["groups"]
    assert audits[0]["causes"]["edits"] == audits[1]["causes"]["edits"]


def test_training_the_sampler_fixes_and_updates_run_on_cuda(cuda, model_file, monkeypatch):
    monkeypatch.setattr(reinforce, "_FAST", (10, 4))
    monkeypatch.setattr(erasure, "_STEPS", 20)
    there = kc.load_model(model_file, "cuda")
    explainer = kc.Explainer(there).train_sampler(["1", "2", "3"])
    assert any(why.found for why in explainer.explain_all("7", kind="swap", search="policy"))
    for method, group in (("exposure", "popularity"), ("adversarial", "gender")):
        fixed = kc.fix(there, method, group, strength=0.5).model
        assert not fixed.recommend("7").equals(there.recommend("7"))
    assert len(there.update(there.graph.test[::2], test=None).graph.train) > len(there.graph.train)


def test_filters_and_further_questions_on_cuda_equal_the_cpus(cuda, model, model_file):
    def answers(model):
        fixed = kc.fix(model, "tailor", "viewer", strength=1).model
        fixed = kc.fix(fixed, "exposure", strength=0.1).model.with_filter(
            exclude={"genre": "Drama"}
        )
        item = fixed.recommend("7")["item"][9]
        reach, signals = kc.reach(fixed, item), kc.drivers(fixed, attributes=1).signals
        return (
            (item, reach.users, [change.users for change in reach.losses]),
            [(signal.name, round(signal.slots_changed, 2)) for signal in signals],
            kc.mute(fixed, "7", item).text,
            kc.Explainer(fixed).explain("7", item).edits,
            round(kc.vectors(fixed).kept, 2),
        )

    assert answers(kc.load_model(model_file, "cuda")) == answers(model)


def test_a_sweep_makes_no_transfer_for_each_item(pretend_cuda, model_file):
    explainer = kc.Explainer(kc.load_model(model_file, "cuda"))
    assert len(explainer.table()) == 5000 and pretend_cuda.transfers < 100


@pytest.mark.parametrize("kind", ["attribute", "history", "swap", "taste", "auto"])
def test_a_bulk_run_moves_nothing_for_each_case_or_candidate(pretend_cuda, model_file, kind):
    explainer = kc.Explainer(kc.load_model(model_file, "cuda"))

    def traffic(users):
        before = pretend_cuda.transfers + pretend_cuda.reads
        results = list(explainer.explain_all(range(1, users + 1), kind=kind, jobs=1))
        assert sum(why.evaluations for why in results) > len(results) == 10 * users
        return pretend_cuda.transfers + pretend_cuda.reads - before

    few = traffic(3)
    # Each kind and each round of a search has its own few dozen.
    assert traffic(30) < 1.5 * few < (400 if kind in ("taste", "auto") else 200)


def test_order_and_trend_are_tuned_explained_and_updated_on_cuda(cuda, tmp_path):
    graph = kc.datasets.simulate_chains(users=150, items=100).split_last()
    there = kc.LightGCN(device="cuda", dim=8, max_steps=5, trend_weight=0.1).fit(graph)
    there.save(tmp_path / "m.kgc")
    here = kc.load_model(tmp_path / "m.kgc", "cpu")
    assert there.reads_order and there.evaluate() == pytest.approx(here.evaluate())
    outside = here.recommend("7", k=20)["item"][19]
    for ask in (
        lambda e: list(e.explain_all("7")),
        lambda e: e.why_not("7", outside, 3, "history"),
    ):
        assert ask(kc.Explainer(there)) == ask(kc.Explainer(here))
    assert there.update(graph.test_log).reads_order
