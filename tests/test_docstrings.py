"""help() is enough: public calls name their parameters, and their examples run."""

import doctest
import inspect
import re

import numpy as np
import pandas as pd
import pytest
import torch

import kgcausal as kc

METHODS = {
    kc.Recommender: "fit what_if update recommend recommend_for shown_to predict evaluate save "
    "with_filter without_filter similar_items",
    kc.KnowledgeGraph: "from_tables tables history attributes_of title edit split_random "
    "split_by_time split_skewed to_scipy to_pyg to_networkx to_rdflib save_rdf",
    kc.Explainer: "explain why_not explain_all export table train_sampler",
    kc.Explanation: "to_dict save",
    kc.Audit: "to_dict save breaches",
    kc.Edit: "to_dict from_dict",
    kc.Evaluator: "scores",
    kc.CaDSI: "intents score_parts",
}
PUBLIC = {
    call.__qualname__: call
    for call in (
        *(getattr(kc, name) for name in kc.__all__),
        *vars(kc.debias).values(),
        *(call for name, call in vars(kc.datasets).items() if name.startswith("simulate")),
        *(getattr(owner, name) for owner, names in METHODS.items() for name in names.split()),
    )
    if (inspect.isclass(call) or inspect.isfunction(call)) and call is not kc.KgcausalError
}
RESULTS = {"Audit", "Edit", "Explanation", "KnowledgeGraph"}  # users do not call these classes


def described(call):
    """The names before the colons under Args, and those of the class that it refers to."""
    text = inspect.getdoc(call)
    args = re.search(r"Args:\n(.*?)(\n\n|$)", text, re.DOTALL)
    heads = re.findall(r"^    ([*\w,\s]+?):", args[1], re.MULTILINE) if args else ()
    names = {name for head in heads for name in re.findall(r"\w+", head)}
    other = re.search(r"others are `(\w+)`|`(\w+)`, with its settings", text)
    return names | (described(PUBLIC[other[1] or other[2]]) if other else set())


@pytest.mark.parametrize("name", sorted(PUBLIC.keys() - RESULTS))
def test_a_call_shows_and_describes_its_parameters(name):
    signature = inspect.signature(PUBLIC[name])
    names = signature.parameters.keys() - {"self"}
    assert names - {"settings"} <= described(PUBLIC[name])
    assert name == "Recommender" or not names & {"options", "settings"}
    if inspect.isfunction(PUBLIC[name]) and signature.return_annotation not in (None, "None"):
        assert "Returns:" in PUBLIC[name].__doc__


@pytest.mark.parametrize("name", PUBLIC)
def test_a_calls_example_runs(name, world, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"kc": kc, "np": np, "pd": pd, "torch": torch, "world": world, "graph": world.graph}
    names["model"] = model.with_graph(model.graph)
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, names, name, None, None)
    assert example.examples
    report = []
    doctest.DocTestRunner().run(example, out=report.append)
    assert not report, "".join(report)
