"""What one candidate does to LightGCN's inputs and edges, before anything propagates."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from kgcausal.arrays import Floats, Ints
from kgcausal.graph import Edges, Layer
from kgcausal.graph.changes import net_signs
from kgcausal.whatif.state import AttributeTable, State


@dataclass(frozen=True)
class Footprint:
    """Nodes are numbered users first, then items."""

    shifts: dict[int, Floats]  # the change to a node's input vector
    edges: dict[tuple[int, int], float]  # (user, item) -> the strength that is added or taken
    nodes: list[int]  # all that are touched

    @classmethod
    def of(cls, state: State, changes: Ints) -> Footprint:
        graph, signs = state.graph, net_signs(changes)
        first_item = len(graph.users)
        before = after = state.attributes
        indirect: list[int] = []
        if signs.get(Layer.FACTS):
            after = state.attributes_given(graph.facts.changed(signs[Layer.FACTS]))
            moved = (after.vectors != before.vectors).any(axis=1)[before.rows[:-1]]
            indirect = np.flatnonzero(graph.item_attributes.matrix @ moved).tolist()
        of_items = _shifts(
            graph.item_attributes, signs.get(Layer.ITEM_ATTRIBUTES, {}), before, after, indirect
        )
        table = state.user_attributes
        shifts = _shifts(
            graph.user_attributes, signs.get(Layer.USER_ATTRIBUTES, {}), table, table, []
        )
        shifts |= {first_item + item: shift for item, shift in of_items.items()}
        edges = {
            (user, item): sign * float(state.forward.strengths.of(user, np.array(item)))
            for (user, item), sign in signs.get(Layer.INTERACTIONS, {}).items()
        }
        ends = {node for user, item in edges for node in (user, first_item + item)}
        return cls(shifts, edges, sorted(ends | shifts.keys()))


def _shifts(
    edges: Edges,
    signs: dict[tuple[int, int], int],
    before: AttributeTable,
    after: AttributeTable,
    indirect: list[int],
) -> dict[int, Floats]:
    toggled: dict[int, set[int]] = defaultdict(set, {source: set() for source in indirect})
    for source, attribute in signs:
        toggled[source].add(attribute)
    shifts: dict[int, Floats] = {}
    for source, attributes in toggled.items():
        old = edges.of(source)
        new = np.array(sorted(attributes.symmetric_difference(old.tolist())), dtype=np.int64)
        shifts[source] = after.pool(new) - before.pool(old)
    return shifts
