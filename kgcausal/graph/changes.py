"""Edits as positions: the form that searches and evaluators work on.

A change is four integers: layer, source, old target, new target. It removes the edge to the old
target and adds the edge to the new one; NONE stands for no edge. A batch of candidates is an
array of shape (candidates, changes, 4), padded with changes that are NONE throughout.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from kgcausal.arrays import Ints, row_of
from kgcausal.errors import EditError, UnknownIdError
from kgcausal.graph.edges import Layer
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

LAYER, SOURCE, OLD, NEW = range(4)
NONE = -1

Signs = dict[Layer, dict[tuple[int, int], int]]


def make_changes(
    layer: Layer, source: Ints | int, old: Ints | int = NONE, new: Ints | int = NONE
) -> Ints:
    """Broadcast the four parts into an array of changes."""
    changes = np.empty((*np.broadcast(source, old, new).shape, 4), dtype=np.int32)
    for column, part in enumerate((layer, source, old, new)):
        changes[..., column] = part
    return changes


def stack_candidates(candidates: Sequence[Ints]) -> Ints:
    """Pad lists of changes into one batch."""
    width = max((len(changes) for changes in candidates), default=0)
    batch = np.full((len(candidates), width, 4), NONE, dtype=np.int32)
    for row, changes in zip(batch, candidates, strict=True):
        row[: len(changes)] = changes
    return batch


def unpadded(changes: Ints) -> Ints:
    return changes[changes[:, LAYER] != NONE]


def net_signs(changes: Ints) -> Signs:
    """For each layer, the edges that end up removed (-1) or added (+1)."""
    counts: dict[Layer, Counter[tuple[int, int]]] = defaultdict(Counter)
    for layer, source, old, new in unpadded(changes).tolist():
        counts[Layer(layer)][source, old] -= 1
        counts[Layer(layer)][source, new] += 1
    return {
        layer: {pair: sign for pair, sign in signs.items() if sign and pair[1] != NONE}
        for layer, signs in counts.items()
    }


def resolve(graph: KnowledgeGraph, edits: Edits) -> Ints:
    """Check edits against the graph, in order. An edit given twice counts once."""
    present: dict[tuple[Layer, int, int], bool] = {}
    changes = []
    for edit in parse_edits(edits):
        try:
            steps = list(_steps(graph, edit))
        except UnknownIdError as error:
            raise EditError(f"cannot apply {edit.to_dict()}: {error}") from None
        for layer, source, target, add in steps:
            edge = (layer, source, target)
            if edge not in present and ((source, target) in graph.edges(layer)) == add:
                cause = "already has the edge to add" if add else "has no such edge to remove"
                raise EditError(f"cannot apply {edit.to_dict()}: the graph {cause}")
            if present.get(edge) != add:
                present[edge] = add
                changes.append((layer, source, *((NONE, target) if add else (target, NONE))))
    return np.array(changes, dtype=np.int32).reshape(-1, 4)


def _steps(graph: KnowledgeGraph, edit: Edit) -> Iterator[tuple[Layer, int, int, bool]]:
    """The edges that an edit names, and whether each is added."""
    add = edit.op == "add"
    match edit:
        case InteractionEdit():
            user, item = graph.users.position(edit.user), graph.items.position(edit.item)
            yield Layer.INTERACTIONS, user, item, add
        case ModalityEdit():
            item = graph.items.position(edit.item)
            modality = graph.modality_names.position(edit.modality)
            if np.isnan(graph.features[edit.modality][item, 0]):
                raise UnknownIdError(f"the item has no {edit.modality} features")
            yield Layer.MODALITIES, item, modality, add
        case GlobalEdit():
            layer = Layer.USER_ATTRIBUTES if edit.side == "user" else Layer.ITEM_ATTRIBUTES
            attribute = graph.vocabulary(layer).position(edit.relation, edit.value)
            holders = row_of(graph.edges(layer).reverse, attribute)
            if not len(holders):
                raise UnknownIdError(f"no {edit.side or 'item'} has that attribute")
            yield from ((layer, holder, attribute, False) for holder in holders.tolist())
        case AttributeEdit() | UserAttributeEdit() | FactEdit():
            if isinstance(edit, AttributeEdit):
                layer, name = Layer.ITEM_ATTRIBUTES, edit.item
            elif isinstance(edit, UserAttributeEdit):
                layer, name = Layer.USER_ATTRIBUTES, edit.user
            else:
                layer, name = Layer.FACTS, edit.head
            source, vocabulary = graph.sources(layer).position(name), graph.vocabulary(layer)
            yield layer, source, vocabulary.position(edit.relation, edit.value), add
            if edit.new_value is not None:
                yield layer, source, vocabulary.position(edit.relation, edit.new_value), True
        case _:
            raise EditError(f"{edit.to_dict()} names nothing to change")


_ATTRIBUTE_EDITS: dict[Layer, type[AttributeEdit | UserAttributeEdit | FactEdit]] = {
    Layer.ITEM_ATTRIBUTES: AttributeEdit,
    Layer.USER_ATTRIBUTES: UserAttributeEdit,
    Layer.FACTS: FactEdit,
}


def as_edits(graph: KnowledgeGraph, changes: Iterable[Sequence[int]]) -> list[Edit]:
    """Changes, back in the user's own ids."""
    edits: list[Edit] = []
    for number, source, old, new in changes:
        layer = Layer(number)
        op: Op = "add" if old == NONE else "remove" if new == NONE else "replace"
        name, target = graph.sources(layer)[source], new if op == "add" else old
        if layer is Layer.INTERACTIONS:
            edits.append(InteractionEdit(op, name, graph.items[target]))
        elif layer is Layer.MODALITIES:
            edits.append(ModalityEdit(op, name, graph.modality_names[target]))
        else:
            vocabulary = graph.vocabulary(layer)
            new_value = vocabulary[new][1] if op == "replace" else None
            edits.append(_ATTRIBUTE_EDITS[layer](op, name, *vocabulary[target], new_value))
    return edits
