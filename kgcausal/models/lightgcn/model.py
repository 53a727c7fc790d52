"""LightGCN as a Recommender."""

from __future__ import annotations

from kgcausal.base.arrays import Floats
from kgcausal.graph import EdgeType, KnowledgeGraph
from kgcausal.models.backbone.model import BackboneModel
from kgcausal.models.lightgcn.networks import DefaultNetwork, LightGCNNetwork, PaperNetwork
from kgcausal.models.lightgcn.settings import LightGCNSettings
from kgcausal.models.network_model import Fit
from kgcausal.models.validation import Validation

_MANY_BATCHES = 8


class LightGCN(BackboneModel):
    """Light graph convolution (He et al. 2020), arranged so that edits to the graph matter.

    An item is mostly the sum of its attributes, and a user is only their history: with the default
    of one layer, messages pass from items to users only.

    Args:
        plain: The paper's form in place of that: id vectors, three layers and dot products.
        whole_graph: For `plain`: which of its two ways to train. By default, validation chooses.
        layers: With more than one, explanations are slower and fewer are proven `minimum`.
        dim: The length of a vector.
        hops: How far from an item facts are read; 1 ignores `triples`.
        user_attributes: The columns of the users table to read.
        id_weight: The scale of id vectors beside attribute vectors.
        temperature: What cosines are divided by. By default it is tuned.
        link_weight: How much item-to-item links count; 0 for none. By default it is tuned.
        steps: Train so many and tune nothing. By default, validation stops the training.
        batch_users, batch_items: Of one step. A larger catalogue is sampled, by popularity.
        seed, device, learning_rate, weight_decay, max_steps, validate_every, patience: As in
            `Recommender`.

    Examples:
        >>> kc.LightGCN(dim=16).fit(graph).recommend("7", k=3).shape
        (3, 4)
    """

    name = "lightgcn"
    settings_type = LightGCNSettings
    settings: LightGCNSettings
    _fall = 0.01

    @property
    def network_type(self) -> type[LightGCNNetwork]:  # type: ignore[override]
        return PaperNetwork if self.settings.plain else DefaultNetwork

    @property
    def responds_to(self) -> frozenset[EdgeType]:
        if self.network_type is PaperNetwork:
            return frozenset({EdgeType.INTERACTIONS})
        return super().responds_to | {EdgeType.USER_ATTRIBUTES for _ in self.user_columns}

    @property
    def user_columns(self) -> tuple[str, ...]:
        return self.settings.user_attributes

    def _validated(
        self, graph: KnowledgeGraph, user_weights: Floats, validation: Validation
    ) -> Fit:
        """With many users, the paper's form trains on the whole graph, if that wins a race."""

        def attempt(**changes: object) -> Fit:
            settings = self.settings.checked(self.settings.model_dump() | changes)
            return self._fit(graph, user_weights, settings, validation)

        many = len(graph.users) > _MANY_BATCHES * self.settings.batch_users
        if self.network_type is PaperNetwork and self.settings.whole_graph is None and many:
            whole = attempt(whole_graph=True)
            if whole[1].score > attempt(max_steps=whole[1].steps)[1].score:
                return whole
        return attempt()

    def user_vectors(self) -> Floats:
        return super().user_vectors() * float(self.weights["temperature"])
