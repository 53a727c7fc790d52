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
from kgcausal.models.recommender import Recommender
from kgcausal.models.state import Tensors
from kgcausal.models.tasks import Task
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

    def _targets(self, graph: KnowledgeGraph, settings: Any) -> csr_array:
        return self._sample_weights(graph)[0]

    def _train(self, graph: KnowledgeGraph, user_weights: Floats) -> tuple[Tensors, dict[str, Any]]:
        return self._tuned_for(None, graph, graph, user_weights, self.settings)

    def _tuned_for(
        self,
        task: Task | None,
        graph: KnowledgeGraph,
        final: KnowledgeGraph,
        user_weights: Floats,
        settings: Any,
    ) -> tuple[Tensors, dict[str, Any]]:
        """Tuned on `graph`, and trained on the training rows of `final`."""
        tuning = None if settings.steps else tuning_graph(graph, settings.seed, task)
        if tuning is None:
            return self._trained(final, user_weights, settings, settings.steps or UNTUNED_STEPS)
        of_rows, cells = self._sample_weights(tuning)[1], self.network_type.validation_cells
        validation = Validation(tuning, user_weights, settings.seed, of_rows, cells)
        network, trained = self._validated(tuning, user_weights, settings, validation)
        chosen = network.choose(trained.network.weights(), validation)
        if tuning is final:
            return _finished(network, trained, chosen)
        settings, steps = network.settings, trained.steps
        del network, trained  # with all that tuning has kept
        return self._trained(final, user_weights, settings, steps, chosen)

    def _trained(
        self,
        graph: KnowledgeGraph,
        user_weights: Floats,
        settings: Any,
        steps: int,
        chosen: dict[str, Any] | None = None,
    ) -> tuple[Tensors, dict[str, Any]]:
        network, trained = self._fit(graph, user_weights, settings, steps=steps)
        chosen = network.choose(trained.network.weights(), None) if chosen is None else chosen
        return _finished(network, trained, chosen)

    def trained_as_tuned(self, graph: KnowledgeGraph, user_weights: Floats) -> Tensors:
        chosen = dict(self.tuned)
        return self._trained(graph, user_weights, self.settings, chosen.pop("steps"), chosen)[0]

    def _validated(
        self, graph: KnowledgeGraph, user_weights: Floats, settings: Any, validation: Validation
    ) -> Fit:
        return self._fit(graph, user_weights, settings, validation)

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
        masking = MaskedHistories(self._targets(graph, settings), user_weights, settings)
        return network, train(
            start,
            lambda parameters: network.loss(parameters.weights(), masking),
            settings,
            validate=(lambda now: network.quality(now.weights(), validation))
            if validation
            else None,
            steps=steps,
            fall=self._fall,
            fewest=network.fewest_steps,
            averaging=network.averaging,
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
    def dot_product(self) -> Encoded:
        return self.encoded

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


def _finished(
    network: Network, trained: Trained[Parameters], chosen: dict[str, Any]
) -> tuple[Tensors, dict[str, Any]]:
    weights = network.finish(trained.network.weights(), chosen)
    return {name: v.detach().cpu() for name, v in weights.items()}, {
        "steps": trained.steps,
        **chosen,
    }
