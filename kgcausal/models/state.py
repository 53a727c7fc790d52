"""A model's weights, graph and filter, and the cheap copies that have others."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor

from kgcausal.base.errors import KgcausalError
from kgcausal.graph import KnowledgeGraph
from kgcausal.graph.edits import Edits
from kgcausal.graph.list_filter import NO_FILTER, ListFilter
from kgcausal.graph.selection import Items, Selection
from kgcausal.models.rules import Rules

Tensors = dict[str, Tensor]


class ModelState:
    def __init__(self, device: torch.device) -> None:
        self.device, self.filter = device, NO_FILTER
        self.weights: Tensors = {}
        self.parts: dict[str, Tensors] = {}  # saved beside the weights, such as the path sampler
        self._graph: KnowledgeGraph | None = None
        self._cache: dict[object, Any] = {}
        self._list_cache: dict[object, Any] = {}
        self._exact: tuple[Tensors, Tensors] | None = None

    @property
    def graph(self) -> KnowledgeGraph:
        if self._graph is None:
            raise KgcausalError("the model is not fitted: call fit(graph) first")
        return self._graph

    def cached[Built](self, build: Callable[[Self], Built]) -> Built:
        """`build(model)`, made once for these weights and this graph."""
        if build not in self._cache:
            self._cache[build] = build(self)
        return self._cache[build]

    def cached_for_lists[Built](self, build: Callable[[Self], Built]) -> Built:
        """The same, for what also depends on the filter or on bonuses."""
        if build not in self._list_cache:
            self._list_cache[build] = build(self)
        return self._list_cache[build]

    def _rules(self) -> Rules:
        return Rules(self.weights, self.filter, self.device)

    @property
    def rules(self) -> Rules:
        return self.cached_for_lists(ModelState._rules)

    @property
    def exact_weights(self) -> Tensors:
        """In float64, on the model's device. Copies on edited graphs share them."""
        if self._exact is None or self._exact[0] is not self.weights:
            exact = {
                name: (values.double() if values.is_floating_point() else values).to(self.device)
                for name, values in self.weights.items()
            }
            self._exact = self.weights, exact
        return self._exact[1]

    def with_graph(self, graph: KnowledgeGraph) -> Self:
        """A copy with the same weights that serves from another graph with the same ids."""
        model = copy.copy(self)
        model._graph, model._exact, model.parts = graph, self._exact, dict(self.parts)
        return model

    def with_weights(self, weights: Tensors) -> Self:
        model = self.with_graph(self.graph)
        model.weights = weights
        return model

    def _with_same_scores(self, source: Self) -> Self:
        """A copy that shares the source's forward pass, for other rules."""
        model = self.with_graph(source.graph)
        model._cache = source._cache
        return model

    def with_bonuses(self, bonuses: Tensors) -> Self:
        model = self._with_same_scores(self)
        model.weights = self.weights | bonuses
        return model

    def with_filter(
        self, only: Items | None = None, exclude: Items | None = None, repeats: bool | None = None
    ) -> Self:
        """The same model, with lists of just the items that may be shown. See docs/lists.md.

        Args:
            only: The items that may be listed: ids, attributes such as `{"genre": "Comedy"}`, or a
                table with the column item, and with user too if they differ from user to user.
            exclude: The items that may not, in the same forms.
            repeats: Whether lists may hold items that the user has had and liked. By default they
                may only if the model was trained with `repeats`.

        Returns:
            A model whose lists, explanations and audits are all about such lists. It keeps any
            filter that this one has.

        Examples:
            >>> item = model.with_filter(only={"genre": "Western"}).recommend("7")["item"][0]
            >>> ("genre", "Western") in graph.attributes_of(item)
            True
        """
        model, given = self.with_repeats(repeats), ((only, True), (exclude, False))
        if not (more := [Selection.of(*one, self.graph) for one in given if one[0] is not None]):
            return model
        model = model._with_same_scores(model)
        model.filter = ListFilter([*self.filter.selections, *more], self.graph)
        return model

    def without_filter(self) -> Self:
        """The same model, without any `only` or `exclude`.

        Returns:
            A model whose lists may hold every item again.

        Examples:
            >>> bool(model.with_filter(exclude="1").without_filter().filter)
            False
        """
        model = self._with_same_scores(self)
        model.filter = NO_FILTER
        return model

    def with_lists_of(self, other: ModelState) -> Self:
        """With that model's filter and repeats, in place of its own."""
        model = self.with_repeats(other.graph.repeats).without_filter()
        model.filter = other.filter.on(self.graph)
        return model

    def _repeats_toggled(self) -> Self:
        return self.with_graph(self.graph.with_repeats(not self.graph.repeats))

    def with_repeats(self, repeats: bool | None = True) -> Self:
        """The same model, with lists that may hold items again which the user has had and liked.

        Args:
            repeats: False leaves them out, and None changes nothing.

        Returns:
            A model whose lists, explanations and audits are all about such lists.

        Examples:
            >>> len(model.with_repeats().recommend("7", k=300))
            300
        """
        if repeats is None or bool(repeats) == self.graph.repeats:
            return self
        return self._with_same_scores(self.cached(ModelState._repeats_toggled))

    def what_if(self, edits: Edits) -> Self:
        """The same weights on an edited graph, by a plain full forward pass.

        Args:
            edits: One edit or several, each an `Edit` or a dict as `Edit.from_dict` takes it.

        Returns:
            A new model. This one stays as it is.

        Examples:
            >>> item = graph.history("7")[0]
            >>> without = model.what_if({"op": "remove", "user": "7", "item": item})
            >>> item in without.graph.history("7")
            False
        """
        return self.with_graph(self.graph.edit(edits))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cache": {}, "_list_cache": {}, "_exact": None}
