"""The sentence for end users."""

import re

import numpy as np
import pandas as pd
import pytest

import kgcausal as kc
from kgcausal.explain.summary import Reason

FILMS = kc.Wording(verb="watched", item="film", items="films")


@pytest.mark.parametrize(
    ("attributes", "count", "expected"),
    [
        ("genre=Adventure", 7, "7 Adventure films, such as A."),
        ("genre=War genre=Drama", 9, "9 War or Drama films, such as A."),
        ("musicComposer=Rota", 1, "A, another film with the music composer Rota."),
        ("director=Lee starring=Tang", 3, "3 films directed by Lee or with Tang, such as A."),
        ("director=Lee genre=War", 3, "3 War films or films directed by Lee, such as A."),
        ("subject=Ships subject=Rats", 2, '2 films filed under "Ships" or "Rats", such as A.'),
        ("tag={verb}", 2, '2 films filed under "{verb}", such as A.'),
    ],
)
def test_tastes_read_naturally(attributes, count, expected):
    reasons = [Reason(*pair.split("="), ["A"]) for pair in attributes.split()]
    assert FILMS.of_taste(reasons, count, "B") == f"Because you watched {expected}"


def test_an_item_is_said_to_have_only_what_its_example_has():
    reasons = [Reason("director", "Lee", ["A"]), Reason("genre", "War", ["C", "A"])]
    summary = FILMS.of_attributes([*reasons, Reason("genre", "Drama", ["C"])], "B")
    assert summary == "Because it is another War film directed by Lee, like A."


@pytest.mark.parametrize("words", [1, 9, 40])
@pytest.mark.parametrize("kind", ["auto", "history", "attribute", "swap"])
def test_no_summary_is_long_or_has_ranks(model, kind, words):
    tables = model.graph.tables()
    tables["items"] = tables["items"].assign(
        title=lambda items: items.title + " and on" * (words // 2)
    )
    tables["attributes"]["value"] = tables["attributes"]["value"].astype(str) + " too" * words
    long = model.with_graph(kc.KnowledgeGraph.from_tables(**tables))
    for why in kc.Explainer(long).explain_all(range(1, 7), kind=kind):
        assert 3 < len(why.summary.split()) <= 25
        assert not re.search(r"\d(st|nd|rd|th)|top|rank|edit|model", why.summary)


def test_a_summary_names_what_was_checked(model):
    for why in kc.Explainer(model, FILMS).explain_all(range(1, 20), kind="taste"):
        if why.found:
            assert why.attributes[0]["value"] in why.summary
            assert any(model.graph.title(edit.item) in why.summary for edit in why.edits)
            assert len(why.edits) == 1 or f"watched {len(why.edits)} " in why.summary


def test_the_example_is_the_removed_item_that_is_most_like_this_one(model):
    graph, counts = model.graph, model.graph.tables()["attributes"].value.value_counts()

    def likeness(one, other):
        shared = set(graph.attributes_of(one)) & set(graph.attributes_of(other))
        return round(sum(np.log(len(graph.items) / counts[value]) for _, value in shared), 6)

    for why in kc.Explainer(model).explain_all(range(1, 6), kind="taste"):
        if len(why.attributes) == 1:
            named = max((e.item for e in why.edits if graph.title(e.item) in why.summary), key=len)
            assert likeness(named, why.item) == max(likeness(e.item, why.item) for e in why.edits)


def test_a_site_replaces_the_words(world, run, model_file, tmp_path):
    words = 'items = "Filme"\ntaste = "{title}: weil Sie {count} {what} sahen."\n'
    (tmp_path / "de.toml").write_text(words + '[phrases]\ntheme = "{items} über {value}"\n')
    options = ("--kind", "taste", "--allow", "theme", "--wording", tmp_path / "de.toml")
    run("explain", model_file, "--user", 1, "--user", 2, *options, "--out", tmp_path / "a.csv")
    summaries = pd.read_csv(tmp_path / "a.csv").summary
    assert summaries.str.fullmatch(r"The .*: weil Sie \d+ Filme über \w+ sahen.").any()
    for text, cause in (
        ('taste = "{who}"', "may use only"),
        ("verbs = 1", "verbs"),
        ("[", "de.toml"),
    ):
        (tmp_path / "de.toml").write_text(text)
        assert cause in run("explain", model_file, *options, status=2).err
