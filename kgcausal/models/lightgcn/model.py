"""LightGCN as a Recommender."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from torch import Tensor

from kgcausal.base.arrays import Floats, Ints
from kgcausal.base.errors import KgcausalError
from kgcausal.graph import EdgeType, KnowledgeGraph
from kgcausal.graph.log import Log
from kgcausal.models.backbone.model import BackboneModel
from kgcausal.models.backbone.timelines import Recency, Timelines
from kgcausal.models.lightgcn.networks import DefaultNetwork, LightGCNNetwork, PaperNetwork
from kgcausal.models.lightgcn.settings import LightGCNSettings
from kgcausal.models.lightgcn.terms import Terms
from kgcausal.models.lightgcn.whole_graph import most_steps
from kgcausal.models.network import NEW_USER
from kgcausal.models.network_model import Fit
from kgcausal.models.state import Tensors
from kgcausal.models.tasks import resolved, task_of_valid
from kgcausal.models.trends import Trend
from kgcausal.models.validation import Validation

THROUGH_VALID = "through_valid"  # in `tuned`, for a model that was trained on the valid rows too
_MANY_BATCHES = 8
_SLOW_GAINS = 5  # the whole graph gains so slowly that validations must be further apart
_HALF_LIFE, _OLDEST = 0.15, 0.03  # of all rows; what any row counts besides


class LightGCN(BackboneModel):
    """Light graph convolution (He et al. 2020), arranged so that edits to the graph matter.

    An item is mostly the sum of its attributes, and a user is only their history: with the default
    of one layer, messages pass from items to users only.

    Args:
        task: What it is tuned to predict: `future`, what follows the log's end; `next`, each user's
            next row; or `missing`, rows hidden at random, for which time is not read. `auto`
            follows the valid rows. Without any, it is `future` if there are timestamps.
        repeats: Whether to learn from repeated rows, and list items that a user has had.
        weight: A column of numbers that says how much each row counts, or what each value of a
            column counts: `{"event": {"view": 1, "buy": 5}}`.
        recency: The power by which older rows fade; 0 for none. By default it is tuned.
        trend_weight: How much an item's recent rows count; 0 for nothing. By default it is tuned.
        forget: Whether the vectors learn mostly from the latest rows. It is tried for `future`.
        plain: The paper's form in place of that: id vectors, three layers and dot products.
        whole_graph: For `plain`: which of its two ways to train. By default, validation chooses.
        layers: With more than one, explanations are slower and fewer are proven `minimum`.
        dim: The length of a vector.
        hops: How far from an item facts are read; 1 ignores `triples`.
        user_attributes: The columns of the users table to read.
        id_weight: The scale of id vectors beside attribute vectors.
        temperature: What cosines are divided by.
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

    @property
    def reads_order(self) -> bool:
        return super().reads_order or "recency" in self.weights

    def _prepared(self, graph: KnowledgeGraph) -> KnowledgeGraph:
        return graph.with_repeats(self.settings.repeats)

    def _targets(self, graph: KnowledgeGraph, settings: Any) -> csr_array:
        """A model that forgets learns its vectors mostly from the latest rows."""
        rows = graph.train.matrix
        if settings.weight is not None:
            rows = Timelines.of(graph, settings.weight, repeats=False).matrix(Recency())
        if settings.forget:
            fading = Trend(graph).fading(_HALF_LIFE * len(graph.train))
            rows = rows * graph.train.with_values(fading + _OLDEST)
        return (rows / rows.data.mean()).astype(np.float32)

    def _train(self, graph: KnowledgeGraph, user_weights: Floats) -> tuple[Tensors, dict[str, Any]]:
        asked = self.settings.task
        if asked == "auto" and self.settings.asks_for_time:
            asked = "next" if task_of_valid(graph) == "next" else "future"
        task = resolved(asked, graph)
        settings = self.settings.model_copy(update={"task": task})
        # Later valid rows have the newest items, which a model for the future cannot do without.
        through = task == "future" == task_of_valid(graph) and not settings.plain
        final = graph.with_valid_in_train() if through else graph
        weights, tuned = self._tuned_for(task, graph, final, user_weights, settings)
        return weights, {"task": task} | tuned | ({THROUGH_VALID: 1} if through else {})

    def trained_as_tuned(self, graph: KnowledgeGraph, user_weights: Floats) -> Tensors:
        tuned = dict(self.tuned)
        kept = {name: tuned[name] for name in tuned.keys() & {"task", "whole_graph", "forget"}}
        settings = self.settings.checked(self.settings.model_dump() | kept)
        return self._trained(graph, user_weights, settings, tuned.pop("steps"), tuned)[0]

    def terms(self, graph: KnowledgeGraph) -> Terms:
        """The parts of the score that take no training, from these rows."""
        graph = graph.with_valid_in_train() if THROUGH_VALID in self.tuned else graph
        return Terms(graph, self.settings, self.user_weights, self.device)

    def before_valid(self) -> Self:
        if THROUGH_VALID not in self.tuned:
            return self
        weights = self.trained_as_tuned(self.graph.without_test(), self.user_weights)
        model = self.with_weights(self.weights | weights)
        model.tuned = {name: value for name, value in self.tuned.items() if name != THROUGH_VALID}
        return model

    def score_history(self, items: Ints) -> Tensor:
        return self._score_weighted(items, np.ones(len(items)))

    def _score_weighted(self, items: Ints, weights: Floats) -> Tensor:
        if weights.shape != items.shape or not (np.isfinite(weights) & (weights >= 0)).all():
            raise KgcausalError(f"weights must be {len(items):,} numbers, none of them negative")
        rows = Log(
            np.array([0, len(items)]), items, pd.DataFrame(index=items), len(self.graph.items)
        )
        settings, is_weighted = self.settings, self.settings.weight or (weights != 1).any()
        timeline = Timelines.of_rows(
            rows, np.arange(len(items)), weights if is_weighted else None, settings.repeats
        )
        return self.encoded.scores(np.array([NEW_USER]), timeline.matrix(Recency.of(self.weights)))

    def _validated(
        self, graph: KnowledgeGraph, user_weights: Floats, settings: Any, validation: Validation
    ) -> Fit:
        """Two ways to train race each other: for the future, and for the paper's form."""

        def attempt(**changes: object) -> Fit:
            changed = settings.checked(settings.model_dump() | changes)
            return self._fit(graph, user_weights, changed, validation)

        if settings.task == "future" and settings.forget is None and not settings.plain:
            return max(attempt(), attempt(forget=True), key=lambda fit: fit[1].score)
        many = len(graph.users) > _MANY_BATCHES * self.settings.batch_users
        if self.network_type is PaperNetwork and self.settings.whole_graph is None and many:
            steps = min(settings.max_steps, most_steps(len(graph.train)))
            every = _SLOW_GAINS * settings.validate_every
            whole = attempt(whole_graph=True, max_steps=steps, validate_every=every)
            if whole[1].score > attempt(max_steps=whole[1].steps)[1].score:
                return whole
        return attempt()

    def user_vectors(self) -> Floats:
        return super().user_vectors() * float(self.weights["temperature"])
