"""After CaDSI (Wang et al. 2022): intents, and back-door adjustment for context. See docs/cadsi.md.

Loss: softmax over items of  cos(u, i) / temperature + c_u . c_i + bias,
where u and i are the intents side by side, and c_u is the mean context of the user's history.
Intervention: c_u becomes the mean of all users', which, the term being linear, is the sum over
contexts that the back-door formula asks for.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from pydantic import Field
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.base.arrays import Ints, column_sizes, kept_entries, row_sizes
from kgcausal.base.errors import check_count
from kgcausal.base.options import Names
from kgcausal.debias.diagrams import Diagram
from kgcausal.debias.needs import check_attributes
from kgcausal.graph import EdgeType, KnowledgeGraph
from kgcausal.graph.ids import Id
from kgcausal.models.backbone.encoders import AttributeEncoder, item_weights, pooled
from kgcausal.models.backbone.model import EDGE_TYPES
from kgcausal.models.network import Encoded, Network, Weights, unit
from kgcausal.models.network_model import NetworkModel
from kgcausal.models.parameters import Draws, Parameters
from kgcausal.models.settings import BatchSettings
from kgcausal.models.sparse import SparseOperator, take
from kgcausal.models.validation import Validation

_ADJUSTMENTS = (1.0, 0.5, 0.25, 0.0)
_TOLERANCE = 0.01  # of validation NDCG, which is confounded too and so never favours adjusting
_GATE_SHARPNESS = 3.0


class CaDSISettings(BatchSettings):
    context: Names = ()
    adjustment: float | None = Field(default=None, ge=0, le=1)
    intents: int = Field(default=4, ge=1, le=64)
    dim: int = Field(default=32, ge=1, le=1024)  # of each intent
    routing: int = Field(default=1, ge=0, le=8)
    id_weight: float = Field(default=0.03, ge=0)
    temperature: float = Field(default=0.1, ge=1e-3)


class CaDSINetwork(Network):
    settings: CaDSISettings

    @classmethod
    def start(cls, graph: KnowledgeGraph, settings: CaDSISettings) -> Parameters:
        check_attributes(graph, CaDSI.name)
        draw, relations = Draws(settings.seed), graph.attributes.relations
        learned, fixed = item_weights(graph, settings.intents * settings.dim, draw)
        read = fixed["read_attributes"]
        named = np.isin(graph.attributes.relation_of[read], relations.positions(settings.context))
        # Each relation starts with a leaning to one intent, the largest to different ones.
        sizes = np.bincount(
            graph.attributes.relation_of[read], fixed["scales"][:, 0] * ~named, len(relations)
        )
        leanings = np.argsort(np.argsort(-sizes, kind="stable")) % settings.intents
        learned |= {
            "gates": 0.5 * torch.eye(settings.intents)[leanings],
            "contexts": draw(len(read), settings.dim, spread=0.2 if settings.context else 0.02),
        }
        fixed |= {
            "is_context": named if settings.context else np.ones(len(read), dtype=bool),
            "is_taste": ~named,
            "adjustment": 0.0,
            "mean_context": np.zeros(settings.dim),
        }
        return Parameters(learned, fixed)

    def __init__(self, graph: KnowledgeGraph, settings: CaDSISettings, weights: Weights) -> None:
        super().__init__(graph, settings, weights)
        self.attributes = AttributeEncoder(graph, weights)
        held = self.attributes.of_items.matrix
        self._tastes, self._contexts = (
            SparseOperator(
                kept_entries(held, weights[kind].cpu().numpy()[held.indices]), weights["item_ids"]
            )
            for kind in ("is_taste", "is_context")
        )

    def attribute_intents(self, weights: Weights) -> Tensor:
        """[attribute, intent, dim]"""
        gates = take(
            (_GATE_SHARPNESS * weights["gates"]).softmax(dim=1),
            self.graph.attributes.relation_of[self.attributes.read],
        )
        own = (weights["scales"] * weights["attributes"]).unflatten(1, (self.settings.intents, -1))
        vectors = self.attributes((own * gates[:, :, None].sqrt()).flatten(1))
        return (vectors * weights["is_taste"][:, None]).view(own.shape)

    def item_ids(self, weights: Weights) -> Tensor:
        """Less their context's mean, or they would learn the context, beyond any adjusting."""
        if "centred_ids" in weights:
            return weights["centred_ids"]
        ids = self.settings.id_weight * weights["item_ids"]
        return (
            ids - self._contexts.mean(self._contexts.transposed.mean(ids))
            if self.settings.context
            else ids
        )

    def item_contexts(self, weights: Weights) -> Tensor:
        return pooled(self._contexts @ weights["contexts"], self._contexts.degrees)

    def __call__(
        self, weights: Weights, edges: csr_array, rng: np.random.Generator | None = None
    ) -> Encoded:
        settings = self.settings
        items = pooled(
            self._tastes @ self.attribute_intents(weights).flatten(1), self._tastes.degrees
        )
        items = (items + self.item_ids(weights)).unflatten(1, (settings.intents, -1))
        contexts = self.item_contexts(weights)

        def queries(_: Ints, histories: csr_array) -> Tensor:
            links = SparseOperator(histories, contexts)
            own = links.mean(contexts)
            context = own + weights["adjustment"] * (weights["mean_context"] - own)
            intents = unit(_routed(links, items, settings.routing).flatten(1))
            return torch.cat([intents / settings.temperature, context], dim=1)

        keys = torch.cat([unit(items.flatten(1)), contexts], dim=1)
        return Encoded(queries, keys, weights["popularity"] * weights["log_counts"])

    def choose(self, weights: Weights, validation: Validation | None) -> dict[str, float]:
        if validation is None or self.settings.context or self.settings.adjustment is not None:
            return {}
        results = {
            share: self.quality(self.finish(weights, {"adjustment": share}), validation)
            for share in _ADJUSTMENTS
        }
        floor = (1 - _TOLERANCE) * results[0]
        return {"adjustment": next(share for share, ndcg in results.items() if ndcg >= floor)}

    def finish(self, weights: Weights, chosen: Mapping[str, float]) -> dict[str, Tensor]:
        share, usual = self.settings.adjustment, float(bool(self.settings.context))
        share = chosen.get("adjustment", usual) if share is None else share
        contexts, histories = self.item_contexts(weights), self.graph.train.matrix
        own = SparseOperator(histories[row_sizes(histories) > 0], contexts).mean(contexts)
        return {
            **weights,
            "centred_ids": self.item_ids(weights),
            "adjustment": contexts.new_tensor(share),
            "mean_context": own.mean(dim=0),
        }


