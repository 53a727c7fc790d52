"""An outside model that reads PyG's HeteroData."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from kgcausal.base.errors import KgcausalError
from kgcausal.graph import KnowledgeGraph
from kgcausal.io.interop.correspondence import Correspondence
from kgcausal.io.interop.pyg import edited
from kgcausal.models.external.outputs import Decoder, Output, evaluating, order_of

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData

_PAIRS_TRIED = 3


class HeteroRun:
    """Runs a model on its own HeteroData, with a KnowledgeGraph's edits carried over."""

    def __init__(
        self,
        forward: Callable[[Any], Any],
        data: HeteroData,
        link: Correspondence,
        decoder: Decoder | None,
        hops: int | None,
    ) -> None:
        self._forward, self._arguments = forward, _needed_arguments(forward)
        self._scores_pairs = False  # until its first answer shows that it does
        self.data = data
        self.link = link
        self.decoder = decoder
        self.hops = hops
        self.order = order_of(link.graph, link.typed.ids[link.user], link.typed.ids[link.item])

    def _called(self, data: HeteroData, pairs: Tensor) -> Any:
        """A link predictor reads the pairs to score from the data, or takes them as an argument."""
        data, key = copy.copy(data), self.link.interaction
        data[key].edge_label_index = pairs = pairs.to(data[key].edge_index.device)
        data[key].edge_label = torch.zeros_like(pairs[0], dtype=torch.float32)
        with evaluating(self._forward):
            if self._arguments <= 1:
                return self._forward(data)
            arguments = data.collect("x", allow_empty=True), data.edge_index_dict, pairs
            return self._forward(*arguments[: self._arguments])

    def raw(self, data: HeteroData) -> Any:
        if self._scores_pairs:
            return partial(self._called, data)
        raw = self._called(data, torch.zeros(2, _PAIRS_TRIED, dtype=torch.int64))
        if isinstance(raw, Tensor) and raw.shape in ((_PAIRS_TRIED,), (_PAIRS_TRIED, 1)):
            self._scores_pairs = True
            return self.raw(data)
        if isinstance(raw, Mapping):
            for kind in {self.link.user, self.link.item} - raw.keys():
                raise KgcausalError(f"the model gives no vectors for the type {kind!r}")
            return raw[self.link.user], raw[self.link.item]
        return raw

    def __call__(self, graph: KnowledgeGraph) -> Output:
        data = edited(self.data, self.link.differences(graph))
        return Output(self.raw(data), self.order, self.decoder)


def _needed_arguments(forward: Callable[..., Any]) -> int:
    function = forward.forward if isinstance(forward, nn.Module) else forward
    parameters = inspect.signature(function).parameters.values()
    return sum(one.default is one.empty and one.kind < one.VAR_POSITIONAL for one in parameters)
