"""Edits to users' own histories, for a model that is a function of a batch of histories.

Calls are what is expensive here, so each edited history is scored once, for the whole of a list.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from kgcausal.base.arrays import Floats, slices
from kgcausal.graph.changes import NONE
from kgcausal.models.external.histories import Histories
from kgcausal.models.external.history_model import HistoryModel
from kgcausal.models.ranking import CELLS_AT_ONCE, EMPTY, leave_out, top_k
from kgcausal.whatif.cases import Cases, keys_of, ranks_in
from kgcausal.whatif.scorer import Scorer, history_changes

_ROUND_OFF = 1e-5  # of the scores' spread: by this much, float32 may differ from batch to batch
_MARGIN, _OUTCOME = 0, slice(1, 3)


class FunctionScorer(Scorer):
    cost = 400
    _at_once = 1 << 16
    model: HistoryModel

    def __init__(self, cases: Cases) -> None:
        super().__init__(cases)
        self.close_call = _ROUND_OFF * float(self.ranking.spreads.min())
        self._histories = Histories.of(self.model.graph, self.ranking.users)
        # For each edited history: the margin and the outcome of each item that may be asked about.
        self._known: dict[tuple[int, bytes], Floats] = {}

    def scores(self, owners: Tensor, changes: Tensor) -> Tensor:
        """Additions go at the end, in the order of their positions."""
        histories = self._histories.take(self.cases.rows[owners].numpy())
        items, signs = (part.numpy() for part in history_changes(changes))
        net = np.zeros((len(owners), self.width + 1), np.int8)
        net[np.arange(len(owners))[:, None], items] = signs
        histories = histories.select(net[histories.owners, histories.items] == 0)
        added = np.nonzero(net > 0) if signs.max() > 0 else (items[:0, 0], items[:0, 0])
        scores = self.model.score_histories(histories.appended(*added))
        scores = self.model.rules(scores, histories.users)
        if not self.model.graph.repeats:
            scores.numpy()[added] = -np.inf
        return leave_out(scores, self.model.graph.excluded.matrix, histories.users)

    def _margins(self, owners: Tensor, changes: Tensor) -> Tensor:
        return self._results(owners, changes)[:, _MARGIN].clone()

    def outcomes(self, owners: Tensor, changes: Tensor) -> Tensor:
        results = self._results(owners, changes)
        outcomes = results[:, _OUTCOME].long()
        if (close := results[:, _MARGIN].abs() < self.close_call).any():
            outcomes[close] = Scorer(self.cases).outcomes(owners[close], changes[close])
        return outcomes

    def _results(self, owners: Tensor, changes: Tensor) -> Tensor:
        cases, items = self.cases, np.sort(history_changes(changes)[0].numpy(), axis=1)
        askers = (cases.rows[owners] if cases.listed else owners).tolist()
        keys = [(one, row[row != NONE].tobytes()) for one, row in zip(askers, items, strict=True)]
        new = {key: place for place, key in enumerate(keys) if key not in self._known}
        places, names = torch.tensor(list(new.values())), list(new)
        size = max(self.model.structure.batch_size, CELLS_AT_ONCE // 4 // self.width)
        for chunk in slices(len(new), size - size % self.model.structure.batch_size):
            found = self._standings(owners[places[chunk]], changes[places[chunk]])
            self._known.update(zip(names[chunk], found.numpy(), strict=True))
        slots = ((cases.ranks[owners] - 1) * cases.listed).tolist()
        results = [self._known[key][slot] for key, slot in zip(keys, slots, strict=True)]
        return torch.from_numpy(np.array(results).reshape(-1, 3))

    def _standings(self, owners: Tensor, changes: Tensor) -> Tensor:
        """[candidate, item of the list, 3]; for why-not, of the one item."""
        cases, k, scores = self.cases, self.ranking.k, self.scores(owners, changes)
        before = self.ranking.leading[cases.rows[owners], :k]
        asked = before if cases.listed else cases.items[owners, None]
        after, best = map(torch.from_numpy, top_k(scores, k + 1))
        stays = (asked[..., None] == after[:, None, :k]).any(dim=2)
        bars = best[:, -1:].where(stays, best[:, -2:-1])
        spreads = self.ranking.spreads[cases.rows[owners], None]
        # A tie, or an item that is not ranked, leaves no margin to measure.
        gaps = (keys_of(own := scores.gather(1, asked.clip(min=0))) - keys_of(bars)).abs()
        sizes = (own - bars).abs().where(gaps > 0, spreads / 100)
        sizes = sizes.where(own.isfinite() & bars.isfinite(), 3 * spreads)
        margins = sizes.where(stays, -sizes)
        rows, slots = ((stays != cases.listed) & (asked != EMPTY)).nonzero().unbind(1)
        outcomes = torch.zeros(*asked.shape, 2, dtype=torch.float64)
        keys = keys_of(scores)
        outcomes[..., 1] = self._others(keys.clone(), before)[:, None]
        for some in slices(len(rows), len(owners)):
            cells = rows[some], slots[some]
            outcomes[(*cells, 0)] = ranks_in(keys[rows[some]], asked[cells]).double()
        return torch.cat([margins[..., None], outcomes], dim=2)
