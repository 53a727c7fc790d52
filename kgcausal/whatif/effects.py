"""First-order estimates of what single changes do to an item's place. They only order searches."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from kgcausal.arrays import Floats, Ints, entries_of, row_sizes
from kgcausal.graph import KnowledgeGraph, Layer
from kgcausal.graph.changes import LAYER, NEW, OLD, SOURCE
from kgcausal.models.lightgcn.convolution import inverse_norm, normalised
from kgcausal.whatif.standing import Standing
from kgcausal.whatif.state import State

_BELOW, _ABOVE = 8, 2  # history edits are judged against the rivals this near the list's end


class Effects:
    """From the graph alone, for a model whose insides are unknown. Positive helps the item."""

    def __init__(self, graph: KnowledgeGraph, standing: Standing, item: int) -> None:
        self._graph, self._standing, self._item = graph, standing, item
        self._history = graph.train.of(standing.user)

    def of(self, changes: Ints) -> Floats:
        """The effect of each change; they are all on interactions or all on attributes."""
        on_history = (changes[..., LAYER] == Layer.INTERACTIONS).any()
        gain = self.of_items if on_history else self.of_attributes
        targets = changes[..., [NEW, OLD]]
        distinct, places = np.unique(targets, return_inverse=True)
        gains = np.where(distinct >= 0, gain(distinct.clip(min=0)), 0)[places]
        return gains[..., 0] - gains[..., 1]

    def of_attributes(self, attributes: Ints) -> Floats:
        """The share of the history that has the attribute, weighted by its rarity."""
        edges = self._graph.item_attributes
        held = edges.targets[entries_of(edges.matrix, self._history)[1]]
        counts = np.bincount(held, minlength=edges.matrix.shape[1])[attributes]
        rarity = np.log(len(self._graph.items) / row_sizes(edges.reverse)[attributes].clip(min=1))
        return self._standing.spread * rarity * counts / max(len(self._history), 1)

    def of_items(self, items: Ints) -> Floats:
        """The cosine between the item's users and each of these items' users."""
        fans = self._graph.train.reverse
        together = (fans[items] @ fans[[self._item]].T).toarray()[:, 0]
        sizes = row_sizes(fans).clip(min=1)
        return together / np.sqrt(sizes[items] * float(sizes[self._item]))

    def lengths(self, attributes: Ints) -> Floats:
        """How long each attribute's vector is beside the item's, where that is known."""
        return np.zeros(attributes.shape)

    def alignments(self, attributes: Ints) -> Floats:
        """How much of that length lies along the item's vector."""
        return np.zeros(attributes.shape)


class Gradients(Effects):
    """LightGCN's own gradient, through the user's and the item's vectors."""

    def __init__(self, state: State, standing: Standing, item: int) -> None:
        super().__init__(state.graph, standing, item)
        self._state = state
        self._user, self._vector = state.users[standing.user], state.items[item]

    def _slope(self, moving: Floats, fixed: Floats) -> Floats:
        """The gradient of `fixed` . normalised(`moving`), for an input to `moving`."""
        settings = self._state.settings
        if not settings.plain:
            unit = normalised(moving, settings)
            fixed = (fixed - (fixed @ unit) * unit) * inverse_norm(moving @ moving, settings)
        return self._state.scale * fixed / (settings.layers + 1)

    @cached_property
    def _share(self) -> float:
        count = self._state.attributes.counted[self._graph.item_attributes.of(self._item)].sum()
        return max(count, 1) ** -0.5

    @cached_property
    def _item_slope(self) -> Floats:
        return self._slope(self._vector, self._state.queries.unscaled(self._user)) * self._share

    def of(self, changes: Ints) -> Floats:
        # A fact is pooled with the other facts about its head before the item hears it.
        heads = np.where(changes[..., LAYER] == Layer.FACTS, changes[..., SOURCE], -1)
        sizes = np.append(row_sizes(self._graph.facts.matrix), 1)[heads] if heads.max() >= 0 else 1
        return super().of(changes) / np.sqrt(sizes)

    def of_attributes(self, attributes: Ints) -> Floats:
        return self._state.attributes[attributes] @ self._item_slope

    def of_items(self, items: Ints) -> Floats:
        state, k = self._state, self._standing.k
        leaders = self._standing.leaders
        rivals = leaders[leaders != self._item][max(k - _ABOVE, 0) : k + _BELOW]
        contrast = np.zeros(len(state.items))
        contrast[rivals], contrast[self._item] = -1 / max(len(rivals), 1), 1
        watched = np.flatnonzero(contrast)
        slope = self._slope(self._user, contrast[watched] @ state.item_keys[watched])
        share = max(len(self._history), 1) ** (state.settings.degree_power - 1)
        strengths = state.forward.strengths.of(self._standing.user, items)
        return strengths * (state.messages[items] @ slope * share + state.links[items] @ contrast)

    def _relative(self, attributes: Ints) -> Floats:
        unit = self._share * inverse_norm(self._vector @ self._vector, self._state.settings)
        return self._state.attributes[attributes] * unit

    def lengths(self, attributes: Ints) -> Floats:
        return np.linalg.norm(self._relative(attributes), axis=-1)

    def alignments(self, attributes: Ints) -> Floats:
        return self._relative(attributes) @ self._state.item_keys[self._item]
