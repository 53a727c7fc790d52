"""Causal diagrams, and the graphical tests of whether an adjustment identifies an effect."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

from kgcausal.base.errors import KgcausalError

if TYPE_CHECKING:
    import networkx as nx

Nodes = str | Iterable[str]


@dataclass(frozen=True)
class Diagram:
    """A causal diagram, and what a method claims of it.

    Args:
        arrows: Chains of arrows, with commas between them.
        treatment, outcome: The effect of the one on the other is sought.
        adjusted, mediators: A back-door set, or a front-door one.
        hidden: The variables that are not observed.

    Examples:
        >>> diagram = kc.debias.Diagram("age -> dose -> health, age -> health", "dose", "health")
        >>> diagram.is_back_door("age")
        True
    """

    arrows: str
    treatment: str
    outcome: str
    adjusted: tuple[str, ...] = ()
    mediators: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()

    def _edges(self) -> list[tuple[str, str]]:
        chains = ([node.strip() for node in chain.split("->")] for chain in self.arrows.split(","))
        return [edge for chain in chains for edge in pairwise(chain)]

    def to_networkx(self) -> nx.DiGraph:
        import networkx as nx

        graph = nx.DiGraph(self._edges())
        if not nx.is_directed_acyclic_graph(graph):
            raise KgcausalError(
                f"a causal diagram has no cycle, and this has {nx.find_cycle(graph)}"
            )
        return graph

    def _known(self, nodes: Nodes) -> set[str]:
        named, known = {nodes} if isinstance(nodes, str) else set(nodes), set(self.to_networkx())
        for name in named - known:
            raise KgcausalError(f"the diagram has no {name!r}: it has {', '.join(sorted(known))}")
        return named

    def d_separated(self, one: Nodes, other: Nodes, given: Nodes = (), cut: Nodes = ()) -> bool:
        """Whether `given` blocks every path between the two, without the arrows out of `cut`."""
        import networkx as nx

        graph, sets = self.to_networkx(), [self._known(nodes) for nodes in (one, other, given)]
        if len(set.union(*sets)) < sum(map(len, sets)):
            raise KgcausalError("d-separation is about three sets that do not overlap")
        graph.remove_edges_from(list(graph.out_edges(self._known(cut))))
        return nx.is_d_separator(graph, *sets)

    def is_back_door(self, adjusted: Nodes) -> bool:
        """Observed, not caused by the treatment, and blocking all paths from it that go back."""
        import networkx as nx

        (treatment,), nodes = self._known(self.treatment), self._known(adjusted)
        barred = {
            *self.hidden,
            treatment,
            self.outcome,
            *nx.descendants(self.to_networkx(), treatment),
        }
        return not nodes & barred and self.d_separated(
            treatment, self.outcome, nodes, cut=treatment
        )

    def is_front_door(self, mediators: Nodes) -> bool:
        """Observed, carrying the whole effect, and confounded by nothing but the treatment."""
        import networkx as nx

        nodes, ends = self._known(mediators), self._known([self.treatment, self.outcome])
        if not nodes or nodes & {*self.hidden, *ends}:
            return False
        rest = nx.restricted_view(self.to_networkx(), nodes, [])
        return (
            not nx.has_path(rest, self.treatment, self.outcome)
            and self.d_separated(self.treatment, nodes, cut=self.treatment)
            and self.d_separated(nodes, self.outcome, self.treatment, cut=nodes)
        )

    def mermaid(self) -> str:
        """Hidden nodes are round, and those that are adjusted for or gone through are framed."""
        nodes = list(dict.fromkeys(node for edge in self._edges() for node in edge))

        def drawn(node: str) -> str:
            framed = node in (*self.adjusted, *self.mediators)
            start, end = ("([", "])") if node in self.hidden else ("[[", "]]") if framed else "[]"
            return f'n{nodes.index(node)}{start}"{node.replace(chr(34), "#quot;")}"{end}'

        return "\n".join(["graph LR", *(f"  {drawn(a)} --> {drawn(b)}" for a, b in self._edges())])


# Diagrams that several methods share.
SELECTION = Diagram(
    "user and item -> propensity -> rated -> seen rating, user and item -> rating -> seen rating",
    "rated",
    "seen rating",
    ("propensity",),
)
EXPOSURE = Diagram(
    "item -> popularity -> exposure -> click, item -> relevance -> click",
    "relevance",
    "click",
    ("popularity",),
    hidden=("exposure",),
)
POPULARITY = Diagram(
    "popularity -> item shown -> match -> click, popularity -> click",
    "match",
    "click",
    ("popularity",),
)
