"""The way in: from what a model declares, to the quickest scorer that is exact for it."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd
import torch

from kgcausal.base.arrays import Ints
from kgcausal.graph import EdgeType
from kgcausal.graph.changes import NONE, resolve, stack_candidates, unpadded
from kgcausal.graph.edits import Edits, parse_edits
from kgcausal.graph.ids import Id
from kgcausal.models import Recommender
from kgcausal.models.backbone.forward import Forward
from kgcausal.models.backbone.network import BackboneNetwork
from kgcausal.models.external.histories import HistoryFunction
from kgcausal.models.ranking import CELLS_AT_ONCE, rounded
from kgcausal.whatif.attribute_scorer import AttributeScorer
from kgcausal.whatif.cases import BaseRanking, Cases
from kgcausal.whatif.effects import Effects, Gradients
from kgcausal.whatif.function_scorer import FunctionScorer
from kgcausal.whatif.lowrank import LowRankScorer
from kgcausal.whatif.order_scorer import OrderScorer
from kgcausal.whatif.ragged import sent
from kgcausal.whatif.removal_scorer import RemovalScorer
from kgcausal.whatif.scorer import HistoryBatchScorer, Scorer, in_chunks
from kgcausal.whatif.subgraph import Subgraphs, SubgraphScorer


def has_fast_path(model: Recommender) -> bool:
    """Where edits spread to other items, only keys that are scaled vectors can be followed."""
    if not isinstance(forward := model.structure, Forward) or not forward.propagation.layers:
        return False
    return forward.network.inherits(BackboneNetwork, "item_terms scaled") or forward.items_stay


def scorer_for(model: Recommender, edge_type: EdgeType | None) -> type[Scorer]:
    """For changes to the case's own item (ITEM_ATTRIBUTES), own history (INTERACTIONS), or any."""
    structure, own_history = model.structure, edge_type is EdgeType.INTERACTIONS
    if isinstance(structure, Forward) and has_fast_path(model):
        if structure.propagation.layers == 1 and edge_type is EdgeType.ITEM_ATTRIBUTES:
            return AttributeScorer
        if own_history and structure.recency:
            return OrderScorer if structure.items_stay else Scorer
        return RemovalScorer if own_history and structure.items_stay else LowRankScorer
    if own_history and isinstance(structure, HistoryFunction):
        return FunctionScorer
    if own_history and structure is not None and not isinstance(structure, Forward):
        return HistoryBatchScorer
    return SubgraphScorer if Subgraphs.fit(model) else Scorer


def effects_for(cases: Cases) -> Effects:
    return Gradients(cases) if has_fast_path(cases.ranking.model) else Effects(cases)


class Evaluator:
    """Scores many candidate edits in one batch, with the results of `model.what_if`.

    Args:
        model: Any fitted model. One on the backbone takes no forward pass for a candidate.

    Examples:
        >>> edits = [{"op": "remove", "user": "7", "item": item} for item in graph.history("7")]
        >>> kc.Evaluator(model).scores("7", [edits[:1], edits[:2]]).shape
        (2, 300)
    """

    def __init__(self, model: Recommender) -> None:
        self.model = model

    @property
    def is_fast(self) -> bool:
        """False where each candidate takes a plain forward pass."""
        return has_fast_path(self.model)

    def scores(self, user: Id, candidates: Iterable[Edits]) -> pd.DataFrame:
        """One user's scores under each candidate.

        Args:
            user: The user's id.
            candidates: Each is one edit or several, as `what_if` takes them.

        Returns:
            A row for each candidate and a column for each item, with -inf for items left out.

        Examples:
            >>> kc.Evaluator(model).scores("7", [{"op": "add", "user": "7", "item": "2"}]).shape
            (1, 300)
        """
        model, graph = self.model, self.model.graph
        candidates = [parse_edits(edits) for edits in candidates]
        batch = stack_candidates([resolve(graph, edits) for edits in candidates])
        cases = Cases(BaseRanking(model, graph.users.positions([user]), 1), np.zeros((3, 1), int))
        scores, users = np.empty((len(batch), len(graph.items))), cases.ranking.users
        size = CELLS_AT_ONCE // 16 // len(graph.items)
        kinds = np.array([self._scorer(users[0], changes) for changes in batch])
        for kind in set(kinds):
            some = np.flatnonzero(kinds == kind)
            if kind is None:
                found = torch.cat([model.what_if(candidates[n]).list_scores(users) for n in some])
            else:
                changes = sent(batch[some], model.device)
                found = in_chunks(kind(cases).scores, size, changes.new_zeros(len(some)), changes)
            scores[some] = found.cpu().numpy()
        return pd.DataFrame(rounded(scores), columns=graph.items.index, copy=False)

    def _scorer(self, user: int, changes: Ints) -> type[Scorer] | None:
        """None for a plain pass. Where order is read, additions have an order and a time."""
        model, (kinds, sources, _, added) = self.model, unpadded(changes).T
        if not (isinstance(forward := model.structure, Forward) and self.is_fast):
            return None
        if not (forward.recency and (is_row := kinds == EdgeType.INTERACTIONS).any()):
            return LowRankScorer
        only_removes = (is_row & (sources == user) & (added == NONE)).all()
        return scorer_for(model, EdgeType.INTERACTIONS) if only_removes else None
