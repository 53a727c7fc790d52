"""Edits as positions: the form that searches and evaluators work on.

A change is four integers: edge type, source, old target, new target. It removes the edge to the old
target and adds the edge to the new one; NONE stands for no edge. A batch of candidates is an
array of shape (candidates, changes, 4), padded with changes that are NONE throughout.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from kgcausal.base.arrays import Ints, row_of
from kgcausal.base.errors import EditError, UnknownIdError
from kgcausal.graph.edges import EdgeType
from kgcausal.graph.edits import (
    AttributeEdit,
    Edit,
    Edits,
    FactEdit,
    GlobalEdit,
    InteractionEdit,
    ModalityEdit,
    Op,
    UserAttributeEdit,
    parse_edits,
)

if TYPE_CHECKING:
    from kgcausal.graph.knowledge_graph import KnowledgeGraph

TYPE, SOURCE, OLD, NEW = range(4)
NONE = -1

Signs = dict[EdgeType, dict[tuple[int, int], int]]


def make_changes(
    edge_type: EdgeType, source: Ints | int, old: Ints | int = NONE, new: Ints | int = NONE
) -> Ints:
    """Broadcast the four parts into an array of changes."""
    changes = np.empty((*np.broadcast(source, old, new).shape, 4), dtype=np.int32)
    for column, part in enumerate((edge_type, source, old, new)):
        changes[..., column] = part
    return changes


def stack_candidates(candidates: Sequence[Ints]) -> Ints:
    """Pad lists of changes into one batch."""
    width = max((len(changes) for changes in candidates), default=0) or 1
    batch = np.full((len(candidates), width, 4), NONE, dtype=np.int32)
    for row, changes in zip(batch, candidates, strict=True):
        row[: len(changes)] = changes
    return batch


def unpadded(changes: Ints) -> Ints:
    return changes[changes[:, TYPE] != NONE]


def net_signs(changes: Ints) -> Signs:
    """For each edge type, the edges that end up removed (-1) or added (+1)."""
    counts: dict[EdgeType, Counter[tuple[int, int]]] = defaultdict(Counter)
    for edge_type, source, old, new in unpadded(changes).tolist():
        counts[EdgeType(edge_type)][source, old] -= 1
        counts[EdgeType(edge_type)][source, new] += 1
    return {
        edge_type: {pair: sign for pair, sign in signs.items() if sign and pair[1] != NONE}
        for edge_type, signs in counts.items()
    }


def resolve(graph: KnowledgeGraph, edits: Edits) -> Ints:
    """Check edits against the graph, in order. An edit given twice counts once."""
    present: dict[tuple[EdgeType, int, int], bool] = {}
    changes = []
    for edit in parse_edits(edits):
        try:
            steps = list(_steps(graph, edit))
        except UnknownIdError as error:
            raise EditError(f"cannot apply {edit.to_dict()}: {error}") from None
        for edge_type, source, target, add in steps:
            edge = (edge_type, source, target)
            if edge not in present and ((source, target) in graph.edges(edge_type)) == add:
                cause = "already has the edge to add" if add else "has no such edge to remove"
                raise EditError(f"cannot apply {edit.to_dict()}: the graph {cause}")
            if present.get(edge) != add:
                present[edge] = add
                changes.append((edge_type, source, *((NONE, target) if add else (target, NONE))))
    return np.array(changes, dtype=np.int32).reshape(-1, 4)


def _steps(graph: KnowledgeGraph, edit: Edit) -> Iterator[tuple[EdgeType, int, int, bool]]:
    """The edges that an edit names, and whether each is added."""
    add = edit.op == "add"
    match edit:
        case InteractionEdit():
            user, item = graph.users.position(edit.user), graph.items.position(edit.item)
            yield EdgeType.INTERACTIONS, user, item, add
        case ModalityEdit():
            item = graph.items.position(edit.item)
            modality = graph.modality_names.position(edit.modality)
            if np.isnan(graph.features[edit.modality][item, 0]):
                raise UnknownIdError(f"the item has no {edit.modality} features")
            yield EdgeType.MODALITIES, item, modality, add
        case GlobalEdit():
            edge_type = (
                EdgeType.USER_ATTRIBUTES if edit.side == "user" else EdgeType.ITEM_ATTRIBUTES
            )
            attribute = graph.vocabulary(edge_type).position(edit.relation, edit.value)
            holders = row_of(graph.edges(edge_type).reverse, attribute)
            if not len(holders):
                raise UnknownIdError(f"no {graph.sources(edge_type).kind} has that attribute")
            if edit.side == "history":
                rows = np.isin(graph.train.targets, holders)
                pairs = zip(
                    graph.train.sources[rows].tolist(),
                    graph.train.targets[rows].tolist(),
                    strict=True,
                )
                yield from ((EdgeType.INTERACTIONS, *pair, False) for pair in pairs)
                return
            yield from ((edge_type, holder, attribute, False) for holder in holders.tolist())
        case AttributeEdit() | UserAttributeEdit() | FactEdit():
            if isinstance(edit, AttributeEdit):
                edge_type, name = EdgeType.ITEM_ATTRIBUTES, edit.item
            elif isinstance(edit, UserAttributeEdit):
                edge_type, name = EdgeType.USER_ATTRIBUTES, edit.user
            else:
                edge_type, name = EdgeType.FACTS, edit.head
            source = graph.sources(edge_type).position(name)
            vocabulary = graph.vocabulary(edge_type)
            yield edge_type, source, vocabulary.position(edit.relation, edit.value), add
            if edit.new_value is not None:
                yield edge_type, source, vocabulary.position(edit.relation, edit.new_value), True
        case _:
            raise EditError(f"{edit.to_dict()} names nothing to change")


_ATTRIBUTE_EDITS: dict[EdgeType, type[AttributeEdit | UserAttributeEdit | FactEdit]] = {
    EdgeType.ITEM_ATTRIBUTES: AttributeEdit,
    EdgeType.USER_ATTRIBUTES: UserAttributeEdit,
    EdgeType.FACTS: FactEdit,
}


def as_edits(graph: KnowledgeGraph, changes: Iterable[Sequence[int]]) -> list[Edit]:
    """Changes, back in the user's own ids."""
    edits: list[Edit] = []
    for number, source, old, new in changes:
        edge_type = EdgeType(number)
        op: Op = "add" if old == NONE else "remove" if new == NONE else "replace"
        name, target = graph.sources(edge_type)[source], new if op == "add" else old
        if edge_type is EdgeType.INTERACTIONS:
            edits.append(InteractionEdit(op, name, graph.items[target]))
        elif edge_type is EdgeType.MODALITIES:
            edits.append(ModalityEdit(op, name, graph.modality_names[target]))
        else:
            vocabulary = graph.vocabulary(edge_type)
            new_value = vocabulary[new][1] if op == "replace" else None
            edits.append(_ATTRIBUTE_EDITS[edge_type](op, name, *vocabulary[target], new_value))
    return edits
