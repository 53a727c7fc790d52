"""kgcausal as an algorithm for PyG's own Explainer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.explain import HeteroExplanation
from torch_geometric.explain.algorithm import ExplainerAlgorithm
from torch_geometric.explain.config import ExplanationType, MaskType, ModelMode, ModelTaskLevel

from kgcausal.base.errors import KgcausalError
from kgcausal.explain.explainer import Explainer
from kgcausal.models.external.adapters import wrap


class Counterfactual(ExplainerAlgorithm):  # type: ignore[misc]
    """For `model(x_dict, edge_index_dict, edge_label_index)`, which scores each pair.

    The edge masks are 1 on the fewest edges whose deletion takes the item out of the user's top k,
    and `counterfactual` holds the whole answer. `options` are those of `Explainer.explain`.
    """

    def __init__(
        self,
        interaction: Sequence[str] | None = None,
        k: int = 10,
        ids: Mapping[str, Sequence[Any]] | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self.interaction, self.ids, self.options = interaction, ids or {}, {"k": k, **options}

    def supports(self) -> bool:
        explainer, model = self.explainer_config, self.model_config
        return (
            explainer.explanation_type == ExplanationType.model
            and explainer.edge_mask_type == MaskType.object
            and explainer.node_mask_type is None
            and model.task_level == ModelTaskLevel.edge
            and model.mode != ModelMode.multiclass_classification
        )

    def forward(
        self,
        model: torch.nn.Module,
        x: Mapping[str, Tensor],
        edge_index: Mapping[tuple[str, str, str], Tensor],
        *,
        target: Tensor,
        index: int | Tensor | None = None,
        edge_label_index: Tensor | None = None,
        **arguments: Any,
    ) -> HeteroExplanation:
        if not isinstance(x, Mapping) or edge_label_index is None:
            raise KgcausalError("give x_dict, edge_index_dict and edge_label_index=...")
        links = edge_label_index.reshape(2, -1)
        links = links if index is None else links[:, index].reshape(2, -1)
        if links.shape[1] != 1:
            raise KgcausalError(f"explain one link at a time, not {links.shape[1]}: give index")
        data = HeteroData()
        for kind, features in x.items():
            data[kind].num_nodes = len(features)
        for kind, ids in self.ids.items():
            data[kind].ids = list(ids)
        data.set_value_dict("edge_index", dict(edge_index))

        def pair_scorer(edited: HeteroData) -> Any:
            edges = edited.edge_index_dict
            return lambda pairs: model(
                x, edges, edge_label_index=pairs.to(links.device), **arguments
            )

        wrapped = wrap(pair_scorer, data, interaction=self.interaction)
        assert wrapped.hetero is not None
        link, explainer = wrapped.hetero.link, Explainer(wrapped)
        user, item = (
            link.typed.ids[kind][int(n)]
            for kind, n in zip((link.user, link.item), links, strict=True)
        )
        # A mask can only show removals, so `auto` leaves swaps out.
        kind = self.options.get("kind", "auto")
        kinds = ("attribute", "history") if self.options.get("allow") is None else ("attribute",)
        for one in kinds if kind == "auto" else (kind,):
            options: dict[str, Any] = self.options | {"kind": one}
            why = explainer.explain(user, item, **options)
            if why.found:
                break
        differences = link.differences(wrapped.graph.edit(why.edits))
        result = HeteroExplanation()
        for key, pairs in edge_index.items():
            stay = (
                differences[key][0] if key in differences else np.ones(pairs.shape[1], dtype=bool)
            )
            result[key].edge_mask = torch.from_numpy(~stay).float().to(pairs.device)
        result.counterfactual = why
        return result
