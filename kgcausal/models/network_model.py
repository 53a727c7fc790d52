"""A Recommender that is one Network: how it is trained, tuned and served."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.base.arrays import Floats, Ints, one_row
from kgcausal.graph import KnowledgeGraph
from kgcausal.models.backbone.forward import Forward
from kgcausal.models.masking import MaskedHistories
from kgcausal.models.network import NEW_USER, Encoded, Network, Weights
from kgcausal.models.parameters import Parameters
from kgcausal.models.recommender import Recommender, Tensors
from kgcausal.models.trainer import Trained, train
from kgcausal.models.validation import UNTUNED_STEPS, Validation, tuning_graph

Fit = tuple[Network, Trained[Parameters]]


class NetworkModel(Recommender):
    network_type: type[Network]
    settings: Any
    _fall: ClassVar[float] = np.inf  # of validation NDCG, past which waiting is of no use

    def _network(self, graph: KnowledgeGraph, settings: Any, weights: Weights) -> Network:
        """For training."""
        return self.network_type(graph, settings, weights)

    def _sample_weights(self, graph: KnowledgeGraph) -> tuple[csr_array, csr_array | None]:
        """How much each train row counts as a target, and each valid row if not all alike."""
        return graph.train.matrix, None

    def _train(
        self, graph: KnowledgeGraph, user_weights: Floats
    ) -> tuple[Tensors, dict[str, float]]:
        settings, chosen = self.settings, None
        steps = settings.steps or UNTUNED_STEPS
        tuning = None if settings.steps else tuning_graph(graph, settings.seed)
        if tuning is not None:
            of_rows, cells = self._sample_weights(tuning)[1], self.network_type.validation_cells
            validation = Validation(tuning, user_weights, settings.seed, of_rows, cells)
            network, trained = self._validated(tuning, user_weights, validation)
            settings, steps = network.settings, trained.steps
            chosen = network.choose(trained.network.weights(), validation)
        if tuning is not graph:
            network, trained = self._fit(graph, user_weights, settings, steps=steps)
        weights = trained.network.weights()
        chosen = network.choose(weights, None) if chosen is None else chosen
        saved = {name: v.detach().cpu() for name, v in network.finish(weights, chosen).items()}
        return saved, {"steps": trained.steps, **chosen}

    def _validated(
        self, graph: KnowledgeGraph, user_weights: Floats, validation: Validation
    ) -> Fit:
        return self._fit(graph, user_weights, self.settings, validation)

    def _fit(
        self,
        graph: KnowledgeGraph,
        user_weights: Floats,
        settings: Any,
        validation: Validation | None = None,
        steps: int | None = None,
    ) -> Fit:
        start = self.network_type.start(graph, settings).to(self.device)
        network = self._network(graph, settings, start.weights())
        network.user_weights = user_weights
        masking = MaskedHistories(self._sample_weights(graph)[0], user_weights, settings)
        return network, train(
            start,
            lambda parameters: network.loss(parameters.weights(), masking),
            settings,
            validate=(lambda now: network.quality(now.weights(), validation))
            if validation
            else None,
            steps=steps,
            fall=self._fall,
        )

    def _encode(self) -> tuple[Network, csr_array, Encoded]:
        network = self.network_type(self.graph, self.settings, weights := self.exact_weights)
        return network, (histories := network.histories(weights)), network(weights, histories)

    @property
    def network(self) -> Network:
        return self.cached(NetworkModel._encode)[0]

    @property
    def histories(self) -> csr_array:
        return self.cached(NetworkModel._encode)[1]

    @property
    def encoded(self) -> Encoded:
        return self.cached(NetworkModel._encode)[2]

    @property
    def structure(self) -> Encoded | None:
        """A subclass that scores in its own way must not get the shortcuts of its network."""
        declares = isinstance(self.encoded, Forward) or not self.network.items_aggregate_users
        return (
            self.encoded
            if declares and type(self).score_users is NetworkModel.score_users
            else None
        )

    def score_users(self, users: Ints) -> Tensor:
        return self.encoded.scores(users, self.histories[users])

    def score_history(self, items: Ints) -> Tensor:
        return self.encoded.scores(np.array([NEW_USER]), one_row(items, len(self.graph.items)))

    def user_vectors(self) -> Floats:
        return self.encoded.queries(self.graph.users.select(None), self.histories).cpu().numpy()
