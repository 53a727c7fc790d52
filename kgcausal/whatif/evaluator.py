"""The way in: picks the fastest exact method that the model and the edits allow."""

from __future__ import annotations

from collections.abc import Iterable

import pandas as pd

from kgcausal.arrays import Floats, Ints
from kgcausal.graph import Layer
from kgcausal.graph.changes import resolve, stack_candidates
from kgcausal.graph.edits import Edits
from kgcausal.graph.ids import Id
from kgcausal.models import LightGCN, Recommender
from kgcausal.models.ranking import rounded
from kgcausal.whatif.effects import Effects, Gradients
from kgcausal.whatif.history_probe import HistoryProbe
from kgcausal.whatif.item_probe import ItemProbe
from kgcausal.whatif.lowrank import LowRank
from kgcausal.whatif.plain import plain_scores
from kgcausal.whatif.probe import BatchProbe, Probe
from kgcausal.whatif.standing import Standing
from kgcausal.whatif.state import State
from kgcausal.whatif.subgraph import SubgraphProbe, Subgraphs


class Evaluator:
    """Scores many candidate edits in one batch, with the results of `model.what_if`.

    Evaluator(model).scores("7", [[edit], [edit, other_edit]])
    """

    def __init__(self, model: Recommender) -> None:
        self.model = model
        self._linear = model if isinstance(model, LightGCN) and model.scores_as_usual else None

    @property
    def is_fast(self) -> bool:
        """False where each candidate takes a plain forward pass."""
        return self._linear is not None

    @property
    def moves_one_item(self) -> bool:
        """Whether an edit to an item's attributes moves no score but that item's."""
        model = self._linear
        return model is not None and model.settings.layers == 1 and not model.settings.plain

    def scores(self, user: Id, candidates: Iterable[Edits]) -> pd.DataFrame:
        """A row for each candidate and a column for each item; -inf for items left out."""
        graph = self.model.graph
        batch = stack_candidates([resolve(graph, edits) for edits in candidates])
        scores = self._scores(graph.users.position(user), batch)
        return pd.DataFrame(rounded(scores), columns=graph.items.index, copy=False)

    def _scores(self, user: int, batch: Ints) -> Floats:
        if self._linear is None:
            return plain_scores(self.model, user, batch)
        return self._linear.cached(LowRank).scores(user, batch)

    def probe(self, standing: Standing, item: int, layer: Layer) -> Probe:
        """For candidates that change the item's own attributes (ITEM_ATTRIBUTES), the user's own
        history (INTERACTIONS), or anything at all (any other layer)."""
        model = self._linear
        if model is None:
            plain = SubgraphProbe if Subgraphs.fit(self.model) else Probe
            return plain(self.model, standing, item)
        if layer is Layer.ITEM_ATTRIBUTES and self.moves_one_item:
            return ItemProbe(model, standing, item)
        if layer is Layer.INTERACTIONS and not model.settings.items_hear_users:
            return HistoryProbe(model, standing, item)
        return BatchProbe(model, standing, item, self._scores)

    def effects(self, standing: Standing, item: int) -> Effects:
        if self._linear is None:
            return Effects(self.model.graph, standing, item)
        return Gradients(self._linear.cached(State), standing, item)
