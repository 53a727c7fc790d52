"""Who has one item in their list, now and after edits to that item's attributes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from kgcausal.base.arrays import Floats, Ints, column_sizes, row_of, slices
from kgcausal.graph import EdgeType
from kgcausal.graph.changes import stack_candidates
from kgcausal.models import Recommender
from kgcausal.models.ranking import CELLS_AT_ONCE, EMPTY, Lists, largest, leave_out
from kgcausal.models.sparse import SparseOperator, dense, take
from kgcausal.whatif.attribute_scorer import AttributeScorer
from kgcausal.whatif.evaluator import scorer_for
from kgcausal.whatif.ragged import sent
from kgcausal.whatif.scorer import CLOSE_CALL
from kgcausal.whatif.tables import Tables

NEAR = 2  # an item is nearly in a list within so many times its length
_RIVALS = 512
_ROUND_OFF = 1e-3  # of a user's largest score: far over what float32 loses


def moves_one_score(model: Recommender) -> bool:
    """Whether an item's attributes move no other item's score, for a user who has not had it."""
    return scorer_for(model, EdgeType.ITEM_ATTRIBUTES) is AttributeScorer


class _Floors:
    """Each user's nth best score is no lower than the nth best among the most popular items."""

    def __init__(self, model: Recommender) -> None:
        self._forward = forward = model.cached(Tables).forward
        self.queries = forward.queries(model.graph.users.select(None), forward.histories)
        self._known: dict[int, Tensor] = {}

    def __call__(self, model: Recommender, depth: int) -> Tensor:
        if depth in self._known:
            return self._known[depth]
        forward, graph, parts = self._forward, model.graph, []
        rivals = np.argsort(-column_sizes(graph.train.matrix))[: max(_RIVALS, 4 * depth)]
        keys, bias = (take(part, rivals).float() for part in (forward.keys, forward.bias))
        links, seen = dense(forward.links.matrix[:, rivals], bias), graph.excluded.matrix[:, rivals]
        for chunk in slices(len(graph.users), CELLS_AT_ONCE // len(rivals)):
            users, rows = np.arange(chunk.start, chunk.stop), forward.histories[chunk]
            scores = (SparseOperator(rows, bias) @ links).addmm_(
                self.queries[chunk].float(), keys.T
            )
            slack = _ROUND_OFF * (
                1 + scores.add_(bias).abs().amax(dim=1) + model.rules.largest_bonus
            )
            scores = leave_out(model.rules.on_columns(scores, users, rivals), seen, users)
            parts.append(largest(scores, min(depth, len(rivals)))[0][:, -1] - slack)
        return self._known.setdefault(depth, torch.cat(parts))


class ItemAudience:
    """`users` are all who get the item or nearly do, among others. `lists` are theirs."""

    def __init__(self, model: Recommender, item: int, k: int, candidates: Sequence[Ints]) -> None:
        """Each candidate is some changes to the item's attributes."""
        self._model, self._item, self._k, self._candidates = model, item, k, candidates
        self.users, self._scores = model.graph.users.select(None), None
        if moves_one_score(model):
            self.users, self._scores = self._within_reach()
        self.lists: Lists = model.lists(self.users, NEAR * k + 1)

    def ranked(self, first: int, last: int) -> Ints:
        """The users for whom it has one of these ranks."""
        return self.users[(self.lists.items[:, first - 1 : last] == self._item).any(axis=1)]

    def _within_reach(self) -> tuple[Ints, Floats]:
        """Who is not ruled out, and their scores for the item: now, and under each candidate."""
        model, item, tables = self._model, self._item, self._model.cached(Tables)
        forward, everyone, floors = tables.forward, self.users, model.cached_for_lists(_Floors)
        keys, bias = self._item_terms(tables)
        linked = forward.histories @ forward.links.matrix[:, [item]].toarray().astype(float)
        offsets = model.rules.on_columns(sent(linked, tables.device), everyone, np.array([item]))
        leave_out(offsets, model.graph.excluded.matrix[:, [item]], everyone)
        scores = torch.addmm(bias, floors.queries, keys.T).add_(offsets)
        stay = scores[:, 0].isfinite() & (scores.amax(dim=1) >= floors(model, NEAR * self._k))
        return everyone[stay.cpu().numpy()], scores[stay].cpu().numpy()

    def _item_terms(self, tables: Tables) -> tuple[Tensor, Tensor]:
        changes = stack_candidates([np.zeros((0, 4), np.int32), *self._candidates])
        items = sent(np.full(len(changes), self._item), tables.device)
        sums = tables.attributes.after(items, sent(changes, tables.device))
        return tables.network.item_terms(tables.weights, tables.item_vectors(sums, items), items)

    def count(self, candidate: int) -> int:
        """How many users have the item in their top k after that candidate's changes."""
        model, item, k = self._model, self._item, self._k
        unsure, count = self.users, 0
        if self._scores is not None:
            items, scores = (
                np.pad(part, ((0, 0), (0, k + 1)), constant_values=end)
                for part, end in zip(self.lists, (EMPTY, -np.inf), strict=True)
            )
            bars = np.where((items[:, :k] == item).any(axis=1), scores[:, k], scores[:, k - 1])
            margins = self._scores[:, 1 + candidate] - bars
            # The item is part of the vectors of those who have had it.
            holders = row_of(model.graph.train.reverse, item)[: None if model.graph.repeats else 0]
            unsure = np.union1d(self.users[np.abs(margins) < CLOSE_CALL], holders)
            count = int(((margins > 0) & ~np.isin(self.users, unsure)).sum())
        if not len(unsure):
            return count
        edited = model.with_graph(model.graph.changed(self._candidates[candidate]))
        return count + int((edited.lists(unsure, k).items == item).sum())
