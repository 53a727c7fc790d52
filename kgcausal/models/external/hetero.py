"""An outside model that reads PyG's HeteroData."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from kgcausal.base.errors import KgcausalError
from kgcausal.graph import KnowledgeGraph
from kgcausal.io.interop.correspondence import Correspondence
from kgcausal.io.interop.pyg import edited
from kgcausal.models.external.outputs import Decoder, Output, evaluating, order_of

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData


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
        self._forward = forward
        self.data = data
        self.link = link
        self.decoder = decoder
        self.hops = hops
        self.order = order_of(link.graph, link.typed.ids[link.user], link.typed.ids[link.item])

    def raw(self, data: HeteroData) -> Any:
        with evaluating(self._forward):
            raw = self._forward(data)
        if isinstance(raw, Mapping):
            for kind in {self.link.user, self.link.item} - raw.keys():
                raise KgcausalError(f"the model gives no vectors for the type {kind!r}")
            return raw[self.link.user], raw[self.link.item]
        return raw

    def __call__(self, graph: KnowledgeGraph) -> Output:
        data = edited(self.data, self.link.differences(graph))
        return Output(self.raw(data), self.order, self.decoder)
