"""A LightGCN forward pass, laid out for the updates that edits make to it."""

from __future__ import annotations

from functools import cached_property, lru_cache

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.arrays import Floats, Ints
from kgcausal.graph import Edges
from kgcausal.models import LightGCN
from kgcausal.models.lightgcn.inputs import pooled


def _host(values: Tensor) -> Floats:
    return values.cpu().numpy()


class AttributeTable:
    """Attribute vectors, by position in the graph. Unread attributes and NONE give zeros."""

    def __init__(self, vectors: Tensor, read: Ints, size: int) -> None:
        self._counting = np.zeros((len(read) + 1, vectors.shape[1] + 1))
        self._counting[:-1, :-1], self._counting[:-1, -1] = _host(vectors), 1
        self.vectors = self._counting[:, :-1]
        self.rows = np.full(size + 1, len(read))
        self.rows[read] = np.arange(len(read))
        self.counted = (self.rows < len(read)).astype(np.float64)

    def __getitem__(self, attributes: Ints) -> Floats:
        return self.vectors[self.rows[attributes]]

    def sum(self, attributes: Ints) -> Floats:
        """Along the last axis: the total of the vectors, and after it how many are read."""
        return np.add.reduce(self._counting.take(self.rows[attributes], axis=0), axis=-2)

    def pool(self, attributes: Ints) -> Floats:
        total = self.sum(attributes)
        return pooled(total[:-1], total[-1:])


class State:
    """Arrays on the host, where one small step costs far less than a kernel launch."""

    def __init__(self, model: LightGCN) -> None:
        self.graph, self.settings = model.graph, model.settings
        self.forward = forward = model.forward
        self.scale, self.links = forward.scale, forward.links
        self.users, self.items = _host(forward.users.final), _host(forward.items.final)
        self.item_keys = _host(forward.item_keys)
        self.queries = forward.queries.on_host()
        self.query = lru_cache(maxsize=64)(self._query)
        self.item_parts = lru_cache(maxsize=4096)(self._item_parts)
        self.attributes = self.attributes_given(self.graph.facts)
        self.user_attributes = AttributeTable(
            forward.weights["user_attributes"],
            forward.inputs.read_of_users,
            len(self.graph.user_vocabulary),
        )

    def attributes_given(self, facts: Edges) -> AttributeTable:
        inputs = self.forward.inputs
        vectors = inputs.attributes(
            self.forward.weights["attributes"], inputs.facts_operator(facts.matrix)
        )
        return AttributeTable(vectors, inputs.read, len(self.graph.attributes))

    def _query(self, user: int) -> Floats:
        return self.queries(self.users[user])

    def _item_parts(self, item: int) -> tuple[Floats, Floats]:
        """The `sum` of an item's attributes, and what else its layers add up to."""
        own = self.graph.item_attributes.of(item)
        rest = (self.settings.layers + 1) * self.items[item] - self.attributes.pool(own)
        return self.attributes.sum(own), rest

    @cached_property
    def messages(self) -> Floats:
        """What a user hears from each item, over all layers; then zeros, for NONE."""
        layers = [layer for layer in self.forward.items.layers[:-1] if layer is not None]
        return np.vstack([_host(torch.stack(layers).sum(0)), np.zeros((1, self.settings.dim))])

    @cached_property
    def links_in(self) -> csr_array:
        return self.links.T.tocsr()

    @cached_property
    def link_extremes(self) -> tuple[Floats, Floats]:
        """The largest and the smallest link into each item, zero included."""
        return self.links_in.max(axis=1).toarray(), self.links_in.min(axis=1).toarray()