def _routed(links: SparseOperator, items: Tensor, rounds: int) -> Tensor:
    """Users' intents. An interaction goes to those in which it agrees with the others."""
    histories, intents = links.matrix, items.shape[1]
    users = links.mean(items.flatten(1)).view(-1, *items.shape[1:])
    owners = np.repeat(np.arange(histories.shape[0]), row_sizes(histories))
    logits = items.new_zeros(histories.nnz, intents)
    for _ in range(rounds):
        with torch.no_grad():
            logits += torch.einsum(
                "ekd,ekd->ek",
                take(unit(users), owners),
                take(unit(items).tanh(), histories.indices),
            )
            shares = (intents * logits.softmax(dim=1)).T.contiguous().cpu().numpy()
        routes = (
            csr_array((share, histories.indices, histories.indptr), histories.shape)
            for share in shares
        )
        sums = [
            SparseOperator(route, items) @ items[:, intent] for intent, route in enumerate(routes)
        ]
        users = torch.stack(sums, dim=1) / links.degrees.clip(min=1)[:, :, None]
    return users


class CaDSI(NetworkModel):
    """Intents, with back-door adjustment for context (Wang et al. 2022). See docs/cadsi.md.

    Args:
        context: The relations that steer what users are shown, such as the shop.
        adjustment: From 0 to 1. It is 1 with a context, and otherwise the most that costs under 1%
            of valid NDCG.
        intents, dim: The number of intents, and the length of each one's vector.
        routing: The number of rounds in which rows are shared among the intents.
        id_weight, temperature: As in `LightGCN`.
        steps, batch_users, batch_items, seed, device, learning_rate, weight_decay, max_steps,
            validate_every, patience: As in `LightGCN`.

    Examples:
        >>> log = kc.datasets.simulate_contexts(users=200, items=120).confounded
        >>> kc.CaDSI(context=kc.datasets.CONTEXT, steps=5).fit(log).recommend("7", k=3).shape
        (3, 4)
    """

    name = "cadsi"
    settings_type = CaDSISettings
    settings: CaDSISettings
    network_type = CaDSINetwork
    diagram = Diagram(
        "context -> history -> intents -> choice, context -> choice",
        "intents",
        "choice",
        ("context",),
    )

    @property
    def responds_to(self) -> frozenset[EdgeType]:
        return EDGE_TYPES

    def intents(self, top: int = 5) -> pd.DataFrame:
        """The attributes behind each intent, by their share of what all attributes put into it.

        Args:
            top: How many attributes to list for each intent.

        Returns:
            A row for each intent and attribute.

        Examples:
            >>> len(kc.CaDSI(intents=2, steps=5).fit(graph).intents(top=3))
            6
        """
        check_count("top", top)
        graph, weights = self.graph, self.exact_weights
        network = CaDSINetwork(graph, self.settings, weights)
        read = network.attributes.read
        mentions = (graph.item_attributes.reverse @ column_sizes(graph.train.matrix))[read]
        energy = (
            network.attribute_intents(weights).square().sum(dim=2).cpu().numpy() * mentions[:, None]
        )
        rows: list[tuple[Any, ...]] = [
            (intent, *graph.attributes[read[place]], column[place] / column.sum())
            for intent, column in enumerate(energy.T)
            for place in np.argsort(-column, kind="stable")[:top]
            if column[place] > 0
        ]
        return pd.DataFrame(rows, columns=["intent", "relation", "value", "share"])

    def score_parts(self, user: Id, item: Id) -> pd.Series:
        """What each intent, the context and popularity add to a score. They sum to it.

        Args:
            user, item: Their ids.

        Returns:
            A value for each part.

        Examples:
            >>> len(kc.CaDSI(intents=2, steps=5).fit(graph).score_parts("7", "1"))
            4
        """
        users, position = self.graph.users.positions([user]), self.graph.items.position(item)
        encoded = self.encoded
        products = (
            encoded.queries(users, self.graph.train.matrix[users])[0] * encoded.keys[position]
        )
        parts = [
            *products.view(-1, self.settings.dim).sum(dim=1).tolist(),
            float(encoded.bias[position]),
        ]
        return pd.Series(
            parts, [*(f"intent {n}" for n in range(self.settings.intents)), "context", "popularity"]
        )
