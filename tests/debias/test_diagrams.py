from pathlib import Path

import numpy as np
import pytest

import kgcausal as kc
from kgcausal import debias
from kgcausal.debias import Diagram

CAUSAL = [kind for kind in debias.METHODS if kind is not debias.Backbone]


@pytest.mark.parametrize("kind", CAUSAL)
def test_a_methods_adjustment_identifies_its_effect_and_is_needed(kind):
    diagram = kind.diagram
    if diagram.mediators:
        assert diagram.is_front_door(diagram.mediators)
    else:
        assert diagram.is_back_door(diagram.adjusted)
    assert diagram.is_back_door(()) == (not diagram.adjusted and not diagram.mediators)


@pytest.mark.parametrize("kind", CAUSAL)
def test_the_docs_draw_the_diagram_that_the_code_declares(kind):
    pages = (Path(__file__).parents[2] / "docs").glob("*.md")
    assert any(kind.diagram.mermaid() in page.read_text(encoding="utf-8") for page in pages)


@pytest.mark.parametrize("seed", range(20))
def test_a_back_door_set_gives_the_true_effect_in_a_linear_world(seed):
    """And any other set of earlier nodes does not, which the exact covariances show."""
    rng, size = np.random.default_rng(seed), 7
    effects = np.triu(rng.uniform(0.5, 1.5, (size, size)) * (rng.random((size, size)) < 0.4), 1)
    effects[4, 6] = 1
    arrows = ", ".join(f"{a} -> {b}" for a, b in np.argwhere(effects))
    totals = np.linalg.inv(np.eye(size) - effects)
    covariance, diagram = totals.T @ totals, Diagram(arrows, "4", "6")
    earlier = [n for n in range(4) if str(n) in diagram.to_networkx()]
    for _ in range(6):
        given = [4, *(n for n in earlier if rng.random() < 0.5)]
        slope = np.linalg.solve(covariance[np.ix_(given, given)], covariance[given, 6])[0]
        assert diagram.is_back_door(map(str, given[1:])) == np.isclose(slope, totals[4, 6])


def test_the_front_door_and_bad_diagrams():
    arrows = "gene -> smoking -> tar -> cancer, gene -> cancer"
    diagram = Diagram(arrows, "smoking", "cancer", hidden=("gene",))
    assert diagram.is_front_door("tar")
    assert not diagram.is_back_door("gene") and not diagram.is_back_door("tar")
    assert diagram.d_separated("gene", "tar", "smoking")
    assert not diagram.d_separated("gene", "tar", ["smoking", "cancer"])
    for more in ("gene -> tar", "smoking -> cancer", "air -> tar, air -> cancer"):
        assert not Diagram(f"{arrows}, {more}", "smoking", "cancer").is_front_door("tar")
    with pytest.raises(kc.KgcausalError, match="has no 'ash'"):
        diagram.is_back_door("ash")
    with pytest.raises(kc.KgcausalError, match="no cycle"):
        Diagram("a -> b -> a", "a", "b").is_back_door(())
