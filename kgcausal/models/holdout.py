"""Held-out rows, and how well lists recover them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from kgcausal.base.arrays import Bools, Floats, Ints, kept_entries, row_sizes, without
from kgcausal.graph import Edges, KnowledgeGraph
from kgcausal.graph.list_filter import ListFilter
from kgcausal.metrics.ranking import ndcg, recall
from kgcausal.models.ranking import EMPTY


@dataclass(frozen=True)
class Holdout:
    """A row that a list must leave out is skipped. One with an unknown item is a miss."""

    rows: csr_array
    seen: csr_array  # what lists leave out when they are judged on these rows
    relevant: Ints  # for each user, with unknown items
    unknown_users: int = 0

    @classmethod
    def valid(cls, graph: KnowledgeGraph) -> Holdout:
        if graph.repeats:
            seen = without(graph.excluded.matrix, graph.valid.logged.matrix)
            return cls(graph.valid.matrix, seen, row_sizes(graph.valid.matrix))
        held = without(graph.valid.logged.matrix, graph.train.logged.matrix)
        rows = without(graph.valid.matrix, graph.train.logged.matrix)
        return cls(rows, without(graph.seen.matrix, held), row_sizes(rows))

    @classmethod
    def test(cls, graph: KnowledgeGraph) -> Holdout:
        users, items = graph.users.find(graph.test["user"]), graph.items.find(graph.test["item"])
        known = (users >= 0) & (items >= 0)
        seen = graph.excluded.matrix
        rows = without(Edges.build(users[known], items[known], seen.shape).matrix, seen)
        misses = np.bincount(users[(users >= 0) & ~known], minlength=len(graph.users))
        return cls(rows, seen, row_sizes(rows) + misses, graph.test["user"][users < 0].nunique())

    def within(self, list_filter: ListFilter) -> Holdout:
        """An `only` cannot let through what the graph lacks, so such rows are skipped too."""
        if not list_filter:
            return self
        cells = self.rows.tocoo()
        rows = kept_entries(self.rows, ~list_filter.bars(cells.row, cells.col))
        if any(one.keeps for one in list_filter.selections):
            return Holdout(rows, self.seen, row_sizes(rows))
        skipped = row_sizes(self.rows) - row_sizes(rows)
        return replace(self, rows=rows, relevant=self.relevant - skipped)

    def of_users(self, users: Ints) -> Holdout:
        """With no other user to judge."""
        kept = np.isin(np.arange(len(self.relevant)), users)
        return Holdout(self.rows, self.seen, self.relevant * kept)

    @property
    def users(self) -> Ints:
        """The users who can be judged."""
        return np.flatnonzero(self.relevant)

    def hits(self, users: Ints, lists: Ints) -> Bools:
        hits = np.zeros(lists.shape, dtype=bool)
        rows, ranks = np.nonzero(lists != EMPTY)
        if len(rows):
            hits[rows, ranks] = self.rows[users[rows], lists[rows, ranks]] > 0
        return hits

    def quality(self, users: Ints, lists: Ints, k: int) -> dict[str, Floats]:
        """NDCG@k and Recall@k for each of these users' lists."""
        # The ideal list may be longer than the real ones, which can run out of items.
        short = max(min(k, int(self.relevant.max(initial=1))) - lists.shape[1], 0)
        hits, relevant = np.pad(self.hits(users, lists), ((0, 0), (0, short))), self.relevant[users]
        return {"ndcg": ndcg(hits, relevant), "recall": recall(hits, relevant)}

    def means(self, lists: Ints, k: int) -> dict[str, float | None]:
        """From a list for each user of the graph. Users who are not in it score zero."""
        users = self.users
        count = len(users) + self.unknown_users
        quality = self.quality(users, lists[users], k)
        return {name: float(v.sum() / count) if count else None for name, v in quality.items()}
